//! Sending what an item owes. A reply that is refused is kept, and holds up no other work.

use std::time::Duration;

use super::{Flow, Machine, Once, answers, catch, key, observe, post, read, told};
use crate::{
    effect::{React, Resolve},
    facts::{PostKind, Role, Snapshot},
    id::ThreadId,
    item::{Cause, Write},
    log::{LogKind, PrStatus},
    ports::PortError,
    rules::feedback::Place,
    text,
};

/// The seconds to wait after each round of refusals. The last is repeated.
const BACK_OFF: [u64; 8] = [2, 5, 15, 30, 60, 120, 300, 600];
/// After this many rounds a person is told.
const PATIENCE: usize = 5;
/// A service that refuses this many is refusing all, and more would only annoy it.
const MAX_REFUSALS: usize = 3;

/// Carries out the outbox's writes in order, as far as they are accepted.
pub(crate) fn send(m: &mut Machine<'_>) -> Flow<()> {
    // A driver comes back when refused replies are due. Whoever else looks means now.
    let is_early =
        m.trigger.tick().is_some_and(|it| it.impatient) && m.item.outbox.retry_at > Some(m.now);
    let mut at = 0;
    while let Some(write) = m.item.outbox.writes.get(at).cloned() {
        let refused = &m.progress.refused;
        let is_kept = match &write {
            // The failure may be over by now, which only the end of the look tells.
            Write::Escalation { cause: Cause::Failure, .. } => {
                m.item.blocks.contains_key(&Cause::Failure)
            }
            _ if !write.answers_feedback() => false,
            _ if is_early || refused.len() >= MAX_REFUSALS => true,
            _ => refused.iter().any(|(it, _)| *it == write) || must_wait(m, &write, &*read::pr(m)?),
        };
        if is_kept {
            at += 1;
        } else if let Err(error) =
            catch(carry_out(m, &write), |it| it.is_refusal() && write.answers_feedback())?
        {
            m.progress.refused.push((write, error));
        } else {
            m.progress.replied |= m.item.outbox.writes.remove(at).answers_feedback();
        }
    }
    if !m.item.outbox.has_replies() {
        (m.item.outbox.retry_at, m.item.outbox.rounds) = (None, 0);
    }
    m.progress.refused.last().map(|(_, error)| error.clone()).map_or(Ok(()), |it| back_off(m, &it))
}

/// Sends the message of the block that a failure has raised.
pub(crate) fn send_failure(m: &mut Machine<'_>) -> Flow<()> {
    if let Some(write) =
        m.item.outbox.writes.iter().find(|it| it.escalates(Cause::Failure)).cloned()
    {
        carry_out(m, &write)?;
        m.item.outbox.drop_escalation(Cause::Failure);
    }
    Ok(())
}

/// The last try, once the pull request has ended. What is still refused goes on the ticket.
pub(crate) fn hand_over(m: &mut Machine<'_>) -> Flow<()> {
    m.item.outbox.retry_at = None;
    send(m)?;
    for write in m.item.outbox.writes.clone() {
        if let Write::Comment { key, text } | Write::Reply { key, text, .. } = write {
            let text = text::hold::unposted(&text);
            m.log(LogKind::Error, &text);
            post::try_to_tell(m, &key, &text)?;
        }
    }
    // One that was only closed can be reopened, and is then owed its replies again.
    if m.pr()?.status == PrStatus::Shipped {
        m.item.outbox.drop_replies();
    }
    m.progress.refused.clear();
    Ok(())
}

fn carry_out(m: &mut Machine<'_>, write: &Write) -> Flow<()> {
    match write {
        Write::Comment { key, text } => post::comment(m, key, text),
        Write::Reply { key, first, text } => post::reply(m, key, *first, text),
        Write::TicketComment { key, text } => {
            catch(post::on_ticket(m, key, text), PortError::is_not_found).map(drop)
        }
        Write::React { comment, .. } if told::is_told(*comment) => Ok(()),
        &Write::React { comment, reaction } => {
            post::cosmetic(m, React { pr: post::pr_ref(m)?, comment, reaction })
        }
        Write::Resolve(thread) => resolve(m, thread),
        Write::Escalation { cause, text, is_question } => {
            let kind = if *is_question { PostKind::Question } else { PostKind::Failure };
            escalation(m, *cause, kind, text)
        }
        Write::Moved { from, to } => moved(m, *from, *to),
    }
}

/// A reaction or a resolved thread says that a comment was answered, so each follows its reply.
fn must_wait(m: &Machine<'_>, write: &Write, snapshot: &Snapshot) -> bool {
    let mut earlier = m.item.outbox.writes.iter().take_while(|it| *it != write);
    match write {
        Write::React { .. } => earlier.any(|it| matches!(it, Write::Comment { .. })),
        Write::Resolve(id) => {
            let thread = snapshot.conversation.threads.iter().find(|it| it.id == *id);
            let opening = thread.and_then(|it| it.comments.first()).map(|post| post.id);
            earlier.any(|it| matches!(it, Write::Reply { first, .. } if Some(*first) == opening))
        }
        _ => false,
    }
}

fn resolve(m: &mut Machine<'_>, thread: &ThreadId) -> Flow<()> {
    let snapshot = read::pr_again(m, Once::BeforeResolving)?;
    let write = Resolve { pr: snapshot.pr_ref(), thread: thread.clone() };
    if m.answers.to(&write.clone().into()).is_none() {
        let is_resolved =
            snapshot.conversation.threads.iter().any(|it| it.id == *thread && it.resolved);
        let is_in_it = |place: &Place| matches!(place, Place::Thread { id, .. } if id == thread);
        if is_resolved
            || observe::feedback(m, &snapshot)?.0.iter().any(|it| is_in_it(&it.asked.place))
        {
            return Ok(());
        }
    }
    post::cosmetic(m, write)
}

fn escalation(m: &mut Machine<'_>, cause: Cause, kind: PostKind, text: &str) -> Flow<()> {
    let Some(mut block) = m.item.blocks.get(&cause).cloned() else { return Ok(()) };
    let mark = match block.mark.take() {
        Some(mark) => mark,
        None => {
            // What was said while the agent ran is no answer to a message that comes after.
            if m.once(Once::Mark(cause)) {
                read::forget_ticket(m);
                read::forget_pr(m);
            }
            answers::mark(m, cause)?
        }
    };
    let key = key::escalation(cause, &block, &mark);
    let key = if cause == Cause::Spending { m.item.budgets.key_to_tell(key) } else { key };
    m.item.blocks.entry(cause).and_modify(|block| block.mark = Some(mark));
    post::notify(m, "escalation", &key, Some(cause), &block.summary)?;
    post::try_to_tell_as(m, Some(kind), &key, text)
}

fn moved(m: &mut Machine<'_>, from: Role, to: Role) -> Flow<()> {
    let Ok(ticket) = catch(read::ticket(m), PortError::is_not_found)? else { return Ok(()) };
    if m.policy.roles.of(&ticket) == Some(from) {
        return Ok(());
    }
    // A ticket whose pull request is replaced makes the same moves again.
    let replaced = m.item.former_prs.last().map(|(number, _)| number.to_string());
    let key = key::notice("moved", &[&to.to_string(), &replaced.unwrap_or_default()]);
    // Other tools read this comment, so it goes in no session.
    post::try_to_tell_as(m, None, &key, &text::review::moved(from, to))
}

fn back_off(m: &mut Machine<'_>, error: &PortError) -> Flow<()> {
    if !std::mem::replace(&mut m.progress.has_backed_off, true) {
        let outbox = &mut m.item.outbox;
        let seconds = BACK_OFF[outbox.rounds.min(BACK_OFF.len() - 1)];
        (outbox.retry_at, outbox.rounds) =
            (Some(m.now + Duration::from_secs(seconds)), outbox.rounds + 1);
        if outbox.rounds == 1 {
            m.log(LogKind::Error, format!("a reply was refused, and is kept: {error}"));
        }
    }
    let snapshot = read::pr(m)?;
    let own_review = snapshot.conversation.own_review_pending.then_some(&*snapshot.viewer.login);
    let occasion = format!("refused {} {}", snapshot.pr.number, own_review.is_some());
    if (own_review.is_some() || m.item.outbox.rounds >= PATIENCE)
        && !m.item.said.contains(&occasion)
    {
        let text = text::hold::replies_refused(&snapshot.pr, own_review, &m.line(&error.message));
        let key = key::notice("replies", &[&occasion]);
        post::notify(m, "replies-refused", &key, None, &text)?;
        post::try_to_tell(m, &key, &text)?;
        m.item.said.insert(occasion);
    }
    Ok(())
}
