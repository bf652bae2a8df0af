//! Stopping, shutting down, and other owners.

use workon::{item::Stage, ports::Store as _};

use super::*;

/// A daemon whose agent has begun on a ticket, and would never end.
async fn stalled() -> (Site, TicketHandle, Daemon) {
    let s = Site::new();
    s.world.agent().once(Implement, |turn| turn.write("src/half.rs", "half\n").stall());
    let (ticket, daemon) = (s.ticket(), s.serve().await);
    assert_eq!(s.agents().await, 1);
    (s, ticket, daemon)
}

#[tokio::test(start_paused = true)]
async fn canceling_or_reassigning_ends_the_agent_and_says_so_once() {
    let deeds: [fn(&TicketHandle) -> TicketHandle; 2] =
        [|it| it.move_to("Canceled"), |it| it.assign("ana")];
    for deed in deeds {
        let (s, ticket, _daemon) = stalled().await;
        let told = deed(&ticket).our_comments().len();
        sleep(SOON).await;
        assert_eq!((s.agents().await, s.status(named(&ticket)).await.stopped), (0, true));

        sleep(minutes(5)).await;
        assert_eq!((ticket.our_comments().len(), s.runs()), (told + 1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn another_change_to_the_ticket_lets_the_agent_work() {
    let (s, ticket, _daemon) = stalled().await;
    ticket.comment("ana", "Thanks!").prioritize(1);
    sleep(minutes(5)).await;
    assert_eq!((s.agents().await, s.runs()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn under_the_kill_switch_nothing_is_asked_and_nothing_is_lost() {
    let (s, ticket, daemon) = stalled().await;
    let pr = s.pr().await;
    sleep(SOON).await;
    s.engine().operator().stop_all().await.unwrap();
    sleep(2 * SECOND).await;
    assert_eq!(s.agents().await, 0);

    let (answers, late) = (ask(&pr), s.ticket());
    daemon.webhooks(&s).await;
    assert_eq!(s.calls(minutes(25)).await, []);

    s.engine().operator().resume_all().await.unwrap();
    sleep(SOON).await;
    assert_eq!(
        (answers(), ticket.state(), late.state()),
        (1, "In Review".into(), "In Review".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_the_agent_frees_every_claim_and_keeps_the_work() {
    let (s, ticket, daemon) = stalled().await;
    let (driver, asked) = (daemon.driver.clone(), s.world.now());
    daemon.shut_down().await;
    assert_eq!((s.world.now(), driver.stats().ready), (asked, false));
    assert_eq!(s.world.store().held("").await, Ok(0));
    assert_eq!(s.world.worktrees()[0].read("src/half.rs").as_deref(), Some("half\n"));

    s.serve().await;
    assert_eq!((ticket.state(), s.repo.prs().len()), ("In Review".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn another_owners_item_is_only_finalized_until_it_is_adopted() {
    let s = Site::new();
    let prs = s.of("ana").prs(2).await;
    s.serve().await;
    let answers = ask(&prs[0]);
    prs[1].merge();
    sleep(minutes(1)).await;
    assert_eq!(s.status(target(&prs[1])).await.stage, Stage::Done);
    assert_eq!((answers(), s.status(target(&prs[0])).await.orphan), (0, true));
    sleep(minutes(20)).await;
    assert_eq!(s.requests(minutes(45)).await.looks(), 0);

    s.engine().adopt(&target(&prs[0])).await.unwrap();
    let more = ask(&prs[0]);
    sleep(SOON).await;
    assert_eq!((answers(), more()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_teardown_that_another_owner_left_half_done_is_finished() {
    let s = Site::new();
    let ticket = s.ticket();
    let theirs = s.of("ana").serve().await;
    s.world.gate().once(|call| call.port == Port::Git && call.write, Fault::CrashBefore);
    s.repo.pr(1).merge();
    theirs.process.death().await;
    assert_eq!(s.status(named(&ticket)).await.stage, Stage::Merged);

    s.serve().await;
    assert_eq!(s.status(named(&ticket)).await.stage, Stage::Done);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_with_no_owner_takes_no_ticket() {
    let mut s = Site::new();
    s.policy.owner = None;
    s.ticket();
    let daemon = s.serve().await;
    assert_eq!((s.calls(minutes(1)).await, daemon.driver.stats().ready), (vec![], true));
}
