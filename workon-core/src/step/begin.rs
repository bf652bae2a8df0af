//! The start of a look: which item and which pull request its trigger is about.

use crate::{
    decide::Step,
    effect::{ReadPr, ReadRepo},
    event::{Event, EventKind, EventType, PrEvent},
    facts::{PrState, Snapshot},
    handlers::{set_aside, take, teardown, tidy, track},
    id::PrRef,
    item::Claimed,
    log::LogKind,
    look::{Flow, Machine, Once, Phase, Trigger, catch, commands, observe, read, ticket},
    outcome::{Noop, Outcome, Report},
    target::Target,
    text,
};

/// Takes in what operators have done since the last look.
pub(super) fn obey(m: &mut Machine<'_>) {
    // The ticket may have changed while it was stopped, and what is told is read with it.
    m.progress.wants_ticket = m.item.is_woken(&m.control);
    m.progress.was_left_available = m.item.was_left_available();
    if m.item.obey(&m.control) {
        m.log(LogKind::Resume, "resumed, with its budgets restored");
    }
}

pub(super) fn run(m: &mut Machine<'_>) -> Flow<Report> {
    if m.once(Once::Start)
        && let Some(refusal) = m.trigger.refusal(&m.item, Some(&m.control), None, m.policy)
    {
        return Ok(untouched(m, refusal));
    }
    match m.trigger {
        trigger if !m.is_stored && (trigger.is_aside() || trigger.tick().is_some()) => {
            Ok(Outcome::Error.because("it is not tracked"))
        }
        Trigger::Tick(_) | Trigger::Event(_)
            if m.item.is_torn_down()
                && let Some(reason) = m.control.stop_reason() =>
        {
            after_stop_and_teardown(m, Noop::Stopped.because(reason))
        }
        Trigger::Tick(_) => tick(m),
        Trigger::Event(it) => event(m, it),
        Trigger::Track { target, named, choices } => track::run(m, target, *named, choices),
        Trigger::Sentence(sentence, choices) => {
            m.item.repo_names.insert(sentence.repo.clone());
            m.item.sentence.get_or_insert_with(|| sentence.clone());
            track::run(m, &Target::Ticket(sentence.key()), true, choices)
        }
        Trigger::Take => take::run(m),
        Trigger::Stopped => {
            if let Some(reason) = m.control.stopped.clone() {
                m.log(LogKind::Info, format!("stopped: {reason}"));
                m.progress.admitted = true;
            }
            Ok(Noop::NothingActionable.because("the stop is logged"))
        }
        Trigger::Tidy => tidy::run(m),
        Trigger::Forget { force } => tidy::forget(m, *force),
        Trigger::Listen => {
            let report = commands::listen(m)?;
            ticket::acknowledge(m)?;
            Ok(untouched(
                m,
                report.unwrap_or_else(|| Noop::NothingActionable.because("no new command")),
            ))
        }
        Trigger::Import(handover) => Ok(track::import(m, handover)),
        Trigger::SetAside => set_aside::run(m),
    }
}

fn untouched(m: &mut Machine<'_>, report: Report) -> Report {
    m.progress.leaves_no_trace = true;
    report
}

/// A stopped item of this owner's hears commands. Otherwise it gets only its teardown.
fn hear_while_stopped(m: &mut Machine<'_>) -> Flow<Option<Report>> {
    if is_mine(m) && m.control.stopped.is_some() { commands::listen(m) } else { Ok(None) }
}

fn is_mine(m: &Machine<'_>) -> bool {
    m.policy.owner.as_ref() == Some(&m.control.owner)
}

/// A reopening is noted even so, or no comment could ever resume the item.
fn after_stop_and_teardown(m: &mut Machine<'_>, stopped: Report) -> Flow<Report> {
    if is_mine(m)
        && let Ok(snapshot) = catch(read::pr(m), |_| true)?
        && snapshot.pr.state == PrState::Open
    {
        let heard = commands::listen(m)?;
        observe::see(m, &snapshot);
        m.progress.admitted = true;
        return Ok(heard.unwrap_or(stopped));
    }
    Ok(untouched(m, stopped))
}

fn tick(m: &mut Machine<'_>) -> Flow<Report> {
    if let Some(report) = hear_while_stopped(m)? {
        return Ok(report);
    }
    let not_mine = (!is_mine(m))
        .then(|| Noop::NotOwner.because(format!("it is {:?}'s", m.control.owner.as_str())));
    let not_mine = m.control.stop_reason().map(|reason| Noop::Stopped.because(reason)).or(not_mine);
    if m.item.life.pr_ref().is_none() {
        (m.progress.label, m.progress.why) =
            (Some(EventType::TicketReady), "the setup is unfinished".into());
        return match not_mine {
            Some(report) => Ok(untouched(m, report)),
            None => m.goto(Phase::Act(Step::Setup)),
        };
    }
    // This owner's credential says nothing about whether the other's item is well.
    match (catch(read::pr(m), |_| not_mine.is_some())?, not_mine) {
        (Err(error), _) if error.is_outage() => {
            Ok(untouched(m, Outcome::PreCheckError.because(error.message)))
        }
        (read, Some(report))
            if read.as_ref().is_ok_and(|it| it.pr.state == PrState::Open) || read.is_err() =>
        {
            Ok(untouched(m, report))
        }
        _ => m.goto(Phase::Observe),
    }
}

fn event(m: &mut Machine<'_>, event: &Event) -> Flow<Report> {
    if let Some(repo) = m.trigger.repo()
        && m.policy.repo(repo).is_none()
        && !is_renamed(m, event)?
    {
        return Ok(Outcome::ValidationError.because(text::unlisted(repo)));
    }
    if !read::name_ticket(m, &event.ticket)? {
        return Ok(Outcome::Stale.because(format!("that PR belongs to {}", m.item.name())));
    }
    let EventKind::Pr(kind, pr) = &event.kind else { return m.goto(Phase::Act(Step::Setup)) };
    let snapshot = m.ask(ReadPr { pr: pr.clone() })?;
    let actual = match snapshot.pr.state {
        PrState::Open => None,
        PrState::Merged(_) => Some((PrEvent::Merged, "merged")),
        PrState::Closed(_) => Some((PrEvent::Closed, "closed")),
    };
    let is_own = m.item.life.pr_ref().is_some_and(|own| own.number == pr.number);
    if let Some(reason) = m.control.stop_reason().filter(|_| actual.is_none() || !is_own) {
        if let Some(report) = hear_while_stopped(m)? {
            return Ok(report);
        }
        return Ok(Noop::Stopped.because(reason));
    }
    if actual.is_none() && matches!(kind, PrEvent::Merged | PrEvent::Closed) {
        return Ok(Outcome::Stale.because(format!("{} is open", snapshot.pr_ref())));
    }
    if let Some(stale) = take_pr(m, pr, &snapshot)? {
        return Ok(stale);
    }
    if let Some((actual, ended)) = actual.filter(|(actual, _)| actual != kind) {
        m.progress.label = Some(EventKind::Pr(actual, pr.clone()).event_type());
        m.progress.rerouted = Some(format!("{} is {ended}", snapshot.pr_ref()));
    }
    m.goto(Phase::Observe)
}

/// Whether the event's repository is the item's, which the config knows by another name.
fn is_renamed(m: &Machine<'_>, event: &Event) -> Flow<bool> {
    match (&event.kind, m.item.life.pr_ref()) {
        _ if m.trigger.repo().is_some_and(|repo| m.item.repo_names.contains(repo)) => Ok(true),
        (EventKind::Pr(_, named), Some(own)) if named.number == own.number => {
            Ok(m.ask(ReadRepo { slug: own.repo.clone() })?.1.slug == named.repo)
        }
        _ => Ok(false),
    }
}

/// Makes the event's pull request the item's, unless the ticket has moved on from it.
fn take_pr(m: &mut Machine<'_>, named: &PrRef, snapshot: &Snapshot) -> Flow<Option<Report>> {
    let (same_repo, number) =
        (m.item.life.repo().is_none_or(|repo| repo.id == snapshot.repo.id), snapshot.pr.number);
    let replaced = same_repo && m.item.former_prs.iter().any(|(former, _)| *former == number);
    let is_own_work = match m.item.life.pr_ref().cloned() {
        Some(current) if same_repo && current.number == number => {
            observe::see(m, snapshot);
            return Ok(None);
        }
        None if replaced && snapshot.pr.state != PrState::Open => {
            return Ok(Some(Outcome::Stale.because(format!("{named} is being replaced"))));
        }
        None => {
            read::ensure_sole_pr(m, snapshot)?;
            m.item.claimed() != Claimed::No
        }
        Some(current) => {
            if replaced
                || same_repo && number < current.number
                || read::pr(m)?.pr.state == PrState::Open
            {
                return Ok(Some(
                    Outcome::Stale.because(format!("the ticket's PR is {current}, not {named}")),
                ));
            }
            read::ensure_sole_pr(m, snapshot)?;
            observe::see(m, &*read::pr(m)?);
            teardown::run(m)?;
            m.history.marks.extend(m.item.start_over(m.now));
            false
        }
    };
    observe::see(m, snapshot);
    if !is_own_work {
        m.item.skip_setup();
    }
    m.item.job = None;
    m.item.repo_names.insert(named.repo.clone());
    Ok(None)
}
