//! The worktree that a daemon keeps ready for the next ticket.

use super::*;

const INSTALL: &str = "install";
const UNINSTALL: &str = "uninstall";

/// Its `setup` leaves an ignored file that says where it ran, and for which lock file.
fn site() -> Site {
    let mut site = Site::new();
    site.repo.commit("main", &[(".gitignore", "deps/\n"), ("app.lock", "1")], "bo");
    (site.policy.repos[0].setup, site.policy.repos[0].teardown) =
        (vec![INSTALL.into()], vec![UNINSTALL.into()]);
    site.world.shell().on(INSTALL, |worktree| {
        worktree.write("deps/installed", &installed_in(worktree));
        Ok(())
    });
    site.world.agent().on(Implement, |turn| {
        assert_eq!(turn.worktree.read("deps/installed"), Some(installed_in(&turn.worktree)));
        assert_eq!(turn.worktree.read("deps/private"), None, "another item's file is here");
        turn.write("deps/private", "mine").usual()
    });
    site
}

fn installed_in(worktree: &workon_sim::Worktree) -> String {
    format!("{} {:?}", worktree.path().display(), worktree.read("app.lock"))
}

impl Site {
    async fn serve_with_spares(&self, most: usize) -> Daemon {
        let process = self.world.process();
        let driver = driver(&process, self.policy.clone(), POLL).with_spares(most);
        Daemon::start(process, driver).await
    }

    /// Takes a ticket to its pull request, and tells whether its agent ran in a spare.
    async fn starts_in_spare(&self) -> bool {
        let prs = self.repo.prs().len();
        self.ticket();
        sleep(SOON * 2).await;
        assert_eq!(self.repo.prs().len(), prs + 1);
        let task = self.world.agent().tasks().pop().expect("the agent has run");
        task.worktree.to_string_lossy().contains("spare")
    }

    fn ran(&self, command: &str) -> usize {
        self.world.shell().commands().iter().filter(|it| *it == command).count()
    }
}

#[tokio::test(start_paused = true)]
async fn each_later_ticket_starts_in_a_spare_that_follows_the_base() {
    let site = site();
    let _daemon = site.serve_with_spares(10).await;
    assert_eq!(site.ran(INSTALL), 0, "nothing was worked on yet");
    assert!(!site.starts_in_spare().await);
    assert_eq!(site.ran(INSTALL), 2);

    for (file, installs) in [("NEWS.md", 2), ("app.lock", 4)] {
        site.repo.commit("main", &[(file, "2")], "bo");
        sleep(SOON).await;
        assert_eq!(site.ran(INSTALL), installs, "after a change of {file}");
        assert!(site.starts_in_spare().await);
        assert_eq!(site.ran(INSTALL), installs + 1, "only the next spare was set up");
    }
    assert_eq!(
        (site.world.worktrees().len(), site.world.shell().base_setups()),
        (4, vec![true; 5])
    );
}

#[tokio::test(start_paused = true)]
async fn a_spare_that_is_behind_a_lock_file_is_set_up_again_for_its_item() {
    let site = site();
    let _daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    sleep(minutes(100)).await;
    assert!(site.requests(minutes(30)).await.of(Port::Git, "fetch") <= 3);
    site.repo.commit("main", &[("app.lock", "2")], "bo");
    assert!(site.starts_in_spare().await);
    assert_eq!(site.world.shell().base_setups(), [true; 4]);
}

#[tokio::test(start_paused = true)]
async fn only_an_item_without_a_worktree_waits_for_a_spare_that_is_following_the_base() {
    let site = site();
    let _daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    site.world.gate().once(|it| it.is(Port::Git, "checkout"), Fault::Delay(minutes(10)));
    site.repo.commit("main", &[("NEWS.md", "2")], "bo");
    sleep(SOON).await;
    assert_eq!(site.world.gate().struck().len(), 1);

    site.repo.prs()[0].comment("ana", "Please rename it.");
    site.ticket();
    sleep(2 * SOON).await;
    assert_eq!(site.world.agent().kinds(), [Implement, AddressFeedback]);
    sleep(minutes(10)).await;
    let last = site.world.agent().tasks().pop().expect("the agent has run");
    assert!(last.kind == Implement && last.worktree.to_string_lossy().contains("spare"));
}

#[tokio::test(start_paused = true)]
async fn a_spare_whose_setup_fails_is_not_taken_and_not_tried_over_and_over() {
    let site = site();
    site.world.agent().on(Implement, |turn| turn.usual());
    site.world.shell().on(INSTALL, |worktree| {
        (!worktree.path().to_string_lossy().contains("spare")).then_some(()).ok_or("no room".into())
    });
    let _daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    sleep(minutes(10)).await;
    assert_eq!(site.ran(INSTALL), 2);
    assert!(!site.starts_in_spare().await);
}

#[tokio::test(start_paused = true)]
async fn a_spare_outlasts_a_restart_and_goes_when_it_is_no_longer_wanted() {
    let mut site = site();
    let restart = async |daemon: Daemon, site: &Site, most| {
        daemon.driver.engine().shut_down();
        daemon.task.await.expect("it ends");
        site.serve_with_spares(most).await
    };
    let daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    let daemon = restart(daemon, &site, 10).await;
    assert_eq!((site.starts_in_spare().await, site.ran(INSTALL)), (true, 3));

    site.policy.repos[0].setup.push("build".into());
    let daemon = restart(daemon, &site, 10).await;
    assert_eq!((site.ran("build"), site.world.worktrees().len()), (1, 3));

    let _daemon = restart(daemon, &site, 0).await;
    assert_eq!((site.ran(UNINSTALL), site.world.worktrees().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_spare_whose_setup_was_cut_off_is_set_up_again() {
    let mut site = site();
    let daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    daemon.shut_down().await;

    site.policy.repos[0].setup = vec!["wipe".into()];
    site.world.shell().on("wipe", |worktree| {
        worktree.write("deps/installed", "half");
        Ok(())
    });
    site.world.gate().once(|it| it.is(Port::Shell, "run"), Fault::CrashAfter);
    site.serve_with_spares(10).await;
    sleep(minutes(5)).await;
    assert_eq!(site.ran("wipe"), 1);

    site.policy.repos[0].setup = vec![INSTALL.into()];
    let _daemon = site.serve_with_spares(10).await;
    assert!(site.starts_in_spare().await);
}

#[tokio::test(start_paused = true)]
async fn collecting_garbage_removes_a_spare_once_no_daemon_keeps_it() {
    let site = site();
    let daemon = site.serve_with_spares(10).await;
    site.starts_in_spare().await;
    let collect = async || {
        site.engine().operator().collect_garbage().await.expect("the store works").worktrees
    };
    assert_eq!((collect().await, site.world.worktrees().len()), (vec!["ENG-1".into()], 1));
    daemon.driver.engine().shut_down();
    daemon.task.await.expect("it ends");
    assert_eq!(collect().await, ["the spare of acme/shop"]);
    assert_eq!((site.ran(UNINSTALL), site.world.worktrees().len()), (2, 0));
}
