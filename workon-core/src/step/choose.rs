//! From an observation to one step. What turns out to need nothing does not count as the step.

use std::sync::Arc;

use crate::{
    decide::{self, Decision, Focus, Observation, Step},
    effect::{BuildTurn, SetSwitch},
    event::EventType,
    facts::PrState,
    handlers::{
        base, ci, converge, feedback, invite, merge, plan, push, remind, review, setup, teardown,
    },
    item::{JobStage, Switch, WaitsFor},
    job,
    look::{Flow, Keep, Machine, Phase, answers, commands, observe, outbox, read, ticket, waiting},
    outcome::{Noop, Outcome, Report},
    rules::{base::lags, ci::CiVerdict},
};

/// Hears the ticket and people's answers, and sends what is owed.
pub(super) fn prepare(m: &mut Machine<'_>) -> Flow<Report> {
    let (seen, focus) = (m.seen()?, m.trigger.focus());
    if seen.snapshot.pr.state != PrState::Open {
        return m.progress.finished.take().map_or_else(|| m.goto(Phase::Decide), Ok);
    }
    if m.trigger.event().is_some() {
        m.progress.admitted = true;
        // Whoever sends an event about a pull request asks for it to be worked on.
        if !m.pr()?.ours && !m.control.may_fix {
            m.ask(SetSwitch { switch: Switch::AllowFixes })?;
            m.control.apply(&Switch::AllowFixes);
        }
    }
    let (may_write, may_act) =
        (read_only(m, &seen).is_none() && focus != Focus::Head, may_act(m, &seen));
    let is_unsure =
        m.progress.wants_ticket || !m.item.blocks.is_empty() || m.item.withdrawn().is_some();
    let is_unchanged = m.trigger.tick().is_some_and(|look| look.ticket_unchanged) && !is_unsure;
    let withdrawn = if may_act && !is_unchanged { ticket::withdrawal(m)? } else { None };
    m.progress.admitted = true;
    if focus == Focus::Everything {
        waiting::note_seen(m, &seen);
    }
    if withdrawn.is_none() && may_write {
        if let Some(report) = commands::obey(m)? {
            return Ok(report);
        }
        answers::hear(m)?;
        ticket::put_back_if_clear(m)?;
        outbox::send(m)?;
        push::repeat_if_missed(m, &seen.snapshot)?;
    }
    observe::complete(m)?;
    if let Some(why) = withdrawn {
        m.progress.why = why.to_string();
        return ticket::withdraw(m, why);
    }
    if may_write {
        ticket::acknowledge(m)?;
    }
    if m.progress.replied && !m.item.outbox.has_replies() {
        let report = Outcome::Acted.because("posted the replies that were left");
        if focus == Focus::Everything {
            m.progress.label = m.trigger.tick().map(|_| EventType::PrComment);
            return Ok(report);
        }
        m.progress.finished.get_or_insert(report);
    }
    if may_write {
        m.item.job.take_if(|job| job.stage == JobStage::Running);
        job::make_way(m)?;
    }
    m.goto(Phase::Decide)
}

/// Whether the trigger may call for anything. An event that does not leaves the ticket unread.
fn may_act(m: &Machine<'_>, Observation { snapshot, feedback, ci, .. }: &Observation) -> bool {
    let item = &m.item;
    match m.trigger.focus() {
        Focus::Everything => true,
        focus if focus == Focus::Head || snapshot.pr.from_fork => false,
        _ if item.job.is_some() || !item.blocks.is_empty() || !item.outbox.writes.is_empty() => {
            true
        }
        Focus::Ci => matches!(ci, CiVerdict::Red { .. }),
        Focus::Base => {
            observe::conflicts(m, snapshot) == Some(true) || lags(snapshot, &m.policy.base)
        }
        Focus::Feedback | Focus::Head => !feedback.is_empty(),
    }
}

fn read_only(m: &Machine<'_>, Observation { snapshot, .. }: &Observation) -> Option<&'static str> {
    match m.item.life.pr() {
        _ if snapshot.pr.state != PrState::Open => None,
        _ if snapshot.pr.from_fork => {
            Some("it comes from a fork, and workon never runs or pushes to one")
        }
        Some(pr) if !pr.ours && !m.control.may_fix => {
            Some("another account opened it, so workon only reports unless given --fix")
        }
        _ => None,
    }
}

pub(super) fn decide(m: &mut Machine<'_>) -> Flow<Report> {
    let (seen, focus) = (m.seen()?, m.trigger.focus());
    let Decision { step, why, look_again } =
        decide::decide(&m.item, m.pr()?, &seen, &m.progress.learned, focus, m.policy);
    let is_repaired = matches!(step, Step::Ask | Step::Announce | Step::Merge | Step::Remind(..))
        || matches!(step, Step::Wait(WaitsFor::Person | WaitsFor::Quiet, Outcome::Noop(_)));
    let unneeded = m.item.pending_answers().next();
    if let Some((cause, _)) = unneeded.filter(|_| is_repaired && focus == Focus::Everything) {
        // No run will follow that takes this answer to an escalation, so it is feedback.
        m.item.guidance.remove(&cause);
        return m.goto(Phase::Prepare);
    }
    if m.trigger.tick().is_some() {
        m.progress.label = Some(step.event_type(seen.snapshot.pr.state));
    }
    m.progress.why.clone_from(&why);
    if let Some(reason) = read_only(m, &seen).filter(|_| step != Step::NoteHead) {
        return Ok(rest(
            m,
            WaitsFor::Person,
            Noop::ReadOnly.because(format!("{why}; {reason}")),
            &seen,
        ));
    }
    // The tracker's feed can be a poll behind, and these say that no feedback is open.
    let is_unread = m.item.ticket.is_some() && m.reads.ticket.is_none();
    if is_unread
        && matches!(step, Step::Ask | Step::Announce)
        && !std::mem::replace(&mut m.progress.wants_ticket, true)
    {
        return m.goto(Phase::Prepare);
    }
    let is_at_rest = matches!(
        step,
        Step::Wait(..) | Step::Ask | Step::Announce | Step::Merge | Step::Remind(..)
    );
    if is_at_rest && focus == Focus::Everything && !m.progress.planned {
        plan::update(m, &seen.snapshot)?;
        m.progress.planned = true;
        if !Arc::ptr_eq(&read::pr(m)?, &seen.snapshot) {
            // Posting the plan took another read, which may show more than this decision saw.
            return m.goto(Phase::Observe);
        }
    }
    if focus == Focus::Feedback || focus == Focus::Everything && matches!(step, Step::Wait(..)) {
        invite::report_refusal(m, &seen.snapshot)?;
    }
    if let Step::Wait(wait, outcome) = step {
        let (wait, report) =
            m.progress.fallback.take().unwrap_or((wait, outcome.because(why).until(look_again)));
        return Ok(rest(m, wait, report, &seen));
    }
    m.progress.step = Some(step.clone());
    m.goto(Phase::Act(step))
}

fn rest(m: &mut Machine<'_>, wait: WaitsFor, report: Report, seen: &Observation) -> Report {
    if m.trigger.focus() == Focus::Everything {
        waiting::rest(m, wait, &report, seen);
    }
    report
}

pub(super) fn act(m: &mut Machine<'_>, step: Step) -> Flow<Report> {
    // These two can come before there is anything to observe.
    let seen = match step {
        Step::Setup => return setup::run(m),
        Step::Teardown => return teardown::run(m),
        _ => m.seen()?,
    };
    match step {
        Step::NoteHead => return push::run(m),
        Step::Feedback => return feedback::run(m, &seen),
        Step::Sync => return base::sync(m, &seen.snapshot),
        Step::Ci => return ci::run(m, &seen),
        Step::CiOverdue => return Ok(ci::overdue(m, &seen)),
        Step::Ask => return review::ask(m, &seen),
        Step::Remind(reminder, occasion) => return remind::run(m, &seen, reminder, occasion),
        Step::Merge => return merge::run(m, &seen),
        Step::Announce => return converge::run(m, &seen),
        Step::CarryOn(_) => {
            if seen.snapshot.pr.queued {
                remind::before_carrying_on(m, &seen)?;
            }
            if let Some(report) = job::carry_on(m)? {
                return Ok(report);
            }
        }
        Step::AskGit => {
            if let Err(stale) = base::measure(m, &seen.snapshot)? {
                return Ok(stale);
            }
            observe::complete(m)?;
            m.progress.learned.asked_git = true;
        }
        Step::AskTurn => {
            let is_free = m.ask(BuildTurn {
                repo: seen.snapshot.repo.id.clone(),
                most: m.repo_policy()?.max_builds,
            })?;
            if is_free {
                m.item.start_building(m.now);
                m.progress.keep = Keep::Yes;
            }
            m.progress.learned.build_turn = Some(is_free);
        }
        Step::Setup | Step::Teardown | Step::Wait(..) => {}
    }
    m.progress.step = None;
    m.goto(Phase::Decide)
}

/// Takes in a step's report, and decides again if the step did nothing.
pub(super) fn after(m: &mut Machine<'_>, report: Report) -> Flow<Report> {
    let is_all = m.trigger.focus() == Focus::Everything;
    match (m.progress.step.take(), m.observation.clone()) {
        (Some(Step::CarryOn(_)), Some(seen))
            if is_all && report.outcome == Outcome::Noop(Noop::NotYet) =>
        {
            return Ok(rest(m, WaitsFor::Ci, report, &seen));
        }
        (Some(Step::CarryOn(_)), _) if !is_all => return after_carrying_on(m, report),
        (Some(step), Some(seen)) if is_all && let Some(cause) = step.cause() => {
            if let Some(block) =
                m.item.blocks.get_mut(&cause).filter(|_| report.outcome == Outcome::Escalated)
            {
                block.fingerprint = Some(seen.fingerprint.clone());
            }
            match report.outcome {
                _ if m.progress.stepped => return Ok(report),
                Outcome::Noop(Noop::NotYet) => m.progress.fallback = Some((WaitsFor::Ci, report)),
                Outcome::Escalated | Outcome::Noop(Noop::NoConflict) => {}
                _ => return Ok(report),
            }
            m.progress.learned.fruitless.insert(cause);
            return m.goto(Phase::Decide);
        }
        _ => {}
    }
    let is_idle = matches!(report.outcome, Outcome::Noop(_)) && report.retry_at.is_none();
    Ok(m.progress.finished.take().filter(|_| is_idle).unwrap_or(report))
}

/// One event makes one push at most, so whatever else is open needs another.
fn after_carrying_on(m: &mut Machine<'_>, report: Report) -> Flow<Report> {
    if m.item.job.is_some() || m.progress.pushed || m.progress.stepped {
        let retry_at = report.retry_at.or((report.outcome == Outcome::Acted).then_some(m.now));
        return Ok(report.until(retry_at));
    }
    m.progress.finished = Some(report);
    read::forget_pr(m);
    m.goto(Phase::Observe)
}
