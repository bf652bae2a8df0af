//! One whole life, with one fault at each of its port calls in turn.

use workon_core::{policy::Mode, ports::TaskKind::*};
use workon_sim::{
    Call, Fault, Port,
    history::{
        Author, BaseMove, Behaviour, Build, Deed, Delivery, History, Nod, Place, Played, Reviewer,
        Setting, Step,
    },
};

use super::{play, setting};

fn once(deed: Deed) -> Step {
    Step::Do(deed, Delivery::Once)
}

/// A whole life, in chapters that each come to rest before the next.
fn whole_life() -> History {
    let build = |build| vec![once(Deed::Push(build)), Step::Wait(2, Delivery::Once)];
    let chapters = [
        vec![],
        vec![
            Step::Do(Deed::Remark(Author::Bot, Place::NewThread), Delivery::Lost),
            once(Deed::Remark(Author::Person, Place::Comment)),
        ],
        build(Build::Flaky),
        build(Build::Red),
        vec![Step::Agent(Behaviour::NeedsHuman, 1), once(Deed::Base(BaseMove::Conflicting))],
        vec![once(Deed::Answer)],
        vec![once(Deed::Merge)],
    ];
    verified(chapters.join(&Step::Rest))
}

/// A life that the operator and then the team review, and that workon merges.
fn reviewed_life() -> History {
    let setting =
        Setting { mode: Mode::Team, merges: true, up_to_date: true, ..Setting::default() };
    let deeds = [
        Deed::Object(Reviewer::Operator),
        Deed::Nod(Nod::Thumb),
        Deed::ClearDraft,
        Deed::Base(BaseMove::Clean),
        Deed::Approve(Reviewer::Colleague),
    ];
    at_leisure(setting, &deeds)
}

/// A life that workon enqueues, and enqueues again after a flake.
fn queued_life() -> History {
    let setting = Setting { mode: Mode::Solo, merges: true, queue: true, ..Setting::default() };
    at_leisure(
        setting,
        &[Deed::Approve(Reviewer::Operator), Deed::Evict(Build::Flaky), Deed::Merge],
    )
}

fn at_leisure(setting: Setting, deeds: &[Deed]) -> History {
    History { setting, steps: deeds.iter().flat_map(|deed| [Step::Rest, once(*deed)]).collect() }
}

fn verified(steps: Vec<Step>) -> History {
    History { setting: Setting { verify: true, ..Setting::default() }, steps }
}

/// What was done outside, as counts and first words, since commit ids and times may differ.
fn outcome(played: &Played) -> (Vec<String>, [usize; 3]) {
    let (repo, comments) = (played.world.repo(), played.world.tickets()[0].our_comments());
    let openings = comments.iter().map(|text| text.chars().take(20).collect());
    (
        openings.collect(),
        [
            repo.pushes().len(),
            repo.reruns().len(),
            repo.prs().iter().map(|pr| pr.our_posts().len()).sum(),
        ],
    )
}

#[test]
fn the_life_has_all_that_it_should() {
    let played = play(&whole_life());
    played.check().unwrap();
    let runs = [Implement, AddressFeedback, FixCi, ResolveConflicts, ResolveConflicts];
    assert_eq!(played.world.agent().kinds(), runs);
    let (comments, counts) = outcome(&played);
    assert_eq!((comments.len(), counts), (7, [4, 1, 3]), "{comments:?}");
    assert_eq!(played.world.tickets()[0].state(), "Delivered");
}

/// How many more runs a fault may cause, if it falls between the two saves around a run.
///
/// A run is counted before it starts, so a crash just then spends an attempt. Its verdict is
/// stored after it ends, so a crash just then costs another run.
fn runs_at_stake(calls: &[Call], index: usize, fault: &Fault) -> Option<usize> {
    let is_run = |call: &Call| call.is(Port::Agent, "run");
    let is_landmark = |call: &&Call| is_run(call) || call.is(Port::Store, "save");
    let (done, undone) = match fault {
        Fault::CrashBefore => calls.split_at(index),
        Fault::CrashAfter => calls.split_at(index + 1),
        // A run whose verdict is lost has failed.
        _ => return (*fault == Fault::FailAfter && is_run(&calls[index])).then_some(1),
    };
    let ended = done.iter().rfind(is_landmark).is_some_and(is_run);
    ended.then_some(1).or(undone.iter().find(is_landmark).is_some_and(is_run).then_some(0))
}

/// Whether a quick run tries this fault on this call. `WORKON_EVERY_CALL=1` tries them all.
fn is_telling(call: &Call, fault: &Fault) -> bool {
    let bookkeeping = call.port == Port::Store && call.method != "save";
    match fault {
        _ if setting("WORKON_EVERY_CALL", 0) > 0 => true,
        // Reads change nothing, so crashing before each write leaves every state that a crash can.
        Fault::CrashBefore => call.write && !bookkeeping,
        Fault::CrashAfter => call.is(Port::Agent, "run"),
        _ => call.write && !bookkeeping,
    }
}

/// Up to a fault the calls are those of the perfect life, so its indexes are all there are.
fn survives_everywhere(life: &History, faults: &[Fault]) {
    let perfect = play(life);
    let (calls, end) = (perfect.world.gate().calls(), perfect.end());
    let expected = (outcome(&perfect), perfect.world.agent().kinds());
    let mut failures = Vec::new();
    for fault in faults {
        for call in calls.iter().filter(|call| is_telling(call, fault)) {
            let mut struck = life.clone();
            struck.steps.insert(0, Step::Fault(call.index, fault.clone()));
            let played = play(&struck);
            assert_eq!(played.world.gate().struck().len(), 1);
            let found = (outcome(&played), played.world.agent().kinds());
            let result =
                played.check().and_then(|()| match runs_at_stake(&calls, call.index, fault) {
                    // The script has moved on, so the next run may go another way.
                    Some(more) => Ok(found.1.len() <= expected.1.len() + more),
                    None => played.end().same_as(&end).map(|()| found == expected),
                });
            match result {
                Ok(true) => {}
                Ok(false) => failures.push(format!("{fault:?} at {call:?}: {found:?}")),
                Err(violation) => failures.push(format!("{fault:?} at {call:?}: {violation}")),
            }
        }
    }
    assert!(failures.is_empty(), "expected {expected:?}\n{}", failures.join("\n"));
}

const CRASHES: [Fault; 2] = [Fault::CrashBefore, Fault::CrashAfter];

#[test]
fn a_crash_at_any_call_changes_nothing() {
    survives_everywhere(&whole_life(), &CRASHES);
}

#[test]
fn a_failure_of_any_call_changes_nothing() {
    survives_everywhere(&whole_life(), &[Fault::FailBefore]);
}

#[test]
fn a_lost_answer_to_any_call_changes_nothing() {
    survives_everywhere(&whole_life(), &[Fault::FailAfter]);
}

#[test]
fn no_fault_changes_a_review_or_a_merge() {
    let faults = [Fault::CrashBefore, Fault::CrashAfter, Fault::FailBefore, Fault::FailAfter];
    for life in [reviewed_life(), queued_life()] {
        assert_eq!(play(&life).world.tickets()[0].state(), "Delivered");
        survives_everywhere(&life, &faults);
    }
}

#[test]
fn no_crash_lets_out_work_that_fails_verify() {
    let life =
        verified(vec![Step::Agent(Behaviour::Sloppy, 1), Step::Agent(Behaviour::Useless, 2)]);
    assert_eq!(play(&life).world.agent().kinds(), [Implement, FixVerify, FixVerify]);
    survives_everywhere(&life, &CRASHES);
}

#[test]
fn no_crash_confuses_a_push_during_the_run_with_the_fix() {
    let remark = [Step::Do(Deed::Remark(Author::Bot, Place::NewThread), Delivery::Lost)];
    let red = [Step::Do(Deed::Push(Build::Red), Delivery::Lost), Step::Wait(2, Delivery::Lost)];
    // The first push merges with the agent's work, and the second conflicts with it.
    for (cause, during) in [(&remark[..], Build::Green), (&red[..], Build::Flaky)] {
        let steps = [&[Step::Rest], cause, &[Step::Meanwhile(Deed::Push(during))]].concat();
        survives_everywhere(&verified(steps), &CRASHES);
    }
}
