//! Writing to the forge and the tracker, each thing once.

use std::{sync::Arc, time::Duration};

use super::{Flow, Halt, Machine, Once, catch, read, session};
use crate::{
    effect::{
        Answer, Comment, CommentIds, CommentOnTicket, EditComment, Effect, Notify, ReadPr, Reply,
        Request, UpdateTicket,
    },
    facts::{Delegate, Post, PostKind, SessionPost, TicketComment, TicketUpdate},
    id::{CommentId, PrRef, TicketId, WriteKey},
    item::Cause,
    log::LogKind,
    notice::Notice,
    policy::Credentials,
    ports::{ErrorKind, PortError, PortResult},
    rules::{lag::Change, posts},
    text,
};

/// The pause between two looks for a post whose answer was lost.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Comments on the pull request, unless a post with this key is there.
pub(crate) fn comment(m: &mut Machine<'_>, key: &WriteKey, text: &str) -> Flow<()> {
    keyed(m, key, Comment { pr: pr_ref(m)?, key: key.clone(), body: body(m, key, text) })
}

/// The same in a thread. A thread that has been deleted needs no reply.
pub(crate) fn reply(m: &mut Machine<'_>, key: &WriteKey, first: CommentId, text: &str) -> Flow<()> {
    let reply = Reply { pr: pr_ref(m)?, key: key.clone(), first, body: body(m, key, text) };
    let Err(error) = catch(keyed(m, key, reply), PortError::is_not_found)? else { return Ok(()) };
    let snapshot = read::pr_again(m, Once::FindThread(key.clone()))?;
    let mut comments = snapshot.conversation.threads.iter().flat_map(|it| &it.comments);
    if comments.any(|post| post.id == first) {
        return Err(PortError::refused("the thread to reply in was not found").into());
    }
    m.log(LogKind::Error, format!("skipped a write: {error}"));
    Ok(())
}

/// Makes one of workon's comments read so, unless it does.
pub(crate) fn edit(m: &mut Machine<'_>, post: &Post, key: &WriteKey, text: &str) -> Flow<()> {
    match body(m, key, text) {
        body if post.body.lines().eq(body.lines()) => Ok(()),
        body => cosmetic(m, EditComment { pr: pr_ref(m)?, comment: post.id, body }),
    }
}

/// Carries out a write that nothing depends on, so that a refusal is only logged.
pub(crate) fn cosmetic(m: &mut Machine<'_>, write: impl Request<Answer = ()>) -> Flow<()> {
    if let Err(error) = catch(m.ask(write), PortError::is_lasting)? {
        m.log(LogKind::Error, format!("skipped a write: {error}"));
    }
    Ok(())
}

pub(crate) fn on_ticket(m: &mut Machine<'_>, key: &WriteKey, text: &str) -> Flow<()> {
    on_ticket_as(m, Some(PostKind::Response), key, text)
}

/// Posts a message of this kind in the ticket's session. With no kind or no session, it is a comment.
pub(crate) fn on_ticket_as(
    m: &mut Machine<'_>,
    kind: Option<PostKind>,
    key: &WriteKey,
    text: &str,
) -> Flow<()> {
    let (ticket, body) = (ticket_id(m)?, text::ticket::comment(&m.redact(text)));
    let id = m.ask(CommentIds { ticket: ticket.clone(), keys: vec![key.clone()] })?.pop().flatten();
    // It may be there in the other form, from when sessions were off, or on.
    let mut comments = m.reads.ticket.iter().flat_map(|ticket| &ticket.comments);
    if m.item.ticket.as_ref().is_some_and(|it| it.is_delegated || it.session.is_some())
        && comments.any(|it| Some(&it.id) == id.as_ref())
    {
        return Ok(());
    }
    let post = kind.map(|kind| SessionPost::new(kind, &body));
    if !post.map_or(Ok(false), |post| session::post_message(m, key, post))? {
        m.ask(CommentOnTicket { ticket, key: key.clone(), body })?;
    }
    if let Some(id) = id.filter(|_| m.once(Once::Told(key.clone()))) {
        m.item.unseen.acknowledged(Change::TicketComment(id), m.now);
    }
    Ok(())
}

/// workon's comment with this key, if the ticket as last read has it and the tracker can tell.
pub(crate) fn find_on_ticket(m: &mut Machine<'_>, key: &WriteKey) -> Flow<Option<TicketComment>> {
    let ticket = read::ticket(m)?;
    let id =
        m.ask(CommentIds { ticket: ticket.id.clone(), keys: vec![key.clone()] })?.pop().flatten();
    Ok(ticket.comments.iter().find(|it| Some(&it.id) == id.as_ref()).cloned())
}

/// Says something on the ticket, or on the pull request where there is no ticket to say it on.
pub(crate) fn tell(m: &mut Machine<'_>, key: &WriteKey, text: &str) -> Flow<()> {
    tell_as(m, Some(PostKind::Response), key, text)
}

fn tell_as(m: &mut Machine<'_>, kind: Option<PostKind>, key: &WriteKey, text: &str) -> Flow<()> {
    let has_pr = m.item.life.pr_ref().is_some();
    if m.item.ticket.is_some()
        && catch(on_ticket_as(m, kind, key, text), |it| it.is_not_found() && has_pr)?.is_ok()
    {
        return Ok(());
    }
    comment(m, key, text)
}

/// The same, for news that `status` and the log must carry if there is nowhere to say it.
pub(crate) fn try_to_tell(m: &mut Machine<'_>, key: &WriteKey, text: &str) -> Flow<()> {
    try_to_tell_as(m, Some(PostKind::Response), key, text)
}

pub(crate) fn try_to_tell_as(
    m: &mut Machine<'_>,
    kind: Option<PostKind>,
    key: &WriteKey,
    text: &str,
) -> Flow<()> {
    if let Err(error) = catch(tell_as(m, kind, key, text), PortError::is_lasting)? {
        m.log(LogKind::Error, format!("could not tell anyone: {error}"));
    }
    Ok(())
}

/// Stores a notification about the item, which is sent once the look is over.
pub(crate) fn notify(
    m: &Machine<'_>,
    kind: &str,
    key: &WriteKey,
    cause: Option<Cause>,
    message: &str,
) -> Flow<()> {
    let item = &m.item;
    let notice = Notice {
        cause,
        url: item.ticket.as_ref().and_then(|ticket| ticket.url.clone()),
        pr_url: item.life.pr().map(|pr| pr.url.clone()),
        ..Notice::new(kind, &format!("{} {key}", item.id()), &item.name(), message)
    };
    m.ask(Notify { notice })
}

pub(crate) fn update_ticket(m: &mut Machine<'_>, update: TicketUpdate) -> Flow<()> {
    let ticket = ticket_id(m)?;
    m.ask(UpdateTicket { ticket, update })
}

pub(crate) fn pr_ref(m: &Machine<'_>) -> PortResult<PrRef> {
    Ok(m.pr()?.at.clone())
}

pub(crate) fn ticket_id(m: &mut Machine<'_>) -> Flow<TicketId> {
    match m.item.ticket.as_ref().and_then(|ticket| ticket.id.clone()) {
        Some(id) => Ok(id),
        None => Ok(read::ticket(m)?.id.clone()),
    }
}

/// Sends a post unless it is there. One that was sent a moment ago first gets its time to appear.
fn keyed(m: &mut Machine<'_>, key: &WriteKey, post: impl Into<Effect>) -> Flow<()> {
    let (post, change) = (post.into(), Change::Post(key.clone()));
    match m.answers.to(&post).cloned() {
        Some(Err(error))
            if error.kind == ErrorKind::Transient && m.once(Once::Resend(key.clone())) =>
        {
            m.forget(|effect| *effect == post);
        }
        Some(answer) => return Ok(answer.map(drop)?),
        None => {}
    }
    let is_posted = |m: &Machine<'_>| {
        Ok::<_, Halt>(posts::is_posted(key, &*read::pr(m)?, &m.policy.review.marker))
    };
    if m.item.unseen.is_acknowledged(&change) || is_posted(m)? {
        return Ok(());
    }
    if m.item.unseen.may_appear(&change, m.now) {
        read::forget_pr(m);
        m.delay = LOOK_AGAIN;
        return Err(Halt::Ask(Box::new(ReadPr { pr: pr_ref(m)? }.into())));
    }
    // Stored first, since after a crash it may land later than the next read.
    m.item.unseen.sent(change, m.now);
    Err(Halt::Ask(Box::new(post)))
}

/// A whole post on the pull request.
fn body(m: &Machine<'_>, key: &WriteKey, text: &str) -> String {
    // Some forges take closing words from comments too.
    let (review, text) =
        (&m.policy.review, text::naming::closing_nothing(&m.redact(text)).into_owned());
    let text = match review.credentials {
        Credentials::Dedicated => text,
        Credentials::Shared => format!("{}\n\n{text}", text::review::SIGNATURE),
    };
    text::pr::post(&review.marker, key, &text, m.forge_dialect())
}

/// Whether a write can simply be sent again when its answer is lost, since a repeat changes nothing.
pub(crate) fn is_repeatable(effect: &Effect) -> bool {
    use Effect::*;
    matches!(
        effect,
        EditComment(_)
            | EditPr(_)
            | React(_)
            | Label(_)
            | ClearDraft(_)
            | RepeatPush(_)
            | CommentOnTicket(_)
            | PostMessage(_)
            | DelegateTicket(_)
            | Attach(_)
            | UpdateTicket(_)
            | Resolve(_)
    )
}

/// Notes what later reads must show, now that a write has had its answer.
pub(crate) fn note(m: &mut Machine<'_>, effect: &Effect, answer: &PortResult<Answer>) {
    let changes = match effect {
        Effect::Comment(Comment { key, .. }) | Effect::Reply(Reply { key, .. }) => {
            vec![Change::Post(key.clone())]
        }
        Effect::ClearDraft(_) => vec![Change::DraftCleared],
        Effect::UpdateTicket(it) if answer.is_ok() => ticket_updated(m, &it.update),
        Effect::DelegateTicket(_) if answer.is_ok() => ticket_delegated(m),
        Effect::OpenPr(_) => vec![Change::Opened],
        Effect::Label(_) | Effect::Attach(_) => Vec::new(),
        _ => return,
    };
    m.progress.wrote |= answer.is_ok();
    for change in changes {
        match answer {
            Ok(_) => m.item.unseen.acknowledged(change, m.now),
            Err(error) if error.kind == ErrorKind::Transient => m.item.unseen.sent(change, m.now),
            Err(_) => m.item.unseen.refused(&change),
        }
    }
}

/// Makes the same change to the ticket that was read, or the look would take it for a person's.
fn ticket_updated(m: &mut Machine<'_>, update: &TicketUpdate) -> Vec<Change> {
    let Some(ticket) = m.reads.ticket.as_mut().map(Arc::make_mut) else { return Vec::new() };
    let mut changes = Vec::new();
    if update.assignee.is_some() {
        ticket.assignee = Some(ticket.viewer.clone());
        changes.push(Change::TicketAssigned);
    }
    let to = ticket.team_states.iter().find(|it| Some(&it.id) == update.state.as_ref());
    if let Some(to) = to.filter(|to| to.id != ticket.state.id).cloned() {
        let from = std::mem::replace(&mut ticket.state, to);
        let message = format!("the ticket moved from {} to {}", from.name, ticket.state.name);
        let role = m.policy.roles.of(ticket);
        m.item.edit_ticket(|record| record.role = role);
        m.log_again(LogKind::Transition, message);
        changes.push(Change::TicketMoved { from: from.id });
    }
    changes
}

fn ticket_delegated(m: &mut Machine<'_>) -> Vec<Change> {
    m.reads.ticket.iter_mut().for_each(|ticket| Arc::make_mut(ticket).delegate = Delegate::Us);
    m.item.edit_ticket(|record| record.is_delegated = true);
    vec![Change::TicketDelegated]
}
