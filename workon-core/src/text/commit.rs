//! Commit messages.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use super::markdown::one_line;
use crate::{
    branch,
    id::{Branch, Sha},
    item::{TicketRecord, Work},
    ports::Verdict,
    rules::trailers::without_trailers,
};

/// The longest line that commitlint's usual rules allow.
const COLUMNS: usize = 100;

static CONVENTIONAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[a-z]+(?:\([^()]+\))?!?: \S").expect("a valid pattern"));
static SKIPS_CI: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xim)
        \[ \s* (?<words> (?:skip|no)[\ _-](?:ci|actions|azp|azurepipelines|travis|appveyor)
                       | (?:ci|actions|azp|azurepipelines|travis|appveyor)[\ _-]skip ) \s* \]
        | \*\*\*(?<stars>NO_CI)\*\*\*
        | ^(?<trailer>skip-checks)\s*:";
    Regex::new(pattern).expect("a valid pattern")
});

/// What a commit is for, with the agent's words for it.
#[derive(Clone, Copy)]
pub(crate) enum CommitFor<'a> {
    Whole(&'a Work, &'a Verdict),
    Revision(Option<&'a str>),
    Repair(Option<&'a str>),
    /// What `verify` changed.
    Mended,
    /// What `format` changed.
    Formatted,
    /// A merge of what someone pushed meanwhile.
    CatchUp(&'a Sha),
    Base(&'a Branch),
}

/// The message, without trailers. Where the agent gave none, it is a conventional commit.
pub(crate) fn message(purpose: CommitFor<'_>, ticket: Option<&TicketRecord>) -> String {
    let given = match purpose {
        CommitFor::Whole(_, verdict) => verdict.commit_message.as_deref(),
        CommitFor::Revision(given) | CommitFor::Repair(given) => given,
        CommitFor::Mended | CommitFor::Formatted | CommitFor::CatchUp(_) | CommitFor::Base(_) => {
            None
        }
    };
    let given = given.map(without_trailers).filter(|it| !it.is_empty());
    let message = given.unwrap_or_else(|| {
        let body = match purpose {
            CommitFor::Whole(Work::Feedback(_), _) => None,
            CommitFor::Whole(_, verdict) => verdict.summary.as_deref().map(without_trailers),
            _ => None,
        };
        let subject = cut(&subject(purpose, ticket));
        format!("{subject}\n\n{}", wrapped(&body.unwrap_or_default())).trim_end().to_owned()
    });
    keeping_ci(&message).into_owned()
}

/// A commit's message or a pull request's title, with nothing in it that would switch CI off.
pub fn keeping_ci(text: &str) -> Cow<'_, str> {
    SKIPS_CI.replace_all(text, |found: &Captures<'_>| match found.name("trailer") {
        Some(trailer) => format!("{} ", trailer.as_str()),
        None => format!(
            "({})",
            found.name("words").or(found.name("stars")).map_or("", |it| it.as_str())
        ),
    })
}

fn subject(purpose: CommitFor<'_>, ticket: Option<&TicketRecord>) -> String {
    match purpose {
        CommitFor::Whole(Work::Implement, verdict) => {
            let title = verdict.title.as_ref().or(ticket.and_then(|ticket| ticket.title.as_ref()));
            conventional(&title.map_or("implement the ticket".into(), |it| one_line(it)))
        }
        CommitFor::Whole(Work::Feedback(_), _) => "fix: address reviewer feedback".into(),
        CommitFor::Whole(Work::ByHand, _) => "chore: add the changes that were made by hand".into(),
        CommitFor::Whole(Work::FixCi { checks }, _) => match &checks[..] {
            [check] if check.chars().count() < COLUMNS / 2 => format!("fix(ci): make {check} pass"),
            _ => "fix(ci): make the failed checks pass".into(),
        },
        CommitFor::Whole(Work::Sync { base, .. }, _) | CommitFor::Base(base) => {
            format!("chore: merge origin/{base}")
        }
        CommitFor::Revision(_) => "fix: complete the change".into(),
        CommitFor::Repair(_) => "fix: make the local checks pass".into(),
        CommitFor::Formatted => "style: format the change".into(),
        CommitFor::Mended => "style: apply what the local checks changed".into(),
        CommitFor::CatchUp(tip) => {
            format!("chore: merge {}, which was pushed meanwhile", tip.short())
        }
    }
}

/// A title as a subject. commitlint allows neither a capital at its start nor a full stop at its end.
fn conventional(title: &str) -> String {
    let title = title.trim_end_matches('.');
    if CONVENTIONAL.is_match(title) {
        return title.to_owned();
    }
    let (first, rest) = title.split_once(' ').unwrap_or((title, ""));
    format!("{}: {} {rest}", branch::kind(title, &[]), first.to_lowercase()).trim_end().to_owned()
}

fn cut(subject: &str) -> String {
    match subject.chars().count() > COLUMNS {
        true => subject.chars().take(COLUMNS - 1).chain(['…']).collect(),
        false => subject.to_owned(),
    }
}

fn wrapped(text: &str) -> String {
    let mut lines = Vec::new();
    for mut line in text.lines().map(str::trim_end) {
        while let Some((end, _)) = line.char_indices().nth(COLUMNS) {
            let space = line[..end].rfind(' ').filter(|at| !line[..*at].trim().is_empty());
            let (start, rest) = line.split_at(space.unwrap_or(end));
            lines.push(start.trim_end());
            line = rest.trim_start();
        }
        lines.push(line);
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_title_becomes_a_conventional_subject() {
        for (title, expected) in [
            ("Add discount codes.", "feat: add discount codes"),
            ("Fix the API's rounding", "fix: fix the API's rounding"),
            ("perf(cart)!: sum once", "perf(cart)!: sum once"),
        ] {
            assert_eq!(conventional(title), expected);
        }
    }

    #[test]
    fn nothing_switches_ci_off() {
        for (text, expected) in [
            ("a [skip ci] [CI Skip] [no ci]", "a (skip ci) (CI Skip) (no ci)"),
            ("[skip actions] [actions skip] ***NO_CI***", "(skip actions) (actions skip) (NO_CI)"),
            ("a\n\n\nskip-checks:true", "a\n\n\nskip-checks true"),
            ("[ci] skip the [skip] test", "[ci] skip the [skip] test"),
        ] {
            assert_eq!(keeping_ci(text), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn workons_own_words_pass_commitlint(
            text in crate::text_of(&["Word ", "é", "\n", " ", "[skip ci]", "a-very-long-name-without-any-space"]),
        ) {
            let said = Some(format!("A{text}"));
            let verdict = Verdict { title: said.clone(), summary: said, ..Verdict::default() };
            for work in [Work::Implement, Work::FixCi { checks: vec![one_line(&text)] }] {
                let message = message(CommitFor::Whole(&work, &verdict), None);
                prop_assert!(CONVENTIONAL.is_match(&message) && !message.contains("[skip ci]"));
                prop_assert!(message.lines().all(|line| line.chars().count() <= COLUMNS));
            }
        }
    }
}
