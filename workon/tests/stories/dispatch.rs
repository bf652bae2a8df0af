//! From an event to its item.

use workon_core::{event::EventKind, ports::PortError};
use workon_sim::World;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn an_event_with_nothing_to_do_makes_one_request() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::passed("test"));
    for (kind, result) in [
        (Comment, NOTHING),
        (Push, "noop:already-seen"),
        (CiFailure, "noop:check-already-passed"),
        (BaseAdvanced, "noop:no-conflict"),
    ] {
        let (line, requests) = s.requests(s.on(kind)).await;
        line.is(result);
        assert!(only(requests).is(Port::Forge, "snapshot"));
    }
    let (line, requests) = s.requests(s.ready()).await;
    line.is("noop:already-set-up");
    assert!(only(requests).is(Port::Forge, "snapshot"));
}

#[tokio::test(start_paused = true)]
async fn a_ticket_may_start_with_any_event() {
    let s = Story::new();
    let pr = s.repo.new_pr("ana/codes").by("ana").open();

    s.comment("bo", "Rename this.").await.is(ACTED);

    let state = s.state().await;
    assert_eq!((state.branch_name, state.pr_number), (Some(pr.facts().branch), Some(pr.number())));
    s.ready().await.is("noop:already-set-up");
    assert_eq!((s.ticket.state(), s.runs(Implement)), ("Todo".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn an_event_that_ends_in_an_error_is_not_recorded_as_handled() {
    let (s, _) = Story::with_pr().await;
    s.world.agent().once(AddressFeedback, |_| Ending::Failed("it crashed".into()));

    s.comment("ana", "Rename this.").await.is("error");

    assert_eq!(s.state().await.last_handled_event_type.unwrap().to_string(), "ticket-ready");
}

#[tokio::test(start_paused = true)]
async fn an_event_about_a_replaced_pull_request_is_stale() {
    let (s, old) = Story::with_pr().await;
    let (comment, closed) = (s.pr_event(Comment), s.pr_event(Closed));
    old.close();
    s.wait(minutes(1));
    let new = s.set_up().await;

    s.deliver(&comment).await.is("stale");
    s.deliver(&closed).await.is("stale");

    assert_eq!(s.state().await.pr_number, Some(new.number()));
    s.notice().has("PR #1 closed");
}

#[tokio::test(start_paused = true)]
async fn an_event_that_pairs_the_pull_request_with_another_ticket_is_stale() {
    let (s, pr) = Story::with_pr().await;
    pr.comment("ana", "Rename this.");
    let mut event = s.pr_event(Comment);
    event.ticket = s.world.ticket("Something else").key();

    s.deliver(&event).await.is("stale").says("ENG-1");

    assert_eq!((s.items().await, s.runs(AddressFeedback)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_item_follows_its_ticket_to_another_team() {
    for first in [None, Some(Push)] {
        let (s, pr) = Story::with_pr().await;
        let under_old_key = s.pr_event(Comment);
        s.world.team("OPS", World::STATES);
        s.ticket.move_to_team("OPS");

        match first {
            None => _ = s.ready().await.is("noop:already-set-up"),
            Some(kind) => _ = s.on(kind).await.is("noop:already-seen"),
        }
        pr.comment("ana", "Rename this.");
        s.deliver(&under_old_key).await.is(ACTED);
        pr.merge();
        s.on(Merged).await.is(ACTED);

        assert_eq!(s.state().await.ticket_id.as_str(), "OPS-1");
        assert_eq!((s.items().await, s.runs(Implement), s.told()), (1, 1, 1));
        assert_eq!(s.ticket.state(), "Delivered");
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_follows_its_repository_to_a_new_name() {
    for listed in [false, true] {
        let mut s = Story::new();
        if listed {
            s.listed().verify = vec!["make check".into()];
        }
        let pr = s.set_up().await;
        let under_old_name = s.pr_event(Comment);
        s.repo.rename("acme/store");

        s.comment("ana", "Rename this.").await.is(ACTED);
        s.deliver(&under_old_name).await.is(NOTHING);
        assert_eq!(s.world.shell().commands().len(), if listed { 2 } else { 0 });
        pr.merge();
        s.tick().await.is(ACTED);

        assert_eq!(s.notice(), "PR #1 merged into acme/store.");
        assert_eq!((s.items().await, s.world.worktrees().len()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_repository_is_not_mistaken_for_a_renamed_one() {
    let mut s = Story::new();
    s.listed();
    s.set_up().await;
    let other = s.world.add_repo("acme/api").open_pr("feat/other");

    let (line, requests) =
        s.requests(s.deliver(&s.event(EventKind::Pr(Comment, other.pr_ref())))).await;

    line.is("validation-error").says("acme/api");
    assert!(!only(requests).write);
}

#[tokio::test(start_paused = true)]
async fn nothing_from_a_fork_is_checked_out_run_or_pushed_to() {
    let s = Story::new();
    let pr = s.repo.new_pr("patch-1").by("ana").fork().open();
    pr.comment("bo", "Rename this.");
    pr.check(Job::failed("test", BROKEN));

    for kind in [Comment, CiFailure, BaseAdvanced, ConvergenceCheck] {
        s.on(kind).await.is("noop:read-only");
    }
    s.tick().await.is("noop:read-only");
    pr.close();
    s.tick().await.is(ACTED).under("pr-closed");

    let calls = s.world.gate().calls();
    assert!(!calls.iter().any(|call| call.is(Port::Git, "fetch") || call.port == Port::Agent));
    assert!(pr.our_posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_queued_pull_request_is_never_pushed_to() {
    let (mut s, pr) = Story::with_pr().await;
    s.policy.base.sync = workon_core::policy::SyncWhen::Always;
    s.repo.commit("main", &[("other.txt", "new\n")], "bo");
    pr.set_queued(true);

    s.on(BaseAdvanced).await.is("noop:no-conflict");
    s.comment("ana", "Rename this.").await.is("noop:not-yet");
    s.fail_ci(BROKEN).await.is("noop:not-yet");
    s.tick().await.is("noop:not-yet");
    assert_eq!((s.repo.pushes().len(), s.world.agent().kinds()), (1, vec![Implement]));

    pr.set_queued(false);
    s.tick().await.is(ACTED).under("pr-comment");
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_that_cannot_be_found_leaves_nothing_behind() {
    let s = Story::new();
    s.repo.open_pr("feat/codes");
    s.break_port(Port::Forge, "snapshot", Fault::Error(PortError::not_found("no such PR")));

    s.on(Comment).await.is("pre-check-error");

    assert_eq!((s.items().await, s.told()), (0, 0));
}
