//! Posting in the ticket's agent session, where the tracker has such a thing.
//!
//! A message takes the place of a comment, and is as sure to arrive. All else is progress: after
//! one failure a look posts no more of it, and carries on with its work.

use super::{Flow, Machine, catch, key, post, read};
use crate::{
    effect::{OpenSession, PostMessage, PostProgress, Request, ShowOverview},
    facts::{PostKind, SessionPost},
    id::{Digest, SessionId, WriteKey},
    item::{Cause, WaitsFor},
    outcome::Report,
    ports::PortError,
    text,
};

/// Tries a write that nothing depends on, and gives its answer if it worked.
pub(super) fn attempt<R: Request>(m: &mut Machine<'_>, write: R) -> Flow<Option<R::Answer>> {
    if m.progress.cannot_show || m.trigger.is_dry_run() {
        return Ok(None);
    }
    let answer = catch(m.ask(write), |_| true)?.ok();
    m.progress.cannot_show = answer.is_none();
    Ok(answer)
}

/// The ticket's newest session, which is opened if it has none.
pub(crate) fn open(m: &mut Machine<'_>) -> Flow<Option<SessionId>> {
    let is_missing = |m: &Machine<'_>| m.item.session_record().is_some_and(|it| it.id.is_none());
    if is_missing(m) {
        // Opening one has no key, so a read must first show that there is none.
        let Ok(ticket) = catch(read::ticket(m), |_| true)? else { return Ok(None) };
        if is_missing(m) {
            let opened = attempt(m, OpenSession { ticket: ticket.id.clone() })?;
            m.item.edit_session(|it| it.id = opened);
        }
    }
    Ok(m.item.session().map(|(_, session)| session.clone()))
}

/// Posts a message, and tells whether that worked. If not, it must go in a comment.
pub(super) fn post_message(m: &mut Machine<'_>, key: &WriteKey, post: SessionPost) -> Flow<bool> {
    // A dry run opens no session, and ends at this write.
    let unopened =
        m.item.session_record().filter(|_| m.trigger.is_dry_run()).map(|_| SessionId::default());
    let Some(session) = open(m)?.or(unopened) else { return Ok(false) };
    let write = PostMessage { ticket: post::ticket_id(m)?, session, key: key.clone(), post };
    let is_posted = catch(m.ask(write), PortError::is_lasting)?.is_ok();
    if is_posted {
        m.item.edit_session(|it| it.turn = None);
    }
    Ok(is_posted)
}

/// Says that the agent is about to run.
pub(crate) fn begin_turn(m: &mut Machine<'_>, cause: Cause) -> Flow<()> {
    if open(m)?.is_some() {
        let occasion = format!("{cause} {} {}", head(m), last_word(m));
        m.item.edit_session(|it| _ = it.turn.get_or_insert(occasion));
        think(m, text::session::working(cause))?;
        show_overview(m)?;
    }
    Ok(())
}

/// Brings the session up to date with what the item now waits for.
pub(crate) fn conclude(m: &mut Machine<'_>, wait: WaitsFor, report: &Report) -> Flow<()> {
    let turn = m.item.session_record().and_then(|it| it.turn.clone());
    match (wait, turn) {
        (WaitsFor::AgentSlot, _) => think(m, text::session::WAITS_FOR_AGENT)?,
        (WaitsFor::Ci | WaitsFor::BuildTurn, Some(_)) => think(m, text::session::WAITS_FOR_CI)?,
        (WaitsFor::Quiet | WaitsFor::Person | WaitsFor::Over, Some(turn)) => {
            let text = text::session::status(&m.item, wait, &m.line(&report.note));
            if progress(m, &turn, SessionPost::new(PostKind::Status, text))? {
                m.item.edit_session(|it| it.turn = None);
            }
        }
        _ => {}
    }
    show_overview(m)
}

fn think(m: &mut Machine<'_>, text: &str) -> Flow<()> {
    let turn = m.item.session_record().and_then(|it| it.turn.clone()).unwrap_or_default();
    let thought = Digest::of([text, &turn, &head(m)]);
    if m.item.session_record().is_some_and(|it| it.thought.as_ref() != Some(&thought))
        && progress(m, thought.as_str(), SessionPost::new(PostKind::Thought, text))?
    {
        m.item.edit_session(|it| it.thought = Some(thought));
    }
    Ok(())
}

fn progress(m: &mut Machine<'_>, occasion: &str, post: SessionPost) -> Flow<bool> {
    let Some(session) = open(m)? else { return Ok(false) };
    let key = key::notice("progress", &[session.as_str(), occasion]);
    let write = PostProgress { ticket: post::ticket_id(m)?, session, key, post };
    Ok(attempt(m, write)?.is_some())
}

fn show_overview(m: &mut Machine<'_>) -> Flow<()> {
    let Some((ticket, session)) = m.item.session() else { return Ok(()) };
    let overview = m.item.overview();
    let digest = Some(Digest::of([format!("{overview:?}")]));
    let write = ShowOverview { ticket: ticket.clone(), session: session.clone(), overview };
    if m.item.session_record().is_some_and(|it| it.overview != digest)
        && attempt(m, write)?.is_some()
    {
        m.item.edit_session(|it| it.overview = digest);
    }
    Ok(())
}

fn head(m: &Machine<'_>) -> String {
    m.item.head().map(ToString::to_string).unwrap_or_default()
}

fn last_word(m: &Machine<'_>) -> String {
    m.item.ticket.as_ref().and_then(|it| it.last_word).map(|it| it.to_string()).unwrap_or_default()
}
