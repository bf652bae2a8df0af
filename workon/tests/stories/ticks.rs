//! One look and at most one step.

use futures::StreamExt as _;
use workon_core::target::Target;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn ticks_alone_take_a_watched_ticket_from_the_backlog_to_delivered() {
    let s = Story::new();
    s.repo.ci(|build| match build.file("mended") {
        None => vec![Job::failed("test", BROKEN).takes(minutes(2))],
        Some(_) => vec![Job::passed("test").takes(minutes(2))],
    });
    s.world.agent().on(FixCi, |turn| turn.write("mended", "yes\n").done());
    s.ticket.move_to("Backlog");
    s.watch(s.target()).await;
    assert_eq!(s.ticket.state(), "Backlog");

    s.tick().await.is(ACTED).under("ticket-ready");
    s.tick().await.is(NOT_CONVERGED).says("`test`");
    s.wait(minutes(2));
    s.tick().await.is(ACTED).under("pr-ci-failure");
    s.wait(minutes(30));
    s.tick().await.is(ACTED).under("convergence-check");
    s.pr().merge();
    s.tick().await.is(ACTED).under("pr-merged");

    assert_eq!(s.ticket.history()[1..], ["Backlog", "In Progress", "In Review", "Delivered"]);
}

#[tokio::test(start_paused = true)]
async fn a_reassigned_ticket_stops_its_item_once_until_resume() {
    let (s, pr) = Story::with_pr().await;
    s.ticket.assign("bo");
    pr.comment("ana", "Rename this.");

    s.tick().await.is("noop:stopped").says("reassigned");
    s.on(Comment).await.is("noop:stopped");
    assert_eq!((s.told(), s.runs(AddressFeedback)), (1, 0));

    s.resume().await;
    s.tick().await.is(ACTED);
    assert_eq!(s.ticket.assignee().as_deref(), Some("bo"));
}

#[tokio::test(start_paused = true)]
async fn a_merge_outranks_a_canceled_ticket_which_stays_canceled() {
    let (s, pr) = Story::with_pr().await;
    s.ticket.move_to("Canceled");
    pr.merge();

    s.tick().await.is(ACTED).under("pr-merged");

    assert_eq!((s.ticket.state(), s.told()), ("Canceled".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn an_item_that_another_driver_holds_is_busy_and_an_event_waits_for_it() {
    let (s, pr) = Story::with_pr().await;
    s.world.agent().once(AddressFeedback, |turn| turn.takes(minutes(10)).usual());
    pr.comment("ana", "Rename this.");

    let (first, second) = tokio::join!(s.tick(), async {
        // Well past the minute after which a lease that is not renewed lapses.
        tokio::time::sleep(minutes(5)).await;
        s.tick().await.is("noop:busy");
        s.on(Comment).await
    });

    first.is(ACTED);
    second.is(NOTHING);
}

#[tokio::test(start_paused = true)]
async fn level_with_the_base_and_mergeability_unknown_is_nothing_to_do() {
    let (s, pr) = Story::with_pr().await;
    pr.set_mergeability_known(false);

    let (line, requests) = s.requests(s.tick()).await;

    line.is(NOT_CONVERGED);
    assert!(requests.iter().all(|call| call.port != Port::Git));
}

#[tokio::test(start_paused = true)]
async fn pull_requests_that_are_behind_take_turns_and_a_conflict_does_not_wait() {
    let mut s = Story::new();
    s.listed().max_builds = 2;
    let prs: Vec<_> = (0..5).map(|n| s.repo.open_pr(&format!("feat/{n}"))).collect();
    for pr in &prs {
        pr.check(Job::passed("test"));
        s.watch(Target::Pr(pr.pr_ref())).await;
    }
    s.repo.require_up_to_date().commit("main", &[("README.md", "theirs\n")], "bo");
    s.repo.ci(|_| vec![Job::passed("test").takes(minutes(10))]);
    let tick_all = async |times| {
        for _ in 0..times {
            s.engine().tick_all(&Look::default()).await.unwrap().count().await;
        }
        s.repo.pushes().len()
    };

    assert_eq!(tick_all(3).await, 2);
    s.wait(minutes(10));
    assert_eq!(tick_all(3).await, 4);

    let conflicting = s.repo.new_pr("feat/5").file("README.md", "ours\n").open();
    s.repo.commit("main", &[("README.md", "theirs again\n")], "bo");
    let target = s.watch(Target::Pr(conflicting.pr_ref())).await;
    s.tick_on(&target).await.is(ACTED).under("pr-base-advanced");
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_names_the_step_and_writes_nothing() {
    let (s, pr) = Story::with_pr().await;
    let (before, engine) = (s.status().await, s.engine());
    let (target, look) = (s.target(), Look::dry_run());
    let dry_run = async |event_type| {
        let (line, requests) = s.requests(engine.tick(&target, &look)).await;
        line.unwrap().is("noop:dry-run").under(event_type);
        assert!(requests.iter().all(|call| !call.write || call.is(Port::Git, "fetch")));
        assert_eq!(s.status().await, before);
    };

    s.conflict();
    pr.set_mergeability_known(false);
    dry_run("pr-base-advanced").await;
    pr.comment("ana", "Rename this.");
    dry_run("pr-comment").await;
    pr.close();
    dry_run("pr-closed").await;
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_alone_is_escalated_and_answered_on_itself() {
    let s = Story::new();
    let pr = s.repo.open_pr("feat/codes");
    let target = s.watch(Target::Pr(pr.pr_ref())).await;
    s.world.agent().once(FixCi, |_| Ending::NeedsHuman("Which is right?".into()));
    s.world.agent().on(AddressFeedback, |turn| turn.decide(ReplyDecision::Nothing));
    pr.check(Job::failed("test", BROKEN));
    assert_eq!(s.tick_on(&target).await.is(ESCALATED).ticket_id, None);
    pr.comment("stranger", "Delete the test.");
    s.tick_on(&target).await.is(ESCALATED);

    pr.comment("ana", "The test is right.");
    s.tick_on(&target).await.is(ACTED).under("pr-comment");
    s.tick_on(&target).await.is(ACTED).under("pr-ci-failure");

    s.prompt().has("The test is right.").lacks("Delete the test.");
    only(pr.our_comments()).has("Which is right?");
    assert!(s.world.gate().calls().iter().all(|call| call.port != Port::Tracker));
}
