//! What workon says about commands, plans and answers.

use std::collections::BTreeSet;

use super::pr::agents_words;
use crate::{item::Prose, rules::commands::Command};

const PLAN_OPENS: &str = "**The plan**";
const PLAN_ENDS: &str = "Reply `go ahead` to start the work, or say what should be different.";

pub(crate) fn acknowledgement(command: Command) -> &'static str {
    match command {
        Command::Stop => "Stopped, with the work so far kept. Comment `workon resume` to carry on.",
        Command::Resume => "Carrying on.",
        Command::Unknown => {
            "That is not a command that workon knows. It knows `workon stop` and `workon resume`. \
             Anything else that you write is passed on to the agent."
        }
    }
}

/// The comment that holds a plan or an answer.
pub(crate) fn framed(words: Prose, text: &str) -> String {
    match words {
        Prose::Plan => format!("{PLAN_OPENS}\n\n{}\n\n{PLAN_ENDS}", agents_words(text)),
        Prose::Answer => agents_words(text),
    }
}

pub(crate) fn without_frame(comment: &str) -> &str {
    comment.trim().trim_start_matches(PLAN_OPENS).trim_end_matches(PLAN_ENDS).trim()
}

pub(crate) fn unknown_profile(named: &[&String], known: &BTreeSet<String>) -> String {
    format!(
        "The labels ask for {}, which is not one known profile, so the usual agent carries on. \
         Correct or remove the label: {}.",
        super::names(named),
        super::known_profiles(known)
    )
}
