//! What people do to the branch while the agent works on it.

use workon_sim::{PrHandle, ThreadHandle};

use crate::harness::*;

/// A pull request with an open thread, to which `act` happens during the next run.
async fn meanwhile(act: fn(&PrHandle)) -> (Story, PrHandle, ThreadHandle) {
    let (s, pr) = Story::with_pr().await;
    let (thread, theirs) = (pr.thread("ana", "Rename this."), pr.clone());
    s.world.agent().once(AddressFeedback, move |turn| {
        act(&theirs);
        turn.usual()
    });
    (s, pr, thread)
}

#[tokio::test(start_paused = true)]
async fn nothing_is_brought_back_and_the_work_is_parked() {
    let acts: [fn(&PrHandle); 5] = [
        |pr| _ = pr.repo().reword(pr.facts().branch.as_str(), "Squashed", "ana"),
        |pr| pr.repo().delete_branch(pr.facts().branch.as_str()),
        |pr| pr.close(),
        |pr| _ = pr.merge(),
        |pr| _ = pr.commit(&[("src/eng-1.txt", "a conflicting line\n")], "ana"),
    ];
    for act in acts {
        let (s, _, thread) = meanwhile(act).await;

        let line = s.on(Comment).await;

        let (parked, _) = only(s.repo.parked());
        line.is("stale").says(&parked);
        assert_eq!(s.status().await.parked, [parked]);
        assert_eq!((s.repo.pushes().len(), thread.our_replies().len(), s.told()), (1, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_forced_push_the_next_run_starts_from_the_new_head() {
    let (s, pr, thread) =
        meanwhile(|pr| _ = pr.repo().reword(pr.facts().branch.as_str(), "Squashed", "ana")).await;
    let old = pr.head();
    s.on(Comment).await.is("stale");
    let rewritten = pr.head();

    s.on(Comment).await.is(ACTED);

    assert_eq!(s.repo.parents(&pr.head()), [rewritten]);
    assert!(!s.repo.is_ancestor(&old, &pr.head()));
    s.prompt().has(&only(s.repo.parked()).0);
    assert_eq!(thread.our_replies().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn work_for_a_pull_request_that_joins_the_queue_waits_until_it_leaves() {
    let (s, pr, thread) = meanwhile(|pr| _ = pr.set_queued(true)).await;
    s.on(Comment).await.is("noop:not-yet");
    s.tick().await.is("noop:not-yet");
    assert!(thread.our_replies().is_empty());

    pr.set_queued(false);
    s.tick().await.is(ACTED);

    assert_eq!((s.runs(AddressFeedback), thread.our_replies().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_gets_a_new_comment_is_not_resolved() {
    let (mut s, _, thread) = meanwhile(|pr| _ = pr.threads()[0].reply("bo", "The test too.")).await;
    s.policy.review.resolve = workon_core::policy::Resolve::All;

    s.on(Comment).await.is(ACTED);
    assert!(!thread.is_resolved());

    s.tick().await.is(ACTED);
    assert!(thread.is_resolved());
}

#[tokio::test(start_paused = true)]
async fn a_comment_that_is_deleted_does_not_fail_the_job() {
    let (s, pr) = Story::with_pr().await;
    let comment = pr.comment("ana", "Rename this.");
    s.world.agent().once(AddressFeedback, move |turn| {
        comment.delete();
        turn.usual()
    });

    s.on(Comment).await.is(ACTED);

    s.on(Comment).await.is(NOTHING);
    assert_eq!(s.told(), 0);
}
