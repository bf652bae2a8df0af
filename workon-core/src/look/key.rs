//! The keys that make writes happen once.
//!
//! They are made of outside facts only, never of a counter, so that a new store makes the same ones.

use crate::{
    facts::{Post, PrState, Snapshot},
    id::{Digest, Sha, TicketId, WriteKey},
    item::{Block, Bookmark, Cause},
};

pub fn pr(ticket: &TicketId) -> WriteKey {
    WriteKey::new(format!("pr {ticket}"))
}

pub fn invite(text: &str) -> WriteKey {
    WriteKey::new(format!("invite {}", Digest::of([text])))
}

pub fn plan() -> WriteKey {
    WriteKey::new("plan")
}

/// The ticket's notice of the round that follows this engagement comment.
pub fn engaged(snapshot: &Snapshot, previous: Option<&Post>) -> WriteKey {
    WriteKey::new(format!("engaged {} {}", place(snapshot), previous.map_or(0, |it| it.id.0)))
}

pub fn converged(snapshot: &Snapshot, change: &str) -> WriteKey {
    WriteKey::new(format!("converged {} {change}", place(snapshot)))
}

pub fn ended(snapshot: &Snapshot) -> WriteKey {
    let (outcome, at) = match snapshot.pr.state {
        PrState::Open => ("open", 0),
        PrState::Merged(at) => ("merged", at.timestamp()),
        PrState::Closed(at) => ("closed", at.timestamp()),
    };
    WriteKey::new(format!("{outcome} {} {at}", place(snapshot)))
}

/// The head tells pull requests apart, and the service scopes the key to its ticket or thread.
pub fn escalation(cause: Cause, block: &Block, mark: &Bookmark) -> WriteKey {
    let head = block.head.as_ref().map_or("", Sha::as_str);
    let last_answer = mark.last_answer.as_deref().unwrap_or_default();
    let wording = mark.wording.as_ref().map_or("", Digest::as_str);
    notice(&cause.to_string(), &[head, block.subject.as_str(), last_answer, wording])
}

pub fn notice(kind: &str, facts: &[&str]) -> WriteKey {
    WriteKey::new(format!("{kind} {}", Digest::of(facts)))
}

fn place(snapshot: &Snapshot) -> String {
    format!("{}#{}", snapshot.repo.id, snapshot.pr.number)
}
