//! Stopping, resuming and ownership.

use workon::{
    WatchOptions,
    id::Owner,
    ports::{PortError, Store as _},
    target::Target,
};

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn stop_ends_the_agent_and_resume_carries_on_with_its_work_at_hand() {
    let (s, pr) = Story::with_pr().await;
    s.world.agent().once(AddressFeedback, |turn| turn.write("half.rs", "half\n").stall());
    pr.comment("ana", "Rename this.");
    let started = s.world.now();

    let (line, ()) = tokio::join!(s.on(Comment), async {
        tokio::time::sleep(minutes(1)).await;
        s.engine().stop(&s.target()).await.unwrap();
    });

    line.is("noop:stopped");
    assert!((s.world.now() - started).num_seconds() < 65);
    assert_eq!((s.told(), s.repo.pushes().len()), (0, 1));

    s.resume().await;
    s.tick().await.is(ACTED);
    assert!(s.repo.files(&s.repo.pr(1).head()).contains_key("half.rs"));
    s.prompt().has("as you left them");
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_comes_with_the_verdict_prevents_the_push_and_loses_nothing() {
    let (s, pr) = Story::with_pr().await;
    pr.comment("ana", "Rename this.");
    s.world.gate().once(|call| call.is(Port::Git, "commit"), Fault::Delay(minutes(2)));

    let (line, ()) = tokio::join!(s.on(Comment), async {
        tokio::time::sleep(minutes(1)).await;
        s.engine().operator().stop_all().await.unwrap();
    });
    line.is("noop:stopped");
    assert_eq!(s.repo.pushes().len(), 1);

    s.engine().operator().resume_all().await.unwrap();
    s.tick().await.is(ACTED);
    assert_eq!((s.runs(AddressFeedback), s.repo.pushes().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn only_a_person_lifts_the_kill_switch() {
    let (mut s, _) = Story::with_pr().await;
    s.engine().operator().stop_all().await.unwrap();
    s.resume().await;
    s.tick().await.is("noop:stopped");

    s.ticket = s.world.ticket("Add gift cards");
    let (line, requests) = s.requests(s.ready()).await;
    line.is("noop:stopped");
    assert!(requests.is_empty());
    assert!(s.engine().watch(&s.target(), WatchOptions::default()).await.is_err());

    let by_person = WatchOptions { by_person: true, ..WatchOptions::default() };
    assert!(s.engine().watch(&"ENG-404".parse().unwrap(), by_person.clone()).await.is_err());
    assert!(s.engine().inspect().is_killed().await.unwrap());
    assert!(s.engine().watch(&s.target(), by_person).await.unwrap().lifted_kill_switch);
}

#[tokio::test(start_paused = true)]
async fn another_owners_item_is_an_orphan_once_silent_and_is_adopted_without_its_context() {
    let (mut s, pr) = Story::with_pr().await;
    drop(s.engine().tick_all(&Default::default()).await.unwrap());
    s.policy.owner = Some(Owner::new("bo"));
    pr.comment("ana", "Rename this.");
    s.tick().await.is("noop:not-owner");
    assert!(!s.status().await.orphan);
    s.wait(minutes(20));
    assert!(s.status().await.orphan);

    s.engine().adopt(&s.target()).await.unwrap().is(ACTED);

    assert_eq!(s.world.agent().tasks().pop().unwrap().memory, None);
    assert_eq!(s.status().await.owner.as_str(), "bo");
}

#[tokio::test(start_paused = true)]
async fn a_stopped_item_is_not_adopted() {
    let (mut s, _) = Story::with_pr().await;
    s.engine().stop(&s.target()).await.unwrap();
    s.policy.owner = Some(Owner::new("bo"));

    s.engine().adopt(&s.target()).await.unwrap_err().to_string().has("stopped");

    assert_eq!(s.status().await.owner.as_str(), "default");
}

#[tokio::test(start_paused = true)]
async fn with_no_owner_items_are_only_finalized() {
    let (mut s, pr) = Story::with_pr().await;
    s.policy.owner = None;
    pr.comment("ana", "Rename this.");
    s.tick().await.is("noop:not-owner");

    pr.merge();

    s.tick().await.is(ACTED).under("pr-merged");
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_is_a_name_for_its_tickets_item() {
    let (s, pr) = Story::with_pr().await;

    let target = s.watch(Target::Pr(pr.pr_ref())).await;

    assert_eq!(s.tick_on(&target).await.ticket_id.as_deref(), Some("ENG-1"));
    assert_eq!(s.items().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_driver_whose_lease_lapsed_writes_nothing_more() {
    let (s, pr) = Story::with_pr().await;
    let thread = pr.thread("ana", "Rename this.");
    // Its renewals fail, as they would on a laptop that sleeps.
    let sleeper = s.world.process();
    let id = sleeper.id();
    let renewal =
        move |call: &workon_sim::Call| call.process == id && call.is(Port::Store, "renew");
    s.world.agent().once(AddressFeedback, move |turn| {
        turn.world.gate().always(renewal, Fault::FailBefore);
        turn.takes(minutes(5)).usual()
    });
    let (engine, event) = (Engine::new(sleeper.ports(), s.policy.clone()), s.pr_event(Comment));

    let (late, successor) = tokio::join!(engine.handle(&event), async {
        tokio::time::sleep(minutes(2)).await;
        s.tick().await
    });

    successor.is(ACTED);
    only(late).is("error");
    assert_eq!((s.repo.pushes().len(), thread.our_replies().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn watching_a_pull_request_and_then_its_ticket_gives_one_item() {
    let s = Story::new();
    let pr = s.repo.new_pr("ana/codes").by("ana").open();
    s.ticket.link("PR", &pr.facts().url);
    let by_pr = s.watch(Target::Pr(pr.pr_ref())).await;

    s.watch(s.target()).await;
    s.tick().await;

    assert_eq!(s.engine().status(&by_pr).await.unwrap().id, s.status().await.id);
    assert_eq!((s.items().await, s.repo.prs().len(), s.runs(Implement)), (1, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_owner_who_cannot_see_anothers_pull_request_leaves_it_alone() {
    let (mut s, _) = Story::with_pr().await;
    s.policy.owner = Some(Owner::new("bo"));
    let stored = async || {
        let records = s.world.store().changed(Default::default(), 10).await.unwrap();
        (records, s.engine().log(&s.target()).await.unwrap().len())
    };
    let before = stored().await;

    for (error, result) in [
        (PortError::not_found("no such repository"), "noop:not-owner"),
        (PortError::misconfigured("the token has expired"), "noop:not-owner"),
        (PortError::transient("no answer"), "pre-check-error"),
    ] {
        s.break_port(Port::Forge, "snapshot", Fault::Error(error));
        for _ in 0..5 {
            s.tick().await.is(result);
        }
        s.world.gate().heal();
    }

    assert_eq!((stored().await, s.told()), (before, 0));
}
