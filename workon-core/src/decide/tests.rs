use crate::{
    decide::{Focus, Learned, Observation, Step, decide},
    facts::{Conclusion, Mergeable, PrState, Snapshot},
    fixture::*,
    id::Digest,
    item::{Alias, Block, Cause, Item, SetupStep, WaitsFor},
    outcome::{Noop, Outcome},
    policy::Policy,
    rules::{ci::CiVerdict, feedback::Open},
};

/// A healthy pull request that was first seen an hour ago.
struct Case {
    item: Item,
    snapshot: Snapshot,
    feedback: Vec<Open>,
    ci: CiVerdict,
    learned: Learned,
    focus: Focus,
    age: u64,
}

impl Case {
    fn comment(&mut self) -> &mut Self {
        let (asked, body, thread) = (asked("issue:1", false), "Rename this.".into(), Vec::new());
        self.feedback.push(Open {
            asked,
            created: at(0),
            body,
            path: None,
            line: None,
            spot: Default::default(),
            thread,
        });
        self
    }

    fn behind(&mut self, mergeable: Mergeable) -> &mut Self {
        fall_behind(&mut self.snapshot);
        self.snapshot.pr.mergeable = mergeable;
        self
    }

    fn conflict(&mut self) -> &mut Self {
        self.behind(Mergeable::Conflicting)
    }

    fn lag(&mut self) -> &mut Self {
        self.snapshot.rules.up_to_date = true;
        self.behind(Mergeable::Clean)
    }

    fn red(&mut self, running: &[&str]) -> &mut Self {
        let failed = vec![job("test", 1, Some(Conclusion::Failure))];
        self.ci = CiVerdict::Red { failed, running: strings(running) };
        self
    }

    fn pending(&mut self) -> &mut Self {
        self.ci =
            CiVerdict::Pending { running: strings(&["e2e"]), missing: Vec::new(), until: None };
        self.item.edit_pr(|pr| pr.head.pending_since = Some(at(0)));
        self
    }

    /// Blocks it, as judged under this fingerprint. The present one is `now`.
    fn block(&mut self, cause: Cause, judged: &str) -> &mut Self {
        let (subject, fingerprint) = (Digest::of([""]), Some(Digest::of([judged])));
        let summary = "it is stuck".into();
        let block = Block {
            question: None,
            since: None,
            summary,
            head: None,
            subject,
            fingerprint,
            mark: None,
        };
        self.item.blocks.insert(cause, block);
        self
    }
}

#[track_caller]
fn check(expected: Step, change: impl FnOnce(&mut Case)) {
    let (snapshot, key) = (snapshot(), ticket("Todo").key);
    let mut item = Item::new(&Alias::TicketKey(key.clone()));
    item.name_ticket(&key);
    item.see_pr(&snapshot, String::new(), at(0));
    item.skip_setup();
    let (feedback, learned) = (Vec::new(), Learned::default());
    let mut case = Case {
        item,
        snapshot,
        feedback,
        ci: CiVerdict::Green,
        learned,
        focus: Focus::Everything,
        age: 3600,
    };
    change(&mut case);

    let Case { item, snapshot, feedback, ci, learned, focus, age } = case;
    let seen = Observation {
        feedback,
        fingerprint: Digest::of(["now"]),
        ..Observation::of(snapshot.into(), ci, at(age))
    };
    let decision =
        decide(&item, item.life.pr().unwrap(), &seen, &learned, focus, &Policy::default());
    assert_eq!(decision.step, expected, "{}", decision.why);
}

fn waits(on: WaitsFor) -> Step {
    Step::Wait(on, Outcome::Noop(Noop::NotConverged))
}

#[test]
fn the_steps_come_in_order() {
    check(Step::Teardown, |c| c.comment().snapshot.pr.state = PrState::Merged(at(1)));
    check(Step::Teardown, |c| c.comment().snapshot.pr.state = PrState::Closed(at(1)));
    check(Step::Setup, |c| c.comment().item.edit_pr(|pr| pr.setup = [SetupStep::Label].into()));
    check(Step::Feedback, |c| _ = c.comment().conflict().red(&[]));
    check(Step::Sync, |c| _ = c.conflict().red(&[]));
    check(Step::Ci, |c| _ = c.red(&[]));
    check(Step::Announce, |_| ());
}

#[test]
fn being_behind() {
    check(Step::Announce, |c| _ = c.behind(Mergeable::Clean));
    check(Step::AskGit, |c| _ = c.behind(Mergeable::Unknown));
    check(Step::Announce, |c| c.snapshot.pr.mergeable = Mergeable::Unknown);
    check(Step::AskTurn, |c| _ = c.lag());
    check(Step::Sync, |c| c.lag().learned.build_turn = Some(true));
    check(waits(WaitsFor::BuildTurn), |c| c.lag().learned.build_turn = Some(false));
    check(waits(WaitsFor::Ci), |c| _ = c.lag().pending());
    check(Step::Sync, |c| _ = c.conflict().pending());
}

#[test]
fn waiting() {
    check(waits(WaitsFor::Ci), |c| _ = c.red(&["e2e"]));
    check(waits(WaitsFor::Ci), |c| c.pending().age = 7199);
    check(Step::CiOverdue, |c| c.pending().age = 7200);
    check(Step::Ci, |c| c.pending().red(&["e2e"]).age = 7200);
    check(waits(WaitsFor::Quiet), |c| c.age = 1799);
    check(Step::Announce, |c| c.age = 1800);
    check(Step::Announce, |c| c.ci = CiVerdict::NoCi);
    check(Step::Wait(WaitsFor::Ci, Outcome::Noop(Noop::NotYet)), |c| c.snapshot.pr.queued = true);
    check(Step::Feedback, |c| c.comment().snapshot.pr.queued = true);
}

#[test]
fn a_block_holds_its_own_cause_while_its_fingerprint_stands() {
    let blocked = Step::Wait(WaitsFor::Person, Outcome::Escalated);
    check(blocked.clone(), |c| _ = c.red(&[]).block(Cause::Ci, "now"));
    check(Step::Ci, |c| _ = c.red(&[]).block(Cause::Ci, "before"));
    check(Step::Feedback, |c| _ = c.comment().red(&[]).block(Cause::Ci, "now"));
    check(Step::Ci, |c| _ = c.comment().red(&[]).block(Cause::Reviews, "now"));
    check(blocked, |c| _ = c.conflict().block(Cause::Conflict, "now"));
}

#[test]
fn an_event_only_narrows_the_steps() {
    let idle = |why| Step::Wait(WaitsFor::Nothing, Outcome::Noop(why));
    for (focus, step, otherwise) in [
        (Focus::Feedback, Step::Feedback, idle(Noop::NothingActionable)),
        (Focus::Base, Step::Sync, idle(Noop::NoConflict)),
        (Focus::Ci, Step::Ci, idle(Noop::CheckAlreadyPassed)),
        (Focus::Head, Step::NoteHead, Step::NoteHead),
    ] {
        check(step, |c| c.comment().conflict().red(&["e2e"]).focus = focus);
        check(otherwise, |c| c.focus = focus);
        check(Step::Teardown, |c| (c.focus, c.snapshot.pr.state) = (focus, PrState::Merged(at(1))));
    }
    check(Step::AskGit, |c| c.lag().focus = Focus::Base);
    check(Step::AskTurn, |c| (c.lag().focus, c.learned.asked_git) = (Focus::Base, true));
}
