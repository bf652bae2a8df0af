//! Hearing a person's answer to an escalation.

use super::{Flow, Machine, catch, escalate::overdue_subject, read};
use crate::{
    Timestamp,
    id::Digest,
    item::{Bookmark, Cause, Write},
    log::LogKind,
    ports::PortError,
    rules::{
        approval,
        feedback::Reader,
        questions::Move,
        remark::{Remark, speaks_of_merging},
        watermark::{Version, Watermark},
    },
    text,
};

/// The most answers that are kept for one cause, newest last.
const MAX_GUIDANCE: usize = 10;

/// What trusted people have said where escalations go.
#[derive(Default)]
struct Responses {
    /// Oldest first.
    comments: Vec<Comment>,
    /// The ticket as it now reads, and that as feedback.
    ticket: Option<(String, Option<Version>)>,
    read_at: Option<Timestamp>,
}

struct Comment {
    id: String,
    at: Timestamp,
    /// With its author.
    text: String,
    /// `None` if it is for someone else.
    remark: Option<Remark>,
    /// Its id as an approval.
    approval: String,
    /// It as feedback on the ticket, unless it must be decided as that in any case.
    feedback: Option<Version>,
}

impl Comment {
    /// Only a go-ahead restores what was spent.
    fn answers(&self, cause: Cause) -> bool {
        self.remark.is_some_and(match cause {
            Cause::Spending => Remark::is_go_ahead,
            _ => Remark::answers_a_question,
        })
    }
}

impl Responses {
    fn mark(&self, cause: Cause) -> Bookmark {
        let last = self.comments.iter().rfind(|comment| comment.answers(cause));
        let wording = self.ticket.as_ref().filter(|_| cause != Cause::Spending);
        Bookmark {
            last_answer: last.map(|it| it.id.clone()),
            answered_at: last.map(|it| it.at),
            wording: wording.map(|(text, _)| Digest::of([text])),
            read_at: self.read_at,
        }
    }

    fn since(&self, mark: &Bookmark, cause: Cause) -> Vec<&Comment> {
        let heard = self.comments.iter().position(|it| Some(&it.id) == mark.last_answer.as_ref());
        let later = self.comments[heard.map_or(0, |at| at + 1)..].iter();
        let later = later.filter(|it| heard.is_some() || Some(it.at) > mark.answered_at);
        later.filter(|comment| comment.answers(cause)).collect()
    }
}

/// Lifts the blocks that a person has answered.
pub(crate) fn hear(m: &mut Machine<'_>) -> Flow<()> {
    if m.item.blocks.is_empty() {
        return Ok(());
    }
    hear_on_pr(m)?;
    let said = said(m)?;
    // No answer makes a change smaller or CI quicker, and lifting these would only say them again.
    let blocks = m.item.blocks.iter();
    let marks =
        blocks.filter(|(cause, it)| **cause != Cause::Scope && it.subject != overdue_subject());
    let marks: Vec<_> = marks.filter_map(|(cause, it)| Some((*cause, it.mark.clone()?))).collect();
    for (cause, mark) in marks {
        let wording = said.mark(cause).wording;
        let edit = said.ticket.as_ref().filter(|_| wording.is_some() && wording != mark.wording);
        let comments = said.since(&mark, cause);
        if edit.is_some() || !comments.is_empty() {
            take_answer(m, cause, &mark, &comments, edit);
        }
    }
    Ok(())
}

/// A spent budget is told of on the ticket, and a go-ahead on the pull request restores it too.
fn hear_on_pr(m: &mut Machine<'_>) -> Flow<()> {
    let moves = m
        .item
        .review()
        .filter(|_| m.item.blocks.contains_key(&Cause::Spending))
        .map(|it| &it.ticket_moves);
    let Some(&(asked, _)) =
        moves.and_then(|moves| moves.iter().rfind(|(_, it)| *it == Move::Budget))
    else {
        return Ok(());
    };
    let (asked, said) =
        (m.reads.forge_skew.to_service(m.reads.tracker_skew.to_local(asked)), said_on_pr(m)?);
    let go_ahead = said
        .comments
        .iter()
        .rfind(|it| it.at.timestamp() >= asked.timestamp() && it.answers(Cause::Spending));
    if let Some(go_ahead) =
        go_ahead.filter(|it| m.item.budgets.restored_by.as_ref() != Some(&it.id))
    {
        take_answer(m, Cause::Spending, &Bookmark::default(), &[go_ahead], None);
        m.item.budgets.restored_by = Some(go_ahead.id.clone());
    }
    Ok(())
}

/// What people have said so far, which is no answer to a message that is sent now.
pub(super) fn mark(m: &mut Machine<'_>, cause: Cause) -> Flow<Bookmark> {
    Ok(said(m)?.mark(cause))
}

fn take_answer(
    m: &mut Machine<'_>,
    cause: Cause,
    mark: &Bookmark,
    comments: &[&Comment],
    edit: Option<&(String, Option<Version>)>,
) {
    let texts = comments.iter().map(|it| &it.text).chain(edit.map(|(text, _)| text));
    let texts: Vec<_> = texts.map(|text| text::prompt::excerpt(&m.redact(text))).collect();
    let is_unsent = |it: &Write| matches!(it, Write::Escalation { cause: of, .. } if *of == cause);
    let was_asked = !m.item.outbox.writes.iter().any(is_unsent);
    let question = m.item.blocks.get(&cause).and_then(|block| block.question.as_ref());
    let question = question.map(|it| format!("You asked: {it}"));
    let guidance = m.item.guidance.entry(cause).or_default();
    let is_first = guidance.is_empty();
    guidance.extend(question);
    guidance.extend(texts);
    guidance.drain(..guidance.len().saturating_sub(MAX_GUIDANCE));
    // For the other causes no agent run follows, so there an answer stays feedback.
    if let (Cause::Reviews | Cause::Conflict | Cause::Ci, Some(heard)) = (cause, m.item.heard_mut())
    {
        let pending = heard.answers.entry(cause).or_default();
        pending.retain(|_| !is_first);
        // What was written before the question may be about something else.
        let replies = comments.iter().filter(|it| was_asked && Some(it.at) >= mark.read_at);
        pending.extend(replies.filter_map(|it| it.feedback));
        pending.extend(edit.filter(|_| was_asked).and_then(|(_, version)| *version));
        pending.drain(..pending.len().saturating_sub(MAX_GUIDANCE));
    }
    let go_aheads = comments.iter().filter(|it| it.remark.is_some_and(Remark::is_go_ahead));
    m.item.edit_pr(|pr| {
        pr.review.spent.extend(go_aheads.map(|it| it.approval.clone()));
        if cause == Cause::Ci {
            (pr.queue.evictions, pr.queue.requeued, pr.head.called_flaky) = (0, None, None);
        }
    });
    if m.item.life.start_mut().and_then(|start| start.blocked_at.take()).is_some() {
        m.item.unblocked_at = Some(m.now);
    }
    m.item.blocks.remove(&cause);
    if !comments.is_empty() {
        m.item.screen.answer(cause);
    }
    m.item.budgets.restore(cause);
    m.log(LogKind::Resume, format!("a person answered, which lifts {cause}"));
}

fn said(m: &mut Machine<'_>) -> Flow<Responses> {
    let said = if m.item.ticket.is_some() { said_on_ticket(m) } else { said_on_pr(m) };
    Ok(catch(said, PortError::is_not_found)?.unwrap_or_default())
}

fn said_on_ticket(m: &mut Machine<'_>) -> Flow<Responses> {
    let ticket = read::ticket(m)?;
    let comments =
        m.reads.ticket_reader().into_iter().flat_map(|it| it.said()).map(|said| Comment {
            id: said.comment.id.clone(),
            at: said.comment.created_at,
            text: format!("{}: {}", said.author, said.comment.body),
            remark: said.remark,
            approval: approval::ticket_go_ahead_id(said.comment.created_at),
            feedback: (!speaks_of_merging(&said.comment.body)).then(|| said.version()),
        });
    let wording = format!("The ticket now reads:\n{}\n\n{}", ticket.title, ticket.description);
    let edit = m.item.heard().filter(|it| !it.wording.may_hold).map(|it| it.wording.version());
    Ok(Responses {
        comments: comments.collect(),
        ticket: Some((wording, edit)),
        read_at: Some(ticket.read_at),
    })
}

fn said_on_pr(m: &mut Machine<'_>) -> Flow<Responses> {
    let (snapshot, unused) = (read::pr(m)?, Watermark::default());
    let reader = Reader::new(&snapshot, &unused, &m.policy.review);
    let people = reader.possible_answers().flat_map(|(login, post)| {
        [login].into_iter().chain(reader.stranger_named_in(post)).map(str::to_owned)
    });
    let writers = read::writers(m, &snapshot, people.collect())?;
    let answers = reader.possible_answers().filter(|(login, _)| writers.contains(*login));
    let comments = answers.map(|(login, post)| Comment {
        id: post.id.to_string(),
        at: post.created_at,
        text: format!("{login}: {}", post.body),
        remark: (!reader.is_for_another(post, &writers)).then(|| reader.remark(post)),
        approval: approval::go_ahead_id(post),
        feedback: None,
    });
    Ok(Responses { comments: comments.collect(), ticket: None, read_at: Some(snapshot.read_at) })
}
