//! Durable waits, with a daemon that can be killed.

use std::time::Duration;

use workon::{
    Driver, Feeds, Refusal,
    policy::Policy,
    ports::PortError,
    wait::{Code::*, Listed, Request, Source, WaitId, WaitOutcome, Waits},
};
use workon_sim::{Call, PrHandle, Process, World};

use crate::{
    harness::{Engine, Fault, Job, Port},
    inbox::{Inbox, Manner},
};

const POLL: u64 = 10;
const DAY: u64 = 24 * 3600;

struct Fixture {
    world: World,
    inbox: Inbox,
    daemon: Driver,
}

impl Fixture {
    async fn new() -> Self {
        let (world, inbox) = (World::new(), Inbox::default());
        Self { daemon: serve(&world, &inbox).await, world, inbox }
    }

    async fn restart(&mut self) {
        self.world.kill();
        self.daemon = serve(&self.world, &self.inbox).await;
    }

    /// The waits as another process has them.
    fn waits(&self) -> Waits {
        driver(&self.world.process(), &self.inbox).engine().waits()
    }

    fn building(&self) -> PrHandle {
        let repo = self.world.repo();
        let pr = repo.new_pr(&format!("feat/{}", repo.prs().len())).by("ana").open();
        pr.check(Job::running("test"));
        pr
    }

    async fn register(&self, pr: &PrHandle) -> WaitId {
        self.waits().register(&request(pr)).await.expect("it is accepted").wait_id
    }

    async fn only(&self) -> Listed {
        let [wait] = self.waits().list().await.expect("it lists").try_into().expect("there is one");
        wait
    }

    async fn send_webhooks(&self) {
        self.daemon.deliver(&self.world.take_signals()).await.expect("they are stored");
    }

    /// Lets time pass, and gives how many (check counts, snapshots) were asked for in it.
    async fn requests_in(&self, seconds: u64) -> (usize, usize) {
        let before = self.world.gate().count();
        pass(seconds).await;
        let calls = self.world.gate().calls().split_off(before);
        let count = |method| calls.iter().filter(|call| call.method == method).count();
        (count("check_counts"), count("snapshot"))
    }
}

fn driver(process: &Process, inbox: &Inbox) -> Driver {
    let engine = Engine::new(process.ports(), Policy::default()).with_routes(inbox.routes());
    let feeds = Feeds { forge: process.forge_feed(), tracker: None };
    Driver::new(engine, feeds, Duration::from_secs(POLL))
}

async fn serve(world: &World, inbox: &Inbox) -> Driver {
    let process = world.process();
    let daemon = driver(&process, inbox);
    let served = daemon.clone();
    tokio::spawn(async move { process.run(served.serve()).await });
    pass(1).await;
    daemon
}

fn request(pr: &PrHandle) -> Request {
    Request::new(pr.pr_ref(), pr.head().as_str(), "Merge it.")
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn a_live_wait_is_registered_once_and_a_rerun_gets_a_new_one() {
    let s = Fixture::new().await;
    let pr = s.building();
    let (first, twin) = tokio::join!(s.register(&pr), s.register(&pr));
    assert_eq!(first, twin);
    pr.check(Job::failed("test", ""));
    pass(2 * POLL).await;

    pr.check(Job::running("test"));
    let second = s.register(&pr).await;
    pr.check(Job::passed("test"));
    pass(60).await;
    assert_ne!(first, second);
    assert_eq!(s.inbox.all("wait_id"), [first.as_str(), second.as_str()]);
    assert_eq!(s.inbox.all("outcome"), ["failure", "success"]);
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_is_still_to_be_delivered_is_not_registered_twice() {
    let s = Fixture::new().await;
    let pr = s.building();
    let first = s.register(&pr).await;
    s.inbox.will(Manner::Fail);
    pr.check(Job::failed("test", ""));
    pass(2 * POLL).await;

    let twin = s.waits().register(&request(&pr)).await.unwrap();
    assert_eq!((&twin.wait_id, twin.already_registered), (&first, true));
    pr.check(Job::passed("test"));
    let green = s.register(&pr).await;
    assert_ne!(green, first, "another verdict is news");

    s.inbox.will(Manner::Accept);
    pass(60).await;
    assert_ne!(s.register(&pr).await, green, "one that was delivered can be asked for again");
}

#[tokio::test(start_paused = true)]
async fn a_read_that_lags_behind_its_count_is_made_again() {
    let s = Fixture::new().await;
    let pr = s.building();
    s.register(&pr).await;
    pr.close();
    // Only the read sees it open. The check counts before and after it are the same.
    let lag = |world: &World| {
        world.repo().pr(1).reopen();
        world
            .gate()
            .before(|call| call.method == "check_counts", |world| world.repo().pr(1).close());
    };
    s.world.gate().before(|call| call.method == "snapshot", lag);
    assert_eq!(s.requests_in(POLL).await.1, 1);

    assert_eq!((s.requests_in(4 * 60).await.1, s.inbox.count()), (0, 0));
    assert_eq!(s.requests_in(2 * 60).await.1, 1);
    assert_eq!(s.inbox.all("outcome"), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn a_push_gets_a_moment_to_show() {
    let s = Fixture::new().await;
    let pr = s.building();
    let (old, new) = (pr.head(), pr.commit(&[("a", "a\n")], "ana"));
    let (repo, branch) = (s.world.repo(), pr.facts().branch);
    repo.force_push(branch.as_str(), &old, "ana");
    let push = async {
        pass(2).await;
        repo.force_push(branch.as_str(), &new, "ana");
    };
    let (waits, request) = (s.waits(), Request::new(pr.pr_ref(), new.short(), "Merge it."));
    assert_eq!(tokio::join!(waits.register(&request), push).0.unwrap().head_sha, new);
}

#[tokio::test(start_paused = true)]
async fn what_could_never_fire_is_refused() {
    let s = Fixture::new().await;
    let pr = s.building();
    let table: [(fn(&mut Request), _); _] = [
        (|it| it.head = "0123456".into(), Validation),
        (|it| it.head.truncate(6), Validation),
        (|it| it.pr.number.0 = 99, Validation),
        (|it| it.summary = " ".into(), Validation),
        (|it| it.summary = "a\u{2028}b".into(), Validation),
        (|it| it.timeout = Duration::MAX, Validation),
        (|it| it.route = Some("mail".into()), RouteUnavailable),
    ];
    for (change, code) in table {
        let mut request = request(&pr);
        change(&mut request);
        assert_eq!(s.waits().register(&request).await.unwrap_err().code(), code, "{request:?}");
    }
    let code = async |waits: Waits| waits.register(&request(&pr)).await.unwrap_err().code();
    s.world.gate().once(|call| call.method == "put_documents", Fault::FailBefore);
    assert_eq!(code(s.waits()).await, RegistryError);

    let mut added_since = s.inbox.routes();
    added_since.by_name = [("new".into(), added_since.by_name["chat"].clone())].into();
    let engine = Engine::new(s.world.ports(), Policy::default()).with_routes(added_since);
    let waits = engine.waits();
    assert_eq!(code(waits).await, RouteUnavailable);
    engine.operator().stop_all().await.unwrap();
    assert_eq!(code(s.waits()).await, RouteUnavailable);
    assert_eq!(s.waits().list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_crash_or_a_failure_at_any_call_loses_no_outcome() {
    for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::FailBefore, Fault::FailAfter] {
        for nth in 0..40 {
            let mut s = Fixture::new().await;
            let pr = s.building();
            let id = s.register(&pr).await;
            pr.check(Job::failed("test", ""));
            s.world.gate().at(s.world.gate().count() + nth, fault.clone());
            pass(3).await;
            s.world.gate().heal();
            s.restart().await;

            assert!(s.only().await.resumed, "{fault:?} at {nth}");
            assert!(matches!(s.inbox.count(), 1 | 2), "{fault:?} at {nth}");
            assert!(s.inbox.all("wait_id").iter().all(|it| it == id.as_str()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_outlasts_the_timeout_and_ends_nothing() {
    let s = Fixture::new().await;
    let pr = s.building();
    let mut request = request(&pr);
    request.timeout = Duration::from_secs(60);
    s.waits().register(&request).await.unwrap();
    s.world.gate().always(Call::is_remote, Fault::FailBefore);
    pr.check(Job::passed("test"));
    let (_, reads) = s.requests_in(600).await;
    assert_eq!((s.only().await.state, reads < 15), (None, true));

    s.world.gate().heal();
    pass(130).await;
    assert_eq!(s.inbox.all("outcome"), ["success"]);
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_that_is_gone_for_good_expires() {
    let s = Fixture::new().await;
    s.register(&s.building()).await;
    s.world.gate().always(Call::is_remote, Fault::Error(PortError::not_found("it is gone")));
    s.world.advance(workon::wait::DEFAULT_TIMEOUT);
    pass(POLL).await;
    assert_eq!(s.inbox.all("reason"), ["unreadable"]);
}

#[tokio::test(start_paused = true)]
async fn only_the_deciding_change_costs_a_read_even_after_a_restart() {
    let mut s = Fixture::new().await;
    let prs: Vec<_> = (0..101).map(|_| s.building()).collect();
    for pr in &prs {
        pr.check(Job::running("lint"));
        s.register(pr).await;
    }
    pass(POLL).await;
    prs.iter().for_each(|pr| _ = pr.check(Job::passed("lint")));
    let before = s.world.gate().count();
    s.restart().await;
    assert!(s.world.gate().calls()[before..].iter().all(|call| call.method != "snapshot"));
    assert_eq!(s.requests_in(6 * POLL).await, (12, 0));

    prs[7].check(Job::passed("test"));
    assert_eq!(s.requests_in(POLL).await, (2, 1));
    assert_eq!(s.inbox.all("outcome"), ["success"]);
}

#[tokio::test(start_paused = true)]
async fn waits_in_ten_repositories_are_one_request_a_poll() {
    let s = Fixture::new().await;
    let open = |nth| s.world.add_repo(&format!("acme/part{nth}")).new_pr("feat/a").by("ana").open();
    let prs: Vec<_> = (0..10).map(open).collect();
    for pr in &prs {
        pr.check(Job::running("test"));
        s.register(pr).await;
    }
    pass(POLL + 5).await;
    let before = s.world.gate().count();
    assert_eq!(s.requests_in(6 * POLL).await, (6, 0));
    assert_eq!(s.world.gate().calls()[before..].iter().filter(|it| it.is_remote()).count(), 6);

    prs[9].check(Job::failed("test", ""));
    pass(POLL).await;
    assert_eq!(s.inbox.all("repo"), ["acme/part9"]);
}

#[tokio::test(start_paused = true)]
async fn webhooks_slow_the_polls_until_one_is_lost() {
    let s = Fixture::new().await;
    let prs: Vec<_> = (0..103).map(|_| s.building()).collect();
    s.world.take_signals();
    for pr in &prs {
        s.register(pr).await;
    }
    pass(POLL + 5).await;
    prs[0].check(Job::failed("test", ""));
    s.send_webhooks().await;
    assert_eq!((s.requests_in(1).await, s.inbox.count()), ((0, 1), 1));
    assert_eq!(s.requests_in(6 * POLL).await, (6, 0));

    prs[1].check(Job::failed("test", ""));
    pass(2 * POLL).await;
    assert_eq!(s.requests_in(6 * POLL).await, (12, 0));
    s.send_webhooks().await;
    pass(POLL).await;
    assert_eq!(s.inbox.all("pr"), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn ten_failed_deliveries_leave_it_pending_until_it_is_cleared_and_then_pruned() {
    let mut s = Fixture::new().await;
    let pr = s.building();
    let id = s.register(&pr).await;
    s.inbox.will(Manner::Fail);
    pr.check(Job::failed("test", ""));
    for _ in 0..12 {
        s.world.advance(Duration::from_secs(DAY));
        s.restart().await;
    }
    pr.close();

    let fired = s.waits().pending().await.unwrap().fired;
    assert_eq!(s.inbox.all("outcome"), ["failure"; 10]);
    assert_eq!((&*fired[0].reason, fired[0].pr_state), ("resume_failed", "closed"));
    s.waits().cancel(&id).await.unwrap();
    pass(2).await;
    assert_eq!(s.waits().list().await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_hung_route_is_given_up_on_and_cancelling_stops_the_retries() {
    let s = Fixture::new().await;
    let prs = [s.building(), s.building()];
    let (hung, _) = (s.register(&prs[0]).await, s.register(&prs[1]).await);
    s.inbox.will(Manner::Hang);
    prs[0].close();
    pass(90).await;
    s.waits().cancel(&hung).await.unwrap();
    s.inbox.will(Manner::Answer(r#"{"skip_reason":"session_moved"}"#));
    prs[1].close();
    pass(180).await;

    assert_eq!(s.inbox.all("pr"), [1, 1, 2]);
    let fired = s.waits().pending().await.unwrap().fired;
    assert_eq!(fired.iter().map(|it| &it.reason).collect::<Vec<_>>(), ["session_moved"]);
}

#[tokio::test(start_paused = true)]
async fn the_kill_switch_holds_every_request_and_delivery() {
    let s = Fixture::new().await;
    let pr = s.building();
    s.register(&pr).await;
    s.daemon.engine().operator().stop_all().await.unwrap();
    pr.close();
    assert_eq!((s.requests_in(60).await, s.inbox.count()), ((0, 0), 0));
    s.daemon.engine().operator().resume_all().await.unwrap();
    pass(POLL).await;
    assert_eq!(s.inbox.all("outcome"), ["closed"]);
}

#[tokio::test(start_paused = true)]
async fn an_eviction_names_the_merge_groups_failure() {
    let s = Fixture::new().await;
    let pr = s.building();
    let mut request = request(pr.set_queued(true));
    request.source = Source::MergeQueue;
    s.waits().register(&request).await.unwrap();
    pass(POLL).await;
    s.world.gate().once(|call| call.is(Port::Ci, "checks"), Fault::FailBefore);
    let group = pr.evict([Job::passed("lint"), Job::failed("e2e", "")]);
    pass(2 * POLL).await;

    let checks = s.world.ports().ci.checks(&pr.pr_ref().repo, &group).await.unwrap();
    assert_eq!(s.inbox.all("failed_run_id"), [checks.all[1].run().unwrap().id.0]);
    assert_eq!(s.inbox.all("failed_checks"), [serde_json::json!(["e2e"])]);
}

#[tokio::test(start_paused = true)]
async fn in_the_foreground_a_former_head_is_superseded_and_an_invented_one_refused() {
    let s = Fixture::new().await;
    let pr = s.building();
    let ci = async |head: &str| {
        let verdict = s
            .waits()
            .ci(&pr.pr_ref(), head, Duration::from_secs(60), Duration::from_secs(POLL))
            .await;
        verdict.map(|verdict| verdict.outcome)
    };
    let (first, second) = (pr.head(), pr.commit(&[("a", "a\n")], "ana"));
    assert_eq!(ci(first.short()).await.unwrap(), WaitOutcome::Superseded);
    s.world.repo().force_push(pr.facts().branch.as_str(), &first, "ana");
    assert_eq!(ci(second.as_str()).await.unwrap(), WaitOutcome::Superseded);
    assert!(matches!(ci(&"0".repeat(40)).await, Err(Refusal::NotTheHead { .. })));
    s.world.gate().always(Call::is_remote, Fault::FailBefore);
    assert_eq!(ci(first.as_str()).await.unwrap(), WaitOutcome::Expired);
}

#[tokio::test(start_paused = true)]
async fn beyond_the_limit_only_a_live_wait_can_be_registered_again() {
    let (world, mut routes) = (World::new(), Inbox::default().routes());
    let route = routes.by_name["chat"].clone();
    routes.by_name.extend((0..50).map(|nth| (nth.to_string(), route.clone())));
    let engine = Engine::new(world.ports(), Policy::default()).with_routes(routes);
    let feeds = Feeds { forge: world.process().forge_feed(), tracker: None };
    let daemon = Driver::new(engine, feeds, Duration::from_secs(POLL));
    let register = async |pr: &PrHandle, route: &str| {
        let mut request = request(pr);
        request.route = Some(route.into());
        daemon.engine().waits().register(&request).await.map(|it| it.already_registered)
    };
    let fill = async {
        pass(1).await;
        for nth in 0..workon::wait::MAX_LIVE / 50 {
            let pr = world.repo().open_pr(&format!("feat/{nth}"));
            for route in 0..50 {
                assert!(!register(&pr, &route.to_string()).await.unwrap());
            }
        }
        pass(2).await;
        let pr = world.repo().pr(1);
        assert!(matches!(register(&pr, "chat").await, Err(Refusal::TooManyWaits)));
        assert!(register(&pr, "0").await.unwrap());
        daemon.engine().shut_down();
    };
    tokio::join!(daemon.serve(), fill);
}
