//! `pr-push` and `convergence-check`.

use workon_core::facts::ReviewState;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn the_announcement_says_who_has_reviewed() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::passed("test"));
    pr.approve("ana");
    pr.review("stranger", ReviewState::Approved, "");
    pr.comment(CODEX, "Codex Review: Didn't find any major issues. Nice work.");
    s.wait(minutes(30));

    s.on(ConvergenceCheck).await.is(ACTED);
    s.on(ConvergenceCheck).await.is("noop:already-converged");

    s.notice().has(&pr.facts().url).has("ana (approved)").has("codex").lacks("stranger");
    assert!(s.state().await.convergence_comment_posted);
}

#[tokio::test(start_paused = true)]
async fn answered_feedback_restarts_the_quiet_period_and_chatter_does_not() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::passed("test"));
    s.world.agent().on(AddressFeedback, |turn| turn.decide(ReplyDecision::Answered));
    s.wait(minutes(29));
    s.comment("ana", "Why a float?").await.is(ACTED);
    let quiet_at = s.world.now() + minutes(30);

    s.wait(minutes(29));
    pr.thread("stranger", "Nice.");
    assert_eq!(s.tick().await.is(NOT_CONVERGED).report.retry_at, Some(quiet_at));

    s.wait(minutes(1));
    s.tick().await.is(ACTED);
}

#[tokio::test(start_paused = true)]
async fn a_new_store_does_not_announce_the_same_head_again() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::passed("test"));
    for _ in 0..2 {
        s.on(ConvergenceCheck).await.is(NOT_CONVERGED);
        s.wait(minutes(30));
        s.on(ConvergenceCheck).await.is(ACTED);
        s.world.forget();
    }
    assert_eq!(s.told(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_check_picks_up_what_a_lost_event_left_undone() {
    let (s, pr) = Story::with_pr().await;
    let thread = pr.thread("ana", "Rename this.");

    s.on(ConvergenceCheck).await.is(ACTED).under("convergence-check");

    assert_eq!((thread.our_replies().len(), s.told()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_push_event_records_the_live_head_once() {
    let (s, pr) = Story::with_pr().await;
    pr.commit(&[("a.txt", "a\n")], "ana");
    let head = pr.commit(&[("b.txt", "b\n")], "ana");

    s.on(Push).await.is(ACTED).says(head.short());
    s.on(Push).await.is("noop:already-seen");
}
