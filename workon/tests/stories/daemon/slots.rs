//! Sharing the agents.

use workon::ports::Store as _;

use super::*;

fn slow_agent(s: &Site, time: Duration) {
    for kind in [Implement, AddressFeedback] {
        s.world.agent().on(kind, move |turn| turn.takes(time).usual());
    }
}

#[tokio::test(start_paused = true)]
async fn every_slot_is_used_and_waiting_for_one_costs_nothing() {
    let s = Site::new();
    let prs = s.prs(30).await;
    slow_agent(&s, minutes(5));
    s.serve().await;
    let answers: Vec<_> = prs.iter().map(ask).collect();
    sleep(minutes(1)).await;
    assert_eq!((s.runs(), s.requests(minutes(3)).await.looks()), (3, 0));

    for round in 2..=10 {
        let requests = s.requests(minutes(5)).await;
        assert_eq!(s.runs(), 3 * round);
        assert!(requests.looks() <= 3 * 6, "{requests:?}");
    }
    sleep(minutes(2)).await;
    assert!(answers.iter().all(|answers| answers() == 1));
}

#[tokio::test(start_paused = true)]
async fn long_runs_in_every_slot_delay_nothing_that_needs_no_agent() {
    let s = Site::new();
    let prs = s.prs(4).await;
    slow_agent(&s, minutes(30));
    let daemon = s.serve().await;
    prs[..3].iter().for_each(|pr| drop(ask(pr)));
    sleep(SOON).await;

    prs[3].merge();
    sleep(SOON).await;
    assert_eq!(s.status(target(&prs[3])).await.stage.to_string(), "done");
    assert_eq!(daemon.driver.stats().items["working"], 3);
}

#[tokio::test(start_paused = true)]
async fn a_review_goes_before_a_new_ticket() {
    let mut s = Site::new();
    s.policy.max_parallel = 1;
    let pr = s.pr().await;
    slow_agent(&s, minutes(5));
    let _tickets = [s.ticket(), s.ticket()];
    s.serve().await;
    drop(ask(&pr));
    sleep(minutes(15)).await;
    assert_eq!(s.world.agent().kinds(), [Implement, AddressFeedback, Implement]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_another_process_holds_neither_spins_nor_blocks_the_line() {
    let mut s = Site::new();
    s.policy.max_parallel = 1;
    let prs = s.prs(2).await;
    let daemon = s.serve().await;
    let store = s.world.store();
    let slot = store.claim("agent/0", minutes(60)).await.unwrap().unwrap();
    let first = ask(&prs[0]);
    sleep(SOON).await;
    let second = ask(&prs[1]);
    sleep(SOON).await;

    let name = format!("item/{}", s.status(target(&prs[0])).await.id);
    store.claim(&name, minutes(1)).await.unwrap().unwrap();
    store.release(&slot).await.unwrap();
    sleep(SOON).await;
    assert_eq!((first(), second()), (0, 1));
    sleep(minutes(1)).await;
    assert_eq!(first(), 1);
    assert!(daemon.driver.stats().looks["noop:busy"] < 20);
}
