//! A ticket that gets words before any code, or in place of it: a plan, or an answer.
//!
//! Each is keyed by the state of the conversation that it replies to. So new feedback calls for
//! another, and a new store finds the last one on the ticket.

use crate::{
    facts::{PostKind, Role, Ticket},
    id::{Digest, WriteKey},
    item::{Cause, Draft, Job, Posted, Prose, WaitsFor},
    log::LogKind,
    look::{Flow, Machine, escalate::escalate, key, post, read, ticket, waiting, worktree},
    outcome::{Noop, Outcome, Report},
    rules::{
        profiles,
        ticket_feedback::{Said, TicketReader, wording},
    },
    text::{self, escalation::Escalation},
};

/// Settles what the agent's next run is for. Gives a report if it is a person's turn.
pub(crate) fn prepare(m: &mut Machine<'_>) -> Flow<Option<Report>> {
    let ticket = read::ticket(m)?;
    let about = conversation(m, &ticket);
    let mut posted = m.item.life.start().and_then(|start| start.posted.clone());
    for words in [Prose::Plan, Prose::Answer] {
        if posted.as_ref().is_none_or(|it| it.about != about && !it.agreed)
            && let Some(found) = post::find_on_ticket(m, &key_of(words, &about))?
        {
            let (about, text) = (about.clone(), text::steering::without_frame(&found.body).into());
            posted = Some(Posted { words, about, text, at: found.created_at, agreed: false });
        }
    }
    let mut wishes = m.item.ticket.iter().flat_map(|it| &it.wishes);
    let wants_plan =
        m.item.choices.plan || m.repo_policy()?.plan || wishes.any(|it| it == profiles::PLAN);
    let reader = TicketReader { ticket: &ticket, members: &m.reads.members };
    let mut waits_for = None;
    match &mut posted {
        Some(it) if it.agreed || it.about != about => {}
        Some(it) if it.words == Prose::Answer => {
            waits_for = Some("a follow-up; the question is answered")
        }
        Some(plan) => {
            let mut said = reader.said().filter(|it| it.comment.created_at >= plan.at);
            plan.agreed = said.any(|it| it.is_go_ahead());
            waits_for = (!plan.agreed).then_some(match ticket.key.is_sentence() {
                true => "a go-ahead for the plan, through `workon tell`",
                false => "a go-ahead for the plan on the ticket",
            });
        }
        None => {}
    }
    let is_planned = posted.as_ref().is_some_and(|it| it.words == Prose::Plan);
    let plans = (wants_plan || is_planned) && posted.as_ref().is_none_or(|it| !it.agreed);
    if let Some(start) = m.item.life.start_mut() {
        start.asked = Some((if plans { Prose::Plan } else { Prose::Answer }, about));
        start.posted = posted.filter(|it| it.words == Prose::Plan || waits_for.is_some());
    }
    Ok(waits_for.map(|what| {
        let report = Noop::NotYet.because(what);
        waiting::wait(m, WaitsFor::Person, &report);
        report
    }))
}

/// Whether the agent is to make a plan, and no change.
pub(crate) fn is_planning(m: &Machine<'_>) -> bool {
    m.item.life.start().is_some_and(|start| matches!(start.asked, Some((Prose::Plan, _))))
}

/// Posts the agent's summary and ends the job, if words were all that it had to give.
pub(super) fn post(m: &mut Machine<'_>, job: &Job, draft: &Draft) -> Flow<Option<Report>> {
    let asked = m.item.life.start().and_then(|start| start.asked.clone());
    let (words, about) = match asked {
        _ if draft.by_hand || draft.commit != job.start => return Ok(None),
        Some((_, about)) if draft.verdict.is_answer => (Prose::Answer, about),
        Some((Prose::Plan, about)) => (Prose::Plan, about),
        _ => return Ok(None),
    };
    if let Some(report) = ticket::heed_late_withdrawal(m)? {
        return Ok(Some(report));
    }
    // Whatever it changed all the same is kept, and is no part of the work.
    worktree::check_out(m, &job.start)?;
    let Some(said) = draft.verdict.summary.clone() else {
        m.item.job = None;
        let what = Escalation::no_change(&job.work, None);
        return Ok(Some(escalate(m, Cause::Setup, job.subject.clone(), what)));
    };
    let key = key_of(words, &about);
    if words == Prose::Answer {
        ticket::advance(m, Role::InReview)?;
    } else {
        post::notify(m, "plan", &key, None, "a plan waits for a go-ahead on the ticket")?;
    }
    // What was said up to the last read was said without it.
    let at = read::ticket(m)?.read_at;
    let kind = if words == Prose::Plan { PostKind::Question } else { PostKind::Response };
    post::on_ticket_as(m, Some(kind), &key, &text::steering::framed(words, &said))?;
    if let Some(start) = m.item.life.start_mut() {
        start.posted = Some(Posted { words, about, text: said, at, agreed: false });
    }
    m.item.job = None;
    m.item.unblock(Cause::Setup);
    let note = if words == Prose::Plan { "posted a plan" } else { "answered the question" };
    m.log(LogKind::Info, note);
    Ok(Some(Outcome::Acted.because(note)))
}

/// Changes with the ticket's wording and its feedback, and with each pull request that ends.
fn conversation(m: &Machine<'_>, ticket: &Ticket) -> Digest {
    let said = TicketReader { ticket, members: &m.reads.members }.said().filter(Said::is_feedback);
    let said = said.map(|it| it.version()).map(|it| format!("{} {:?}", it.key, it.edited));
    let replaced = m.item.former_prs.last().map(|(number, _)| number.to_string());
    Digest::of(said.chain([wording(ticket).to_string()]).chain(replaced))
}

fn key_of(words: Prose, about: &Digest) -> WriteKey {
    key::notice(if words == Prose::Plan { "ticket-plan" } else { "answer" }, &[about.as_str()])
}
