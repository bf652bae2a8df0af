//! Running for a long time: another config, a dead credential, the disk, and the report.

use workon::{
    Routes, Trouble,
    item::Cause,
    ports::{PortError, RECENT_ITEMS},
    report::Marked,
};

use super::*;
use crate::inbox::Inbox;

const DAY: Duration = Duration::from_hours(24);

impl Site {
    async fn serve_telling(&self, inbox: &Inbox) -> Daemon {
        let process = self.world.process();
        let engine = Engine::new(process.ports(), self.policy.clone()).with_routes(inbox.routes());
        let driver = Driver::new(engine, feeds(&process), POLL);
        Daemon::start(process, driver).await
    }

    async fn troubles(&self) -> Vec<Trouble> {
        self.engine().inspect().troubles().await.expect("the store works")
    }

    /// A ticket whose agent wrote a file, and then asked a question.
    async fn half_done(&self) -> TicketHandle {
        self.world.agent().once(Implement, |turn| {
            turn.write("half.txt", "half\n");
            Ending::NeedsHuman("Which codes?".into())
        });
        let ticket = self.ticket();
        sleep(SOON).await;
        ticket
    }
}

impl Daemon {
    fn reconfigure(&self, policy: &Policy) {
        self.driver.engine().operator().reconfigure(
            self.process.ports(),
            policy.clone(),
            Routes::default(),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_config_applies_at_once_and_ends_no_run() {
    let mut s = Site::new();
    s.world.agent().once(Implement, |turn| turn.takes(minutes(10)).usual());
    s.policy.repos[0].max_open_prs = 1;
    let (first, second, daemon) = (s.ticket(), s.ticket(), s.serve().await);
    assert_eq!([first.state(), second.state()], ["In Progress", "Todo"]);

    (s.policy.repos[0].max_open_prs, s.policy.limits.usd_per_ticket) = (2, Some(0.05));
    daemon.reconfigure(&s.policy);
    sleep(SOON).await;
    assert_eq!([first.state(), second.state()], ["In Progress", "In Review"]);
    sleep(minutes(10)).await;
    assert_eq!((first.state(), s.runs()), ("In Review".into(), 2));

    s.repo.pr(2).thread("ana", "This can overflow.");
    sleep(SOON).await;
    assert_eq!((s.status(named(&first)).await.blocked, s.runs()), (Some(Cause::Spending), 2));
}

#[tokio::test(start_paused = true)]
async fn a_refused_credential_is_told_once_through_a_restart_and_a_passing_refusal_never() {
    let (s, inbox) = (Site::new(), Inbox::default());
    let (pr, daemon) = (s.pr().await, s.serve_telling(&inbox).await);
    let told = || inbox.all("kind").iter().filter(|kind| *kind == "credential").count();
    let refusal =
        Fault::Error(PortError::misconfigured("HTTP 401").with_credential_refused_by("GitHub"));
    let is_forge = |call: &Call| matches!(call.port, Port::Forge | Port::ForgeFeed);
    s.world.gate().once(is_forge, refusal.clone());
    sleep(minutes(1)).await;
    assert_eq!((told(), s.troubles().await), (0, vec![]));

    s.world.gate().always(is_forge, refusal);
    sleep(minutes(1)).await;
    assert_eq!(daemon.driver.stats().refused_by, ["GitHub"]);
    only(s.troubles().await).to_string().has("GitHub refuses").has("HTTP 401");
    daemon.shut_down().await;
    assert_eq!(s.troubles().await, [], "only a daemon that runs can be refused");
    let daemon = s.serve_telling(&inbox).await;
    assert_eq!((told(), s.troubles().await.len()), (1, 1));

    s.world.gate().heal();
    let answers = ask(&pr);
    sleep(minutes(1)).await;
    assert_eq!(
        (answers(), s.troubles().await, daemon.driver.stats().refused_by),
        (1, vec![], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_told_once() {
    let (s, inbox) = (Site::new(), Inbox::default());
    s.world
        .agent()
        .on(Implement, |_| Ending::Unavailable { reason: "no credit".into(), retry_at: None });
    let _tickets = [s.ticket(), s.ticket()];
    s.serve_telling(&inbox).await;
    only(s.troubles().await).to_string().has("paused").has("no credit");
    sleep(minutes(30)).await;
    assert_eq!(inbox.all("kind"), ["paused"]);
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_item_costs_nothing_and_takes_no_room_until_it_is_watched() {
    let mut s = Site::new();
    s.policy.repos[0].max_open_prs = 1;
    let (first, second, _daemon) = (s.ticket(), s.ticket(), s.serve().await);
    s.engine().operator().forget(&named(&first), false).await.unwrap();
    let answers = ask(&s.repo.pr(1));
    sleep(minutes(2)).await;
    assert_eq!((answers(), second.state()), (0, "In Review".into()));
    assert_eq!(only(s.engine().statuses().await.unwrap()).name, "ENG-2");
    assert!(s.engine().status(&named(&first)).await.is_err());
    first.move_to("Todo");
    assert_eq!(s.requests(minutes(5)).await.looks(), 0);
    assert_eq!(s.engine().inspect().skipped().await, Ok(vec![]));

    s.engine().watch(&named(&first), WatchOptions::default()).await.unwrap();
    sleep(minutes(1)).await;
    assert_eq!((answers(), s.repo.prs().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn unpushed_work_is_forgotten_only_by_force_and_even_then_is_kept() {
    for is_running in [false, true] {
        let s = Site::new();
        s.serve().await;
        if is_running {
            s.world.agent().once(Implement, |turn| turn.write("half.txt", "half\n").stall());
        }
        let target = named(&s.half_done().await);
        s.engine().operator().forget(&target, false).await.unwrap_err().to_string().has("--force");
        assert!(!s.status(target.clone()).await.stopped);

        s.engine().operator().forget(&target, true).await.unwrap();
        let status = Status::from(only(s.world.store().records()));
        assert_eq!((status.worktree, status.parked.len(), s.agents().await), (None, 1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_worktree_goes_after_an_idle_week_or_when_asked_and_the_item_goes_on() {
    for is_asked in [false, true] {
        let s = Site::new();
        let (ticket, daemon) = (s.ticket(), s.serve().await);
        daemon.shut_down().await;
        let worktree_after = async |time| {
            s.world.clock().advance(time);
            s.serve().await;
            sleep(minutes(15)).await;
            s.status(named(&ticket)).await.worktree
        };
        if is_asked {
            assert_eq!(s.engine().operator().collect_garbage().await.unwrap().worktrees, ["ENG-1"]);
        } else {
            assert!(worktree_after(6 * DAY).await.is_some());
        }
        assert_eq!(worktree_after(DAY).await, None);
        let answers = ask(&s.repo.pr(1));
        sleep(SOON).await;
        assert_eq!((answers(), s.repo.pushes().len()), (1, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_worktree_that_is_in_use_or_has_unpushed_work_stays() {
    let s = Site::new();
    let (taken, _daemon) = (s.ticket(), s.serve().await);
    s.engine().operator().take(&named(&taken)).await.unwrap();
    s.half_done().await;
    s.world.agent().once(Implement, |turn| turn.stall());
    s.ticket();
    sleep(SOON).await;
    assert_eq!(s.engine().operator().collect_garbage().await.unwrap().worktrees, [""; 0]);
    assert!(s.engine().statuses().await.unwrap().iter().all(|it| it.worktree.is_some()));
}

#[tokio::test(start_paused = true)]
async fn the_report_counts_each_thing_once_in_its_own_week() {
    let mut s = Site::new();
    s.policy.repos[0].max_builds = 9;
    let _tickets = [s.ticket(), s.ticket(), s.ticket()];
    let daemon = s.serve().await;
    s.half_done().await.comment("ana", "All of them.");
    s.repo.pr(2).commit(&[("mended.txt", "by hand\n")], "ana");
    sleep(minutes(1)).await;
    assert_eq!(daemon.driver.stats().marked[&Marked::Opened], 4);
    daemon.shut_down().await;

    s.world.clock().advance(8 * DAY);
    s.repo.pr(3).close();
    [1, 2, 4].into_iter().for_each(|number| drop(s.repo.pr(number).merge()));
    s.serve().await.shut_down().await;
    s.serve().await;
    let weeks = s.engine().inspect().weekly(2).await.unwrap();
    let counts = weeks
        .iter()
        .map(|it| &it.all)
        .map(|it| [it.started, it.opened, it.merged, it.merged_without_help, it.closed]);
    assert_eq!(Vec::from_iter(counts), [[4, 4, 0, 0, 0], [0, 0, 3, 1, 1]]);

    let report = s.engine().inspect().report(s.world.now() - 9 * DAY).await.unwrap();
    assert_eq!(report.repos[&s.repo.slug()], report.all);
    assert_eq!(
        (report.all.cost_usd, only(report.all.escalations).cause),
        (Some(0.5), Cause::Setup)
    );
    assert_eq!(report.all.median_seconds_to_merge.map(|it| it / DAY.as_secs()), Some(8));
}

#[tokio::test(start_paused = true)]
async fn a_blocker_that_merged_long_ago_is_not_read_at_the_start_and_still_releases() {
    let s = Site::new();
    let (blocker, daemon) = (s.ticket(), s.serve().await);
    s.repo.pr(1).merge();
    sleep(minutes(1)).await;
    for pr in s.prs(RECENT_ITEMS + 1).await {
        pr.merge();
    }
    sleep(minutes(5)).await;
    daemon.shut_down().await;
    let recent = s.engine().inspect().recent_details().await.unwrap();
    assert!(recent.iter().all(|it| it.status.name != "ENG-1") && blocker.state() == "Delivered");
    assert_eq!(s.engine().statuses().await.unwrap().len(), RECENT_ITEMS + 2);

    let next = s.ticket().blocked_by(&blocker);
    s.serve().await;
    assert_eq!(next.state(), "In Review");
}

#[tokio::test(start_paused = true)]
async fn a_project_that_asks_nothing_hides_no_refusal() {
    let (s, inbox) = (Site::new(), Inbox::default());
    s.world.project("Checkout").ticket("Pay", None).move_to("Backlog");
    s.engine().projects().add(&["Checkout"]).await.unwrap();
    s.serve_telling(&inbox).await;
    let refusal = PortError::misconfigured("HTTP 401").with_credential_refused_by("Linear");
    s.world.gate().always(Call::is_remote, Fault::Error(refusal));
    sleep(minutes(10)).await;
    assert_eq!(inbox.all("kind").iter().filter(|kind| *kind == "credential").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn force_forgets_an_item_whose_head_was_never_fetched() {
    let s = Site::new();
    let (ticket, _daemon) = (s.ticket(), s.serve().await);
    s.repo.pr(1).commit(&[("mended.txt", "by hand\n")], "ana");
    sleep(minutes(1)).await;
    s.engine().operator().forget(&named(&ticket), true).await.unwrap();
    assert_eq!(s.engine().statuses().await, Ok(vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_stopped_before_it_changed_anything_keeps_no_worktree() {
    let s = Site::new();
    s.world.agent().once(Implement, |turn| turn.stall());
    let (ticket, _daemon) = (s.ticket(), s.serve().await);
    ticket.move_to("Canceled");
    sleep(minutes(1)).await;
    assert_eq!(s.engine().operator().collect_garbage().await.unwrap().worktrees, ["ENG-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_pull_request_starts_no_ticket_and_hides_no_close() {
    let (s, pr) = Story::with_pr().await;
    pr.close();
    s.wait(minutes(1));
    s.ticket.move_to("Todo");
    s.ready().await.is(ACTED);
    let all = s.engine().inspect().report(Default::default()).await.unwrap().all;
    assert_eq!([all.started, all.opened, all.closed], [1, 2, 1]);
}

#[tokio::test(start_paused = true)]
async fn blocks_that_merges_long_ago_had_separated_pause_no_intake_after_a_restart() {
    let s = Site::new();
    let daemon = s.serve().await;
    for number in 1..=5 {
        s.half_done().await;
        s.ticket();
        sleep(minutes(1)).await;
        s.repo.pr(number).merge();
    }
    sleep(minutes(1)).await;
    s.prs(RECENT_ITEMS + 1).await.iter().for_each(|pr| drop(pr.merge()));
    sleep(minutes(5)).await;
    daemon.shut_down().await;
    let next = s.ticket();
    s.serve().await;
    assert_eq!(next.state(), "In Review");
}

#[tokio::test(start_paused = true)]
async fn a_ticket_that_ended_long_ago_with_no_pull_request_is_not_read_until_it_is_asked_for() {
    let s = Site::new();
    s.world.agent().once(Implement, |turn| turn.stall());
    let (ticket, daemon) = (s.ticket(), s.serve().await);
    ticket.move_to("Done");
    sleep(minutes(1)).await;
    s.world.clock().advance(31 * DAY);
    s.prs(RECENT_ITEMS + 1).await.iter().for_each(|pr| drop(pr.merge()));
    sleep(minutes(5)).await;
    daemon.shut_down().await;
    let (engine, look) = (s.engine(), workon::Look::default());
    let lines: Vec<_> = futures::StreamExt::collect(engine.tick_all(&look).await.unwrap()).await;
    format!("{lines:?}").has("acme/shop").lacks("ENG-1");

    s.serve().await;
    ticket.move_to("Todo");
    sleep(minutes(1)).await;
    assert_eq!(ticket.state(), "In Review");
}
