//! What workon says in an agent session, and to people whose ticket has not started.

use super::markdown::inert;
use crate::{
    facts::TicketOutline,
    item::{Cause, Item, WaitsFor},
};

pub(crate) const STARTING: &str = "workon has the ticket, and is getting ready to start.";
pub(crate) const SEEN: &str =
    "workon has seen this. If it is in the middle of a change, it finishes that first.";
pub(crate) const WAITS_FOR_AGENT: &str =
    "Waiting for a free agent: all of workon's are busy with other tickets.";
pub(crate) const WAITS_FOR_CI: &str = "Waiting for the pull request's checks.";
pub(crate) const STOPPED: &str =
    "workon has been stopped on this ticket. Reply `workon resume`, and it carries on.";
pub(crate) const MEMBERS_ONLY: &str =
    "Only a member of this workspace can hand workon a ticket. Ask one to delegate it.";
pub(crate) const NOT_OURS: &str =
    "workon is not working on this ticket. Delegate the ticket to workon, and it starts.";

pub(crate) fn working(cause: Cause) -> &'static str {
    match cause {
        Cause::Reviews => "Working on the feedback.",
        Cause::Ci => "Fixing the checks that failed.",
        Cause::Conflict => "Resolving conflicts with the base branch.",
        _ => "Working on the ticket.",
    }
}

/// Where an item stands that has come to rest. `note` is what its last look reported.
pub(crate) fn status(item: &Item, wait: WaitsFor, note: &str) -> String {
    let blocked = item.blocks.values().next().map(|block| &block.summary);
    let state = match (item.withdrawn(), blocked) {
        (Some(why), _) => format!("workon has stopped, because {why}."),
        (None, Some(why)) => format!("workon still needs a person: {why}."),
        _ if wait == WaitsFor::Quiet => {
            "workon answers reviews there, and keeps its checks passing.".into()
        }
        _ => sentence(note),
    };
    let pr = item.life.pr().filter(|_| wait != WaitsFor::Over);
    let pr = pr.map(|pr| format!("The pull request is {}\n\n", pr.url));
    pr.unwrap_or_default() + &inert(&state)
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.trim_end_matches('.').chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(['.']).collect()
}

pub(crate) fn closed(ticket: &TicketOutline) -> String {
    let state = if ticket.archived { "archived".into() } else { inert(&ticket.state.name) };
    format!("This ticket is {state}, so workon does not work on it. Reopen it, and ask again.")
}

pub(crate) fn ended(is_merged: bool, available: &str) -> String {
    let end = if is_merged { "merged" } else { "closed" };
    format!("This ticket's pull request was {end}. For a new one, move the ticket to {available}.")
}

pub(crate) fn not_started(because: &str, then: &str) -> String {
    format!("workon has not started this ticket, because {}. {then}", inert(because))
        .trim_end()
        .into()
}
