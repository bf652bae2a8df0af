use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    Source, WaitId, WaitOutcome,
    judge::{Judgement, Seen, WaitQuestion},
    record::{Delivery, Wait, WaitState, WaitStep},
};
use crate::{
    facts::{
        CheckCounts,
        Conclusion::{self, *},
        Happening, HappeningKind, Mergeable, PrState, Removal,
        RemovalCause::{self, Evicted, Withdrawn},
        Snapshot,
    },
    fixture::{at, fall_behind, job, persons_commit, sha, snapshot},
    id::Owner,
    policy::CiPolicy,
};

const SINCE: u64 = 100;
const GRACE: u64 = SINCE + 180;
const DEADLINE: u64 = 1000;

fn question(source: Source) -> WaitQuestion {
    WaitQuestion { head: sha(1), source, since: at(SINCE), deadline: at(DEADLINE) }
}

fn set_checks(snapshot: &mut Snapshot, ends: &[Option<Conclusion>]) {
    let names = ["a", "b", "c", "d"].into_iter().zip(1..);
    snapshot.checks.all = names.zip(ends).map(|((name, id), end)| job(name, id, *end)).collect();
}

fn dequeue(snapshot: &mut Snapshot, cause: RemovalCause, second: u64) {
    let kind = HappeningKind::Dequeued(Removal { cause, reason: String::new(), group: None });
    snapshot.timeline.push(Happening { id: "E1".into(), at: at(second), actor: None, kind });
}

fn judge(source: Source, snapshot: &Snapshot, before: Option<&Seen>, second: u64) -> Judgement {
    let snapshot = &Snapshot { read_at: at(second), ..snapshot.clone() };
    question(source).judge(snapshot, before, &CiPolicy::default(), at(second))
}

fn seen(judgement: Judgement) -> Seen {
    let Judgement::NotYet(seen) = judgement else { panic!("{judgement:?}") };
    seen
}

#[track_caller]
fn check(source: Source, second: u64, change: impl FnOnce(&mut Snapshot), expected: &str) {
    let mut snapshot = snapshot();
    change(&mut snapshot);
    let found = match judge(source, &snapshot, None, second) {
        Judgement::Over(verdict) => format!("{}: {verdict}", verdict.outcome),
        Judgement::NotYet(Seen { again: None, .. }) => "waiting".into(),
        Judgement::NotYet(Seen { again: Some(it), .. }) => {
            format!("until {}", (it - at(0)).num_seconds())
        }
    };
    assert_eq!(found, expected);
}

#[test]
fn checks_end_a_wait_by_the_ci_verdict() {
    let table: [(&[_], _, _); _] = [
        (&[Some(Success), Some(Skipped)], SINCE, "success: CI is green"),
        (&[Some(Success), None], SINCE, "waiting"),
        (&[Some(Failure), None], SINCE, "failure: CI failed (`a`)"),
        (&[Some(Cancelled), Some(TimedOut)], SINCE, "failure: CI failed (`a` and `b`)"),
        (&[Some(Cancelled), Some(Success)], SINCE, "cancelled: CI was cancelled (`a`)"),
        (&[Some(Cancelled), None], SINCE, "waiting"),
        (&[Some(Cancelled), None], DEADLINE, "cancelled: CI was cancelled (`a`)"),
        (&[], SINCE, "until 280"),
        (&[], GRACE, "no-ci: CI did not run"),
        (&[Some(Success), None], DEADLINE, "expired: the time ran out (without `b`)"),
        (&[Some(Success)], DEADLINE, "success: CI is green"),
    ];
    for (ends, second, expected) in table {
        check(Source::Checks, second, |it| set_checks(it, ends), expected);
    }
}

#[test]
fn no_checks_prove_nothing_where_some_are_expected() {
    let without_checks = |change: fn(&mut Snapshot), expected| {
        let change = |it: &mut Snapshot| {
            set_checks(it, &[]);
            fall_behind(it);
            change(it);
        };
        check(Source::Checks, GRACE, change, expected);
    };
    without_checks(|it| it.rules.required_checks.push("e2e".into()), "waiting");
    without_checks(|it| it.pr.commits.insert(0, persons_commit(5)), "waiting");
    without_checks(|it| it.pr.mergeable = Mergeable::Conflicting, "waiting");
    without_checks(|it| it.pr.mergeable = Mergeable::Unknown, "until 327");
}

#[test]
fn the_pull_requests_fate_outranks_its_checks() {
    for source in [Source::Checks, Source::MergeQueue] {
        check(source, SINCE, |it| it.pr.state = PrState::Merged(at(0)), "merged: it was merged");
        let closed = "closed: it was closed without merging";
        check(source, SINCE, |it| it.pr.state = PrState::Closed(at(0)), closed);
        check(source, DEADLINE, |it| it.pr.head = sha(2), "superseded: it has a new head");
    }
}

#[test]
fn only_leaving_the_queue_unmerged_is_an_eviction() {
    let (queue, dropped) = (Source::MergeQueue, "evicted: the merge queue dropped it");
    let never = "evicted: it never entered the merge queue";
    check(queue, GRACE, |it| it.pr.queued = true, "waiting");
    check(queue, DEADLINE, |it| it.pr.queued = true, "expired: the time ran out");
    check(queue, SINCE, |_| (), "until 280");
    check(queue, GRACE, |_| (), never);
    check(queue, 120, |it| dequeue(it, Evicted, 110), dropped);
    check(queue, 120, |it| dequeue(it, Withdrawn, 110), dropped);
    check(queue, GRACE, |it| dequeue(it, RemovalCause::Merged, 110), "waiting");
    check(queue, SINCE, |it| dequeue(it, Evicted, 90), "until 280");
    check(queue, GRACE, |it| dequeue(it, Evicted, 90), dropped);
    let of_an_earlier_head = |it: &mut Snapshot| {
        dequeue(it, Evicted, 90);
        it.pr.commits[0].committed_at = at(95);
    };
    check(queue, GRACE, of_an_earlier_head, never);
}

#[test]
fn a_removal_without_a_reason_gets_a_second_read() {
    let (mut queued, gone) = (snapshot(), snapshot());
    queued.pr.queued = true;
    let first = seen(judge(Source::MergeQueue, &queued, None, SINCE));
    let second = seen(judge(Source::MergeQueue, &gone, Some(&first), 110));
    assert_eq!(second.again, Some(at(112)));
    let third = judge(Source::MergeQueue, &gone, Some(&second), 112);
    assert!(matches!(third, Judgement::Over(it) if it.outcome == WaitOutcome::Evicted));
}

fn live_wait() -> Wait {
    let mut running = snapshot();
    set_checks(&mut running, &[None]);
    Wait {
        id: WaitId::of("0123456789abcdef01", at(SINCE)),
        owner: Owner::new("default"),
        repo: running.repo.id.clone(),
        pr: running.pr_ref(),
        question: question(Source::Checks),
        summary: "Tell <!channel> & merge.".into(),
        route: "chat".into(),
        state: WaitState::Waiting(seen(judge(Source::Checks, &running, None, SINCE))),
    }
}

fn failed_wait() -> Wait {
    let (mut wait, mut failed) = (live_wait(), snapshot());
    set_checks(&mut failed, &[Some(Failure)]);
    wait.judged(judge(Source::Checks, &failed, None, 200), at(200));
    wait
}

#[test]
fn the_message() {
    let mut message = failed_wait().message().unwrap();
    // Whether keys keep their order depends on the features that other crates ask of `serde_json`.
    message.sort_all_objects();
    insta::assert_snapshot!(message, @r#"{"failed_checks":["a"],"failed_run_id":1,"head_sha":"1111111111111111111111111111111111111111","outcome":"failure","pr":7,"reason":null,"repo":"acme/shop","source":"checks","summary":"Tell <!channel> & merge.","text":"acme/shop#7 at 1111111: CI failed (`a`)\nTell &lt;!channel&gt; &amp; merge.","type":"external_event","wait_id":"0123456789abcdef-1a2dfeed120"}"#);
}

#[test]
fn only_a_skip_reason_keeps_an_answer_from_resuming() {
    for (answer, reason) in [
        ("", None),
        ("ok", None),
        (r#"{"skip_reason":null}"#, None),
        (r#"{"skip_reason":" "}"#, None),
        ("\u{feff}{\r\n \"skip_reason\": \"gone\"\r\n}\r\n", Some("gone")),
        ("looking...\n{\"skip_reason\":\"two\\nlines\"}\n", Some("two lines")),
    ] {
        let mut wait = failed_wait();
        wait.delivered(Some(answer), at(200));
        let expected = reason.map_or(Delivery::Resumed, |why| Delivery::Skipped(why.into()));
        assert!(
            matches!(wait.state, WaitState::Ended { delivery, .. } if delivery == expected),
            "{answer}"
        );
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Read(Option<Conclusion>),
    Unreadable,
    Answer(Option<&'static str>),
    Cancel,
}

fn take(step: Step, wait: &mut Wait, second: u64) {
    match step {
        Step::Read(end) => {
            let mut snapshot = snapshot();
            set_checks(&mut snapshot, &[end]);
            wait.judged(judge(Source::Checks, &snapshot, None, second), at(second));
        }
        Step::Unreadable => wait.unreadable(at(second)),
        Step::Answer(answer) => wait.delivered(answer, at(second)),
        Step::Cancel => wait.cancel(at(second)),
    }
}

const ENDS: &[Option<Conclusion>] =
    &[None, None, Some(Success), Some(Success), Some(Skipped), Some(Failure), Some(Cancelled)];

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let answers = &[None, None, Some(""), Some(r#"{"skip_reason":"gone"}"#)][..];
    let step = prop_oneof![
        4 => select(ENDS).prop_map(Step::Read),
        4 => select(answers).prop_map(Step::Answer),
        1 => select(&[Step::Unreadable, Step::Cancel][..]),
    ];
    vec(step, 0..20)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_verdict_is_final_and_a_cancelled_wait_has_no_message(steps in steps()) {
        let (mut wait, mut first, mut cancelled) = (live_wait(), None, false);
        for (step, second) in steps.into_iter().zip((SINCE..).step_by(100)) {
            take(step, &mut wait, second);
            cancelled |= matches!(step, Step::Cancel);
            prop_assert!(!cancelled || wait.message().is_none());
            match &wait.state {
                WaitState::Waiting(_) => prop_assert_eq!(&first, &None),
                WaitState::Ended { verdict, .. } => {
                    prop_assert_eq!(&*first.get_or_insert(verdict.clone()), verdict);
                }
            }
            prop_assert_eq!(&serde_json::from_value::<Wait>(serde_json::json!(wait))?, &wait);
        }
    }

    #[test]
    fn its_own_timers_finish_any_wait_though_nothing_ever_answers(steps in steps()) {
        let mut wait = live_wait();
        steps.into_iter().for_each(|step| take(step, &mut wait, SINCE));
        // Two reads, for the grace and the deadline, and ten deliveries.
        for _ in 0..12 {
            let (next, due) = wait.next();
            let step = if next == WaitStep::Read { Step::Read(None) } else { Step::Answer(None) };
            take(step, &mut wait, (due - at(0)).num_seconds().unsigned_abs());
        }
        prop_assert_eq!(wait.next().0, WaitStep::Forget);
    }

    #[test]
    fn no_verdict_hides_behind_a_count_that_is_not_worth_reading(
        checks in vec((select(ENDS), select(ENDS)), 1..=4),
        known in 0..=4_usize,
        ignores_one: bool,
        requires_one: bool,
    ) {
        let ignore = globset::GlobSet::new(ignores_one.then(|| globset::Glob::new("a").unwrap()))?;
        let (policy, question) = (CiPolicy { ignore, ..CiPolicy::default() }, question(Source::Checks));
        let mut before = snapshot();
        before.rules.required_checks.extend(requires_one.then(|| "c".into()));
        let mut after = before.clone();
        let earlier: Vec<_> = checks.iter().take(known).map(|(early, _)| *early).collect();
        set_checks(&mut before, &earlier);
        set_checks(&mut after, &checks.iter().map(|(early, late)| early.or(*late)).collect::<Vec<_>>());

        if let Judgement::NotYet(seen) = question.judge(&before, None, &policy, at(SINCE)) {
            prop_assert!(!question.is_worth_reading(&seen, &CheckCounts::of(&before)));
            let is_over = matches!(question.judge(&after, None, &policy, at(SINCE)), Judgement::Over(_));
            prop_assert!(!is_over || question.is_worth_reading(&seen, &CheckCounts::of(&after)));
        }
    }
}
