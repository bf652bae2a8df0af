//! Noting what an item waits for, and logging when that changes.

use std::time::Duration;

use super::Machine;
use crate::{
    decide::Observation,
    item::{BaseInterest, Cause, WaitsFor},
    log::LogKind,
    outcome::{Noop, Outcome, Report},
    rules::{base, holds},
    text,
};

/// How often to look while waiting for something that no feed tells of.
const RECHECK: Duration = Duration::from_secs(120);
/// Long enough for the forge's whole-second clock to have moved on.
const NEXT_SECOND: Duration = Duration::from_millis(1500);

/// Records what this look saw, against which a feed tells whether another is needed.
pub(crate) fn note_seen(m: &mut Machine<'_>, Observation { snapshot, ci, .. }: &Observation) {
    let attention = &mut m.item.attention;
    attention.outline = Some(snapshot.outline.clone());
    attention.base_tip = snapshot.pr.against_base.as_ref().map(|it| it.base_tip.clone());
    attention.checks_unsettled = !ci.is_settled();
}

/// Comes to rest, saying what should bring a driver back.
pub(crate) fn rest(
    m: &mut Machine<'_>,
    on: WaitsFor,
    report: &Report,
    Observation { snapshot, now, .. }: &Observation,
) {
    let waits_for_base = m.item.life.pr().is_some_and(|pr| !pr.red_on_base.is_empty());
    let read_only = report.outcome == Outcome::Noop(Noop::ReadOnly);
    wait(m, on, report);
    let held = m.item.review().and_then(|it| holds::look_again(it, *now));
    let owed = [held, m.item.outbox.retry_at].into_iter().flatten().min().filter(|_| !read_only);
    let attention = &mut m.item.attention;
    attention.checks_unsettled = !read_only && (attention.checks_unsettled || on == WaitsFor::Ci);
    attention.base_interest = if waits_for_base || m.item.blocks.contains_key(&Cause::Conflict) {
        BaseInterest::Any
    } else if !read_only && base::behind_matters(snapshot, &m.policy.base) {
        BaseInterest::Behind
    } else {
        BaseInterest::Conflicts
    };
    let (recheck, same_second) = (
        waits_for_base.then(|| *now + RECHECK),
        snapshot.outline.fresh.then(|| *now + NEXT_SECOND),
    );
    attention.due = [attention.due, recheck, same_second, owed].into_iter().flatten().min();
}

/// Notes what the item waits for, and logs it if that is news.
pub(crate) fn wait(m: &mut Machine<'_>, wait: WaitsFor, report: &Report) {
    let note = m.line(&report.note);
    // A block and an error have their own entries.
    if matches!(report.outcome, Outcome::Noop(_)) {
        begin(m, wait, &note);
    }
    let attention = &mut m.item.attention;
    (attention.wait, attention.note, attention.due) = (wait, note, report.retry_at);
}

/// Logs that a wait begins, and that the one before it is over, unless they are the same.
pub(crate) fn begin(m: &mut Machine<'_>, wait: WaitsFor, note: &str) {
    let awaiting = m.item.review().map(|review| review.awaiting.clone()).unwrap_or_default();
    let what = match wait {
        WaitsFor::Nothing | WaitsFor::Over => return end(m),
        WaitsFor::Ci => "CI".into(),
        WaitsFor::Quiet => "the quiet period".into(),
        WaitsFor::Person if awaiting.is_empty() => "a person".into(),
        WaitsFor::Person => format!("{} in {}", text::and(awaiting), m.item.stage()),
        WaitsFor::AgentSlot => "an agent".into(),
        WaitsFor::BuildTurn => "a turn to build".into(),
        WaitsFor::Time => "the next try".into(),
    };
    if m.item.attention.logged.as_ref() != Some(&what) {
        end(m);
        m.log_again(LogKind::Wait, note);
        m.item.attention.logged = Some(what);
    }
}

/// Logs that the wait which the log last told of is over.
pub(crate) fn end(m: &mut Machine<'_>) {
    if let Some(what) = m.item.attention.logged.take() {
        m.log_again(LogKind::Resume, format!("the wait for {what} is over"));
    }
}
