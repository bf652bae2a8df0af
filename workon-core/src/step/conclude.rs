//! The end of a look: counting failures, noting what the item waits for, and its result lines.

use std::time::Duration;

use super::{Interruption, Next};
use crate::{
    agent::{AgentMemory, Usage},
    event::EventKind,
    item::{Attention, Cause, JobStage, LastEvent, WaitsFor},
    job::agent,
    log::LogKind,
    look::{
        Flow, Keep, Machine, Phase, Trigger, catch,
        escalate::{escalate, failure_subject},
        observe, outbox, session,
        waiting::wait,
    },
    outcome::{Noop, Outcome, Report, ResultLine},
    ports::{ErrorKind, PortError},
    text::escalation::Escalation,
};

/// The waits after each failure in a row. One more failure than this escalates.
const BACK_OFF: [u64; 4] = [5, 15, 30, 55];
/// Once a person has been told, retries cost little and may still mend it.
const ESCALATED_RETRY: Duration = Duration::from_secs(600);
const UNREAD_RETRY: Duration = Duration::from_secs(30);

/// Sends what the step has put in the outbox, and takes in how it went.
pub(super) fn send(m: &mut Machine<'_>, mut report: Report) -> Flow<Report> {
    if m.progress.owes && m.item.withdrawn().is_none() {
        outbox::send(m)?;
        if m.progress.holds {
            observe::again(m)?;
        }
        report.retry_at =
            report.retry_at.or(m.item.outbox.retry_at.filter(|_| report.outcome == Outcome::Acted));
    }
    match report.outcome {
        _ if !m.progress.admitted && !is_tracked(m) => return Ok(report),
        _ if !m.progress.admitted || m.trigger.is_aside() => {}
        Outcome::Stale => return count_failure(m, report, false),
        Outcome::Error | Outcome::Noop(Noop::Stopped) => {}
        _ if m.item.job.is_some() => {}
        _ => {
            m.item.budgets.restore(Cause::Failure);
            m.item.unblock(Cause::Failure);
            m.item.guidance.remove(&Cause::Failure);
        }
    }
    let report = attend(m, report);
    match m.item.session_record() {
        // A listen runs beside another look, which knows better where the work stands.
        Some(_) if !matches!(m.trigger, Trigger::Listen) && !m.trigger.is_upkeep() => {
            m.goto(Phase::Show(report, Box::new(m.item.attention.clone())))
        }
        _ => Ok(report),
    }
}

/// Any other write asks for a further look. These change nothing about what the item waits for.
pub(super) fn show(m: &mut Machine<'_>, report: Report, attention: Attention) -> Flow<Report> {
    session::conclude(m, attention.wait, &report)?;
    (m.item.attention, m.progress.keep) = (attention, m.progress.keep.max(Keep::Yes));
    Ok(report)
}

pub(super) fn fail(m: &mut Machine<'_>, error: &PortError) -> Flow<Report> {
    if let Phase::Failing(_, untold) = m.phase.clone() {
        return Ok(attend(m, untold));
    }
    m.item.job.take_if(|job| {
        job.stage == JobStage::Running && matches!(m.phase, Phase::Job | Phase::GiveUp(_))
    });
    let (admitted, lasting) = (
        m.progress.admitted && !m.trigger.stores_nothing() && m.trigger.heeds_stops(),
        error.is_lasting(),
    );
    let retry_at = match error.kind {
        ErrorKind::Limited(until) => Some(until),
        ErrorKind::Transient => Some(m.now + UNREAD_RETRY),
        ErrorKind::NotFound | ErrorKind::Refused | ErrorKind::Misconfigured => None,
    };
    let reads_a_pr =
        matches!(m.trigger.event(), Some(EventKind::Pr(..))) || m.trigger.tick().is_some();
    let outcome = if reads_a_pr && !admitted && !(lasting && is_tracked(m)) {
        Outcome::PreCheckError
    } else {
        Outcome::Error
    };
    let report = outcome.because(&error.message);
    // An outage or a spent quota is not this item's failure, and nobody's to mend.
    if admitted && !matches!(error.kind, ErrorKind::Limited(_))
        || is_tracked(m) && !error.is_outage()
    {
        return count_failure(m, report, lasting);
    }
    let report = report.until(retry_at);
    Ok(if admitted || is_tracked(m) { attend(m, report) } else { report })
}

pub(super) fn interrupted(
    m: &mut Machine<'_>,
    why: Interruption,
    used: Option<(Usage, Option<AgentMemory>)>,
) -> Flow<Report> {
    if let Some(((task, _), (usage, memory))) = m.progress.running.take().zip(used) {
        agent::pay(m, task, usage, memory);
    }
    let report = match why {
        Interruption::Stopped(reason) => Noop::Stopped.because(reason),
        Interruption::ShuttingDown => m.trigger.shut_down(),
        Interruption::LeaseLost => {
            return Ok(Outcome::Error
                .because("another process took the item over")
                .until(m.now + UNREAD_RETRY));
        }
        // It is then counted, so that a person hears of one that keeps happening.
        Interruption::Failed(error) => {
            m.progress.admitted |= m.is_stored;
            return Err(error.into());
        }
    };
    if m.progress.admitted {
        if let Some(job) = m.item.job.take_if(|job| job.stage == JobStage::Running) {
            m.item.files.unfinished = Some(job.unfinished());
        }
        m.log(LogKind::Info, format!("ended early: {}", report.note));
        m.item.attention.again();
        m.progress.keep = Keep::Yes;
    }
    Ok(report)
}

/// If nobody can be told either, the message stays in the outbox for the next look.
pub(super) fn tell_of_failure(m: &mut Machine<'_>, told: Report, untold: Report) -> Flow<Report> {
    let sent = catch(outbox::send_failure(m), |_| true)?;
    Ok(attend(m, if sent.is_ok() { told } else { untold }))
}

pub(super) fn done(m: &mut Machine<'_>, report: Report) -> Next {
    let outcome = match report.outcome {
        Outcome::Noop(Noop::ReadOnly) | Outcome::PreCheckError => report.outcome,
        _ if m.trigger.is_dry_run() && !m.progress.leaves_no_trace => Outcome::Noop(Noop::DryRun),
        outcome => outcome,
    };
    let last = m.trigger.line(&m.item, Report { outcome, note: m.line(&report.note), ..report });
    let last = ResultLine {
        event_type: m.progress.label.map(|it| it.to_string()).or(last.event_type),
        ..last
    };
    let rerouted = m
        .progress
        .rerouted
        .take()
        .map(|note| m.trigger.line(&m.item, Outcome::Rerouted.because(note)));
    Next::Done(rerouted.into_iter().chain([last]).collect())
}

/// Whether a driver relies on this look to say when the next is due.
fn is_tracked(m: &Machine<'_>) -> bool {
    m.is_stored && m.trigger.tick().is_some_and(|look| !look.dry_run) && !m.progress.leaves_no_trace
}

/// Tells a person of a failure that will last, or is the fifth in a row.
fn count_failure(m: &mut Machine<'_>, report: Report, lasting: bool) -> Flow<Report> {
    let errors = m.item.budgets.errors;
    m.item.budgets.errors = errors.saturating_add(1);
    if !m.item.blocks.contains_key(&Cause::Failure) {
        m.log(LogKind::Error, &report.note);
    }
    if let Some(&seconds) = BACK_OFF.get(errors as usize).filter(|_| !lasting) {
        let report = report.until(m.now + Duration::from_secs(seconds));
        return Ok(attend(m, report));
    }
    let what = Escalation::failure(
        m.progress.label.unwrap_or(m.trigger.event_type()),
        &report.note,
        errors + 1,
    );
    let told = escalate(m, Cause::Failure, failure_subject(lasting), what);
    m.goto(Phase::Failing(told.until(m.now + ESCALATED_RETRY), report.until(m.now + UNREAD_RETRY)))
}

/// Notes when a driver should look next, and has the item stored. A tick at rest has said so itself.
fn attend(m: &mut Machine<'_>, report: Report) -> Report {
    if let Trigger::Event(event) = m.trigger
        && report.outcome != Outcome::Error
    {
        m.item.last_event =
            Some(LastEvent { kind: event.kind.event_type(), ts: event.ts.text.clone() });
    }
    m.progress.keep = m.progress.keep.max(Keep::Yes);
    match (report.outcome, report.retry_at) {
        _ if m.item.is_torn_down() => wait(m, WaitsFor::Over, &report),
        (Outcome::Noop(Noop::Busy), _) => wait(m, WaitsFor::AgentSlot, &report),
        (Outcome::Noop(Noop::Stopped), _) => {
            let attention = &mut m.item.attention;
            (attention.wait, attention.due) = (WaitsFor::Person, None);
            (attention.checks_unsettled, attention.base_tip) = (false, None);
        }
        (Outcome::Acted, _) => m.item.attention.again(),
        (
            Outcome::Noop(Noop::UsageLimit)
            | Outcome::Error
            | Outcome::PreCheckError
            | Outcome::Stale,
            at,
        ) => {
            let retry_at = at.unwrap_or(m.now + UNREAD_RETRY);
            wait(m, WaitsFor::Time, &report.clone().until(retry_at));
        }
        (Outcome::Escalated, Some(_)) if m.item.blocks.contains_key(&Cause::Failure) => {
            wait(m, WaitsFor::Time, &report)
        }
        (Outcome::Escalated, Some(_)) if m.item.job.is_some() => wait(m, WaitsFor::Person, &report),
        (Outcome::Escalated | Outcome::OverBudget | Outcome::NotClaimable, _)
            if m.item.life.pr_ref().is_none() =>
        {
            wait(m, WaitsFor::Person, &report);
        }
        _ if m.progress.stepped => m.item.attention.again(),
        _ if m.trigger.tick().is_some() && m.item.attention.wait == WaitsFor::Nothing => {
            wait(m, WaitsFor::Person, &report)
        }
        _ => {}
    }
    report
}
