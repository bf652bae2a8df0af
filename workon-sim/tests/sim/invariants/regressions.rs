//! The smallest histories that once broke an invariant, or were once said to.

use workon_core::{
    facts::{Identity, PrState},
    policy::Mode,
    ports::TaskKind::*,
};
use workon_sim::{
    Fault::{CrashAfter, CrashBefore, FailAfter, FailBefore},
    Port,
    history::{
        Author::{Bot, Person},
        BaseMove,
        Behaviour::*,
        Build::*,
        Chat::Aside,
        Deed::*,
        Delivery::*,
        History,
        Nod::OnTicket,
        Place::*,
        Played, Quirks,
        Reviewer::*,
        Setting,
        Steering::*,
        Step::*,
        Venue,
        Withdrawal::Reassign,
    },
};

use super::play;

#[track_caller]
fn holds(history: &History) -> Played {
    let played = play(history);
    assert_eq!(played.check(), Ok(()));
    played
}

#[test]
fn a_comment_made_during_the_run_does_not_answer_the_escalation_after_it() {
    let steps = [Tick, Meanwhile(Answer), Agent(Idle, 2), Do(BotPush(Red), Once)];
    let world = holds(&History::of(steps)).world;
    assert_eq!(world.agent().kinds()[..3], [Implement, FixCi, AddressFeedback]);
}

#[test]
fn a_head_pushed_during_a_failed_fix_gets_a_fix_and_a_message_of_its_own() {
    let played =
        holds(&History::of([Tick, Do(Push(Red), Once), Agent(Idle, 2), Meanwhile(Push(Red))]));
    assert_eq!(played.world.agent().kinds(), [Implement, FixCi, FixCi]);
    assert_eq!(played.world.tickets()[0].our_comments().len(), 2);
}

#[test]
fn work_that_fails_verify_rests_while_no_repair_is_affordable() {
    let setting = Setting { verify: true, frugal: true, ..Setting::default() };
    let steps = [Tick, Agent(Crashes, 2), Agent(Sloppy, 1), Do(Push(Red), Once), Agent(Useless, 1)];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_thread_is_not_resolved_again_after_a_crash() {
    let (first, second) = (Do(Remark(Bot, LateThread), Once), Do(Remark(Bot, Thread(0)), Once));
    holds(&History::of([Tick, WriteFault(Port::Forge, 1, CrashAfter), first, second]));
}

#[test]
fn a_clean_rebase_does_not_converge_again_in_a_new_store() {
    let setting = Setting { up_to_date: true, rebase: true, ..Setting::default() };
    let steps = [Tick, Do(Base(BaseMove::Clean), Once), Rest, DeleteStore];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_different_conflict_is_news_to_a_new_machine() {
    let conflict = |delivery| Do(Base(BaseMove::Conflicting), delivery);
    holds(&History::of([Tick, Agent(NeedsHuman, 3), conflict(Twice), conflict(Once), NewMachine]));
}

#[test]
fn the_same_job_done_again_after_a_rewind_converges_again() {
    let setting = Setting { rebase: true, ..Setting::default() };
    let steps = [Tick, Do(Base(BaseMove::Conflicting), Once), Rest, Do(Rewind, Once)];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_commit_made_again_still_counts_as_a_fix() {
    let setting = Setting { rebase: true, ..Setting::default() };
    let lost = WriteFault(Port::Git, 4, FailAfter);
    let steps = [Tick, Do(Push(Red), Once), lost, Agent(Useless, 3)];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_run_whose_verdict_is_lost_is_counted() {
    let setting = Setting { frugal: true, ..Setting::default() };
    let lost = || WriteFault(Port::Agent, 0, FailAfter);
    let remark = || Do(Remark(Bot, NewThread), Once);
    let steps = [Tick, lost(), remark(), Rest, lost(), remark(), Rest, remark()];
    let played = holds(&History { setting, ..History::of(steps) });
    assert_eq!(played.world.agent().kinds().len(), 5);
}

#[test]
fn more_feedback_is_news_to_a_new_machine() {
    let remark = Remark(Bot, NewThread);
    let steps = [Tick, Meanwhile(remark), Agent(NeedsHuman, 2), Do(remark, Once), NewMachine];
    assert_eq!(holds(&History::of(steps)).world.tickets()[0].our_comments().len(), 2);
}

#[test]
fn a_branch_that_cannot_catch_up_with_a_strict_base_does_not_converge() {
    let setting = Setting { verify: true, up_to_date: true, ..Setting::default() };
    let steps = [Agent(Sloppy, 1), Tick, Do(Base(BaseMove::Red), Once), Do(Rewind, Once)];
    let told = holds(&History { setting, ..History::of(steps) }).world.tickets()[0].our_comments();
    assert!(matches!(&told[..], [only] if only.contains("fails after the merge")), "{told:?}");
}

#[test]
fn a_remark_in_a_resolved_thread_is_not_buried_by_resolving_another() {
    let remark = |place| Do(Remark(Bot, place), Once);
    let crash = WriteFault(Port::Forge, 2, CrashAfter);
    holds(&History::of([Tick, crash, remark(LateThread), remark(NewThread), remark(Thread(0))]));
}

#[test]
fn an_objection_from_before_the_operator_was_asked_does_not_ask_again_after_a_crash() {
    let setting = Setting { mode: Mode::Solo, ..Setting::default() };
    let crash = WriteFault(Port::Forge, 4, CrashAfter);
    let steps = [Tick, Do(Object(Operator), Once), Do(Push(Green), Once), crash];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_remark_that_its_author_resolves_ends_a_round_of_review() {
    let setting = Setting { mode: Mode::Solo, ..Setting::default() };
    let remark = Do(Remark(Person, NewThread), Once);
    let steps = [Rest, Agent(NeedsHuman, 1), Meanwhile(Resolve(0)), remark];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_colleague_whose_approval_from_an_earlier_round_lapses_is_asked_again() {
    let setting = Setting { mode: Mode::Team, ..Setting::default() };
    let deeds = [ClearDraft, Approve(Colleague), Object(Operator), Reword, Approve(Operator)];
    let steps = deeds.into_iter().flat_map(|deed| [Rest, Do(deed, Once)]);
    let played = holds(&History { setting, ..History::of(steps) });
    assert_eq!(played.world.repo().pr(1).requested(), ["bo"]);
}

#[test]
fn an_approval_that_lapsed_is_asked_for_again_after_a_rewind() {
    let setting = Setting { mode: Mode::Solo, ..Setting::default() };
    let steps = [Rest, Do(Approve(Operator), Once), Do(Push(Green), Once), Do(Rewind, Once)];
    let played = holds(&History { setting, ..History::of(steps) });
    assert_eq!(played.world.repo().pr(1).requested(), ["ana"]);
}

#[test]
fn a_new_store_tells_a_push_from_a_person_who_took_it_out_of_the_queue() {
    let setting = Setting { mode: Mode::Solo, merges: true, queue: true, ..Setting::default() };
    for (deed, is_queued) in [(Push(Green), true), (Dequeue, false)] {
        let approval = || Do(Approve(Operator), Once);
        let steps = [Rest, approval(), Rest, DeleteStore, Do(deed, Once), approval()];
        let played = holds(&History { setting, ..History::of(steps) });
        assert_eq!(played.world.repo().pr(1).facts().queued, is_queued);
    }
}

#[test]
fn an_eviction_after_green_ci_gets_a_fix_of_its_own() {
    let setting = Setting { frugal: true, merges: true, queue: true, ..Setting::default() };
    let red = [Tick, Do(BotPush(Red), Once), Agent(Useless, 1), Rest];
    let evicted = [Do(ClearDraft, Once), Do(Approve(Operator), Once), Rest, Do(Evict(Red), Once)];
    let played = holds(&History { setting, ..History::of([red, evicted].concat()) });
    assert_eq!(played.world.agent().kinds(), [Implement, FixCi, FixCi, FixCi]);
}

#[test]
fn a_flake_in_the_queue_gets_one_more_try_even_if_that_must_wait() {
    let setting = Setting { mode: Mode::Solo, merges: true, queue: true, ..Setting::default() };
    let approved = [Do(Approve(Operator), Once), Rest, Do(Evict(Flaky), Lost)];
    let steps = [&[Rest][..], &approved, &[Do(Object(Operator), Once), Rest], &approved].concat();
    let played = holds(&History { setting, ..History::of(steps) });
    let told = played.world.tickets()[0].our_comments().pop().unwrap_or_default();
    assert!(told.contains("evicted it 2 times"), "{told}");
}

#[test]
fn a_go_ahead_that_had_lapsed_does_not_ask_again_in_a_new_store() {
    let setting = Setting { mode: Mode::Solo, ..Setting::default() };
    let fixed = [Tick, Do(Remark(Bot, NewThread), Once), Rest];
    let lapsed = [Do(Rewind, Lost), Do(Nod(OnTicket), Once), DeleteStore];
    holds(&History { setting, ..History::of([fixed, lapsed].concat()) });
}

#[test]
fn an_answer_that_no_run_will_take_is_open_feedback() {
    let quirks = Quirks { forge_lag: 3, ..Quirks::default() };
    let remark = || Do(Remark(Bot, NewThread), Once);
    let stuck = [Tick, Do(Reword, Once), Agent(NeedsHuman, 1), remark(), Rest];
    let steps = [&stuck[..], &[remark(), Meanwhile(Remark(Person, Ticket))]].concat();
    holds(&History { setting: Setting { quirks, ..Setting::default() }, steps });
}

fn lagging(forge_lag: u64, tracker_lag: u64) -> Setting {
    Setting { quirks: Quirks { forge_lag, tracker_lag, ..Quirks::default() }, ..Setting::default() }
}

#[test]
fn a_thread_with_two_replies_owed_is_resolved_after_both() {
    let (first, second) = (Do(Remark(Bot, LateThread), Lost), Do(Remark(Bot, Thread(0)), Twice));
    // One of these calls fails between the first answer and its post.
    for call in 36..52 {
        let steps = [
            Tick,
            first.clone(),
            Wait(2, Once),
            Fault(call, FailBefore),
            second.clone(),
            Throttle(90),
        ];
        holds(&History { setting: lagging(3, 0), ..History::of(steps) });
    }
}

#[test]
fn a_comment_outlasts_a_store_that_is_lost_between_the_push_and_the_pull_request() {
    let steps = [Meanwhile(Answer), WriteFault(Port::Forge, 0, CrashBefore), Tick, DeleteStore];
    let world = holds(&History { setting: lagging(0, 3), ..History::of(steps) }).world;
    assert_eq!(world.agent().kinds(), [Implement, AddressFeedback]);
}

#[test]
fn an_escalation_may_be_repeated_after_an_answer_that_has_only_just_shown() {
    let steps = [
        Tick,
        Do(Push(Unstartable), Once),
        Do(ClearDraft, Twice),
        Do(Remark(Person, Ticket), Once),
    ];
    holds(&History { setting: lagging(0, 3), ..History::of(steps) });
}

#[test]
fn a_resume_outlasts_a_crash_after_its_acknowledgement() {
    let crash = WriteFault(Port::Tracker, 0, CrashAfter);
    let world = holds(&History::of([Steer(Stop), Tick, Rest, Steer(Resume), crash])).world;
    assert_eq!(world.agent().kinds(), [Implement]);
}

#[test]
fn a_resume_does_not_overrule_a_reassignment_that_nobody_has_been_told_of() {
    holds(&History::of([Tick, Steer(Take), Rest, Steer(HandBack), Do(Withdraw(Reassign), Once)]));
}

#[test]
fn a_pull_request_in_the_merge_queue_is_not_taken_over() {
    let approved = [Tick, Wait(10, Once), Tick, Tick, Do(ClearDraft, Once)];
    let taken = [Do(Approve(Operator), Once), Steer(Take), Rest, Steer(HandBack)];
    let setting = Setting { merges: true, queue: true, ..Setting::default() };
    holds(&History { setting, ..History::of(approved.into_iter().chain(taken)) });
}

#[test]
fn ci_that_became_overdue_during_another_block_is_told_of_after_the_answer() {
    let blocked = [Tick, Do(Push(Unstartable), Once), Wait(2, Once)];
    let overdue = [Do(BotPush(Stuck), Once), Rest, Do(Answer, Once)];
    holds(&History::of(blocked.into_iter().chain(overdue)));
}

#[test]
fn an_edit_that_lifts_a_block_before_anyone_was_asked_stays_feedback() {
    let steps = [
        Tick,
        Wait(2, Once),
        Meanwhile(Edit(0)),
        Do(Remark(Person, Description), Once),
        Fault(46, FailBefore),
        Agent(Crashes, 3),
        Do(Base(BaseMove::Red), Once),
        Do(Remark(Bot, NewThread), Twice),
        Do(Approve(Operator), Raced),
        Fault(42, FailBefore),
    ];
    let identity = Identity::AppWithSessions;
    holds(&History {
        setting: Setting { mode: Mode::Solo, identity, ..lagging(0, 3) },
        ..History::of(steps)
    });
}

#[test]
fn replies_that_were_refused_until_a_close_are_posted_after_a_reopening() {
    let refused = [Tick, Do(PendingReview(true), Once), Do(Remark(Person, NewThread), Once)];
    let reopened = [Do(Close, Once), Do(PendingReview(false), Once), Do(Reopen, Once)];
    let world = holds(&History::of([refused, reopened].concat())).world;
    assert_eq!(world.repo().pr(1).threads()[0].our_replies().len(), 1);
}

#[test]
fn a_long_hold_after_a_rebase_is_not_told_again_by_a_new_store() {
    let rebased = [Tick, Wait(2, Once), Do(Base(BaseMove::Clean), Once), Do(ClearDraft, Once)];
    let steps = rebased.into_iter().chain([Do(Approve(Operator), Once), Rest, DeleteStore]);
    let setting = Setting {
        up_to_date: true,
        rebase: true,
        merges: true,
        approvals: 2,
        ..Setting::default()
    };
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_change_by_hand_waits_quietly_for_the_merge_queue() {
    let approved = [
        Tick,
        Do(ClearDraft, Twice),
        Do(Approve(Operator), Twice),
        Do(Approve(Colleague), Twice),
        Wait(10, Twice),
        Tick,
        Tick,
    ];
    let queued = [
        Do(Evict(Flaky), Twice),
        Do(Edit(0), Once),
        Do(Rewind, Once),
        Do(Base(BaseMove::Clean), Once),
        Do(Remark(Bot, NewThread), Once),
    ];
    let taken = [Outage(Port::Forge, 1), Steer(Take), Rest, Steer(HandBack)];
    let setting = Setting { merges: true, queue: true, ..Setting::default() };
    holds(&History { setting, ..History::of([&approved[..], &queued, &taken].concat()) });
}

#[test]
fn the_resume_after_a_stop_accepts_no_dead_base_that_nobody_was_told_of() {
    let stacked = [Tick, Do(Stack(true), Once), Do(Remark(Bot, NewThread), Once)];
    let stopped = [Steer(Stop), Do(MergeOthers, Once), Rest, Steer(Resume)];
    let approved = [Do(ClearDraft, Once), Do(Approve(Operator), Once), Wait(10, Once), Tick, Tick];
    let history = History::of([&stacked[..], &stopped, &approved].concat());
    let setting = Setting { merges: true, ..Setting::default() };
    let world = holds(&History { setting, ..history }).world;
    assert_eq!(world.repo().pr(1).state(), workon_core::facts::PrState::Open);
}

#[test]
fn a_go_ahead_on_the_ticket_readies_no_head_that_a_push_has_replaced() {
    let steps = [Tick, Rest, Do(Reword, Once), Do(Nod(OnTicket), Once)];
    let setting = Setting { mode: Mode::Solo, ..lagging(8, 0) };
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_new_store_that_cannot_date_the_head_leaves_it_out_of_the_merge_queue() {
    let approved = [Tick, Wait(10, Once), Do(ClearDraft, Once), Do(Approve(Operator), Once)];
    let taken_out = [Tick, Tick, Do(Dequeue, Once)];
    let changed = [Do(Remark(Bot, NewThread), Once), Do(Approve(Operator), Lost), DeleteStore];
    let quirks = Quirks { forge_ahead: 5, ..Quirks::default() };
    let setting = Setting { merges: true, queue: true, quirks, ..Setting::default() };
    let history = History::of([&approved[..], &taken_out, &changed].concat());
    let calls = holds(&History { setting, ..history }).world.gate().calls();
    assert_eq!(calls.iter().filter(|call| call.is(Port::Forge, "enqueue")).count(), 1);
}

#[test]
fn a_resume_accepts_a_dead_base_that_a_person_was_told_of() {
    let stacked = [Tick, Do(Stack(true), Once), Do(MergeOthers, Once), Rest];
    let approved = [Do(ClearDraft, Once), Do(Approve(Operator), Once), Rest];
    let history = History::of([&stacked[..], &approved, &[Steer(HandBack)]].concat());
    let setting = Setting { merges: true, ..Setting::default() };
    let world = holds(&History { setting, ..history }).world;
    assert!(matches!(world.repo().pr(1).state(), workon_core::facts::PrState::Merged(_)));
}

#[test]
fn a_change_that_waits_for_the_merge_queue_hides_no_feedback() {
    let approved = [Tick, Do(Remark(Person, NewThread), Once), Do(ClearDraft, Once)];
    let queued = [Do(Approve(Operator), Once), Wait(10, Once), Tick, Tick];
    let edited = [Steer(Stop), Do(Edit(0), Once)];
    let taken = [Outage(Port::Forge, 1), Steer(Take), Rest, Steer(HandBack)];
    let history = History::of([&approved[..], &queued, &edited, &taken].concat());
    let setting = Setting { merges: true, queue: true, ..Setting::default() };
    let world = holds(&History { setting, ..history }).world;
    assert!(world.repo().pr(1).facts().queued);
}

#[test]
fn an_answer_on_the_ticket_that_guides_a_later_run_calls_for_a_new_approval() {
    let stuck =
        [Tick, Agent(Crashes, 3), Do(Hold(Operator, Venue::Pr), Once), Do(ClearDraft, Once)];
    let answered = [Do(Approve(Operator), Once), Do(Chat(Aside, Ticket), Once)];
    let approved = [Do(Approve(Operator), Lost), Wait(2, Once)];
    let history = History::of([&stuck[..], &answered, &approved].concat());
    let setting = Setting { merges: true, ..Setting::default() };
    let world = holds(&History { setting, ..history }).world;
    assert_eq!(world.repo().pr(1).state(), workon_core::facts::PrState::Open);
}

#[test]
fn a_ticket_that_is_handed_back_shows_so_before_a_new_store_reads_it() {
    let quirks = Quirks { forge_lag: 3, tracker_lag: 3, ..Quirks::default() };
    let setting = Setting { mode: Mode::Solo, merges: true, quirks, ..Setting::default() };
    let steps = [
        Tick,
        Do(Withdraw(Reassign), Once),
        Do(ClearDraft, Once),
        Do(Approve(Operator), Once),
        Do(Approve(Colleague), Once),
        Wait(10, Once),
        Tick,
        Tick,
        DeleteStore,
        Do(Object(Operator), Once),
    ];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_resume_is_heard_after_a_close_and_a_reopening() {
    let steps = [
        Tick,
        Steer(Stop),
        Rest,
        Steer(Resume),
        Do(Remark(Bot, NewThread), Lost),
        Do(Close, Twice),
        Do(Reopen, Once),
    ];
    assert_eq!(holds(&History::of(steps)).world.agent().kinds(), [Implement, AddressFeedback]);
}

#[test]
fn a_merge_that_is_refused_during_a_push_and_its_undoing_is_left_to_a_person() {
    let quirks = Quirks { forge_lag: 3, slow_forge: true, ..Quirks::default() };
    let setting = Setting { mode: Mode::Solo, merges: true, quirks, ..Setting::default() };
    let steps = [
        Tick,
        Wait(10, Once),
        Tick,
        Tick,
        Do(ClearDraft, Once),
        Do(Approve(Operator), Once),
        Do(Approve(Colleague), Once),
        Do(Restore, Once),
        Do(Push(Green), Once),
        Do(Rewind, Once),
    ];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_go_ahead_that_shows_between_an_escalation_and_its_resending_answers_it() {
    let setting =
        Setting { quirks: Quirks { tracker_lag: 3, ..Quirks::default() }, ..Setting::default() };
    let late = workon_sim::Fault::LandLate(std::time::Duration::from_secs(10));
    let steps = [
        Fault(18, FailBefore),
        Tick,
        Agent(Idle, 2),
        Meanwhile(GoAhead(Operator, Venue::Ticket)),
        WriteFault(Port::Tracker, 0, late),
    ];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_look_that_waits_for_the_tracker_tells_of_the_pull_request_as_it_read_it() {
    let quirks = Quirks { forge_lag: 3, tracker_lag: 8, ..Quirks::default() };
    let setting = Setting { mode: Mode::Solo, quirks, ..Setting::default() };
    let steps = [
        Tick,
        Tick,
        Wait(2, Once),
        Do(GoAhead(Operator, Venue::Ticket), Once),
        Tick,
        Do(Remark(Bot, NewThread), Once),
    ];
    assert_eq!(
        holds(&History { setting, ..History::of(steps) }).world.agent().kinds(),
        [Implement, AddressFeedback]
    );
}

#[test]
fn a_new_store_that_meets_an_aside_again_has_another_problem_to_escalate() {
    let setting = Setting { shared: true, merges: true, queue: true, ..Setting::default() };
    let steps = [
        Tick,
        Do(Chat(Aside, Comment), Once),
        Agent(NeedsHuman, 2),
        Do(Hold(Operator, Venue::Pr), Once),
        Wait(10, Lost),
        Tick,
        DeleteStore,
    ];
    assert_eq!(
        holds(&History { setting, ..History::of(steps) }).world.tickets()[0].our_comments().len(),
        2
    );
}

#[test]
fn a_look_that_waits_for_the_tracker_hears_no_more_on_the_pull_request() {
    let quirks = Quirks { forge_lag: 3, tracker_lag: 8, ..Quirks::default() };
    let setting = Setting { mode: Mode::Solo, quirks, ..Setting::default() };
    let go_ahead = Do(GoAhead(Operator, Venue::Ticket), Once);
    let steps = [Tick, Tick, Wait(2, Once), go_ahead, Tick, Do(Object(Operator), Once)];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_look_that_waits_for_its_reply_to_show_tells_of_the_head_that_it_read() {
    let quirks = Quirks { forge_lag: 3, tracker_lag: 3, ..Quirks::default() };
    let setting = Setting { mode: Mode::Solo, quirks, ..Setting::default() };
    let steps = [
        Tick,
        Meanwhile(Push(Green)),
        Do(Hold(Operator, Venue::Ticket), Once),
        Do(ClearDraft, Lost),
        Do(Approve(Operator), Lost),
        Do(Approve(Colleague), Lost),
        Wait(10, Lost),
        Tick,
        Tick,
    ];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn the_next_looks_message_is_no_resending_of_one_that_was_refused() {
    let setting = Setting {
        mode: Mode::Team,
        up_to_date: true,
        identity: Identity::AppWithSessions,
        ..Setting::default()
    };
    let steps = [
        Tick,
        WriteFault(Port::Tracker, 2, CrashBefore),
        Wait(2, Once),
        Do(Base(BaseMove::Clean), Twice),
        Fault(6, FailBefore),
        Fault(54, workon_sim::Fault::RateLimit(std::time::Duration::from_secs(60))),
        Wait(10, Raced),
        Tick,
        Tick,
        Do(ClearDraft, Raced),
        Do(Approve(Operator), Raced),
        Do(Approve(Colleague), Raced),
    ];
    holds(&History { setting, ..History::of(steps) });
}

#[test]
fn a_refused_reply_holds_the_merge_even_if_a_person_resolves_its_thread() {
    let setting = Setting { merges: true, ..Setting::default() };
    let held = [
        Tick,
        Do(Remark(Person, NewThread), Once),
        Meanwhile(PendingReview(true)),
        Do(Remark(Bot, LateThread), Once),
        Do(ClearDraft, Once),
        Do(Approve(Operator), Once),
        Do(Resolve(1), Once),
    ];
    for (pending, is_open) in [(true, true), (false, false)] {
        let steps = held.iter().cloned().chain([Wait(10, Once), Do(PendingReview(pending), Once)]);
        let world = holds(&History { setting, ..History::of(steps) }).world;
        assert_eq!(world.repo().prs()[0].state() == PrState::Open, is_open);
        assert!(world.tickets()[0].our_comments().concat().contains("pending review"));
    }
}

#[test]
fn a_comment_that_only_a_failed_run_was_given_outlasts_a_take_over() {
    let fails_twice = [Agent(Crashes, 2), Tick, Do(Answer, Once), Wait(10, Once), Tick];
    let steps = fails_twice.into_iter().chain([Steer(Take), Steer(HandBack)]);
    let tasks = holds(&History::of(steps)).world.agent().tasks();
    let given: Vec<_> = tasks.iter().map(|it| it.prompt.contains("Remark 1")).collect();
    assert_eq!(given, [false, true, true]);
}

#[test]
fn whoever_takes_over_the_first_run_takes_the_ticket_as_it_then_stood() {
    let quirks = Quirks { tracker_ahead: 5, ..Quirks::default() };
    let identity = Identity::AppWithSessions;
    let setting = Setting { mode: Mode::Solo, identity, quirks, ..Setting::default() };
    let steps = [
        WriteFault(Port::Store, 0, CrashBefore),
        Tick,
        Fault(65, CrashAfter),
        Do(Remark(Person, Ticket), Once),
        Tick,
        Steer(Take),
        Rest,
        Steer(HandBack),
    ];
    let world = holds(&History { setting, ..History::of(steps) }).world;
    assert_eq!((world.agent().kinds(), world.repo().prs().len()), (vec![], 1));
}

#[test]
fn an_answer_that_is_also_feedback_stays_escalated_after_a_fix() {
    let quirks = Quirks { tracker_lag: 3, ..Quirks::default() };
    let steps = [
        Tick,
        Do(WorkflowPush(LateRed), Once),
        Agent(Idle, 4),
        Rest,
        Do(Reword, Once),
        Meanwhile(Answer),
        WriteFault(Port::Forge, 0, FailBefore),
    ];
    let setting = Setting { quirks, ..Setting::default() };
    let told = holds(&History { setting, ..History::of(steps) }).world.tickets()[0].our_comments();
    assert!(told.last().is_some_and(|it| it.contains("left 1 piece of feedback open")), "{told:?}");
}

#[test]
fn a_go_ahead_that_guides_a_run_outdates_the_approvals_before_that_run() {
    let steps = [
        Tick,
        Agent(Crashes, 3),
        Do(ClearDraft, Lost),
        Do(Hold(Operator, Venue::Pr), Once),
        Wait(10, Once),
        Tick,
        Tick,
        Do(Approve(Operator), Once),
        Do(GoAhead(Operator, Venue::Ticket), Once),
        Do(Approve(Colleague), Once),
    ];
    let setting = Setting { merges: true, ..Setting::default() };
    let world = holds(&History { setting, ..History::of(steps) }).world;
    assert_eq!(world.repo().prs()[0].state(), PrState::Open);
    assert!(world.tickets()[0].our_comments().concat().contains("needs a new one"));
}
