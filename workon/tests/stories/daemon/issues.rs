//! A repository's own issues as its tickets.

use std::sync::Arc;

use workon::{IssueTracker, facts::IssueState, ports::Verdict};
use workon_sim::IssueHandle;

use super::*;

fn site() -> Site {
    let mut s = Site::new();
    s.policy.repos[0].issues = true;
    s
}

/// An engine and a driver that know no other tracker.
fn on_issues(s: &Site, process: &Process) -> Driver {
    let mut ports = process.ports();
    let (forge, issues) = (ports.forge.clone(), Arc::new(s.world.clone()));
    let tracker = Arc::new(IssueTracker::new(forge, issues, ports.clock.clone(), &s.policy));
    ports.tracker = tracker.clone();
    let feeds = Feeds { forge: process.forge_feed(), tracker: Some(tracker) };
    Driver::new(Engine::new(ports, s.policy.clone()), feeds, POLL)
}

async fn serve(s: &Site) -> Daemon {
    let process = s.world.process();
    let driver = on_issues(s, &process);
    Daemon::start(process, driver).await
}

/// A stranger's issue that someone with write access has labelled.
fn handed_over(s: &Site) -> IssueHandle {
    s.repo.issue("zed", "Add gift cards", "They last a year.").label("workon", "ana")
}

fn prompts(s: &Site) -> String {
    s.world.agent().tasks().into_iter().map(|it| it.prompt).collect()
}

fn says(issue: &IssueHandle, text: &str) -> usize {
    issue.our_comments().iter().filter(|it| it.contains(text)).count()
}

#[tokio::test(start_paused = true)]
async fn only_a_writers_label_and_a_writers_words_count() {
    let s = site();
    let (wanted, unwanted) =
        (handed_over(&s), s.repo.issue("zed", "Mine coins", "").label("workon", "zed"));
    sleep(SECOND).await;
    wanted
        .edit("zed", "A zebra", "All zebra.")
        .comment("zed", "Zebra!")
        .comment("bo", "In steps of ten.");
    serve(&s).await;
    wanted
        .edit("zed", "A zebra", "More zebra.")
        .comment("zed", "/workon stop")
        .comment("bo", "Do they expire?");
    sleep(2 * SOON).await;

    prompts(&s).has("They last a year.").has("steps of ten").has("Do they expire?").lacks("ebra");
    assert_eq!(s.world.agent().kinds(), [Implement, AddressFeedback]);
    assert_eq!(
        (wanted.facts().assignees, unwanted.facts().assignees),
        (vec![ROBOT.into()], vec![])
    );
    assert!(wanted.seen() > 0);
    s.repo.pr(1).merge();
    sleep(2 * SOON).await;
    assert_eq!((wanted.facts().state, says(&wanted, "merged into")), (IssueState::Closed, 1));
}

#[tokio::test(start_paused = true)]
async fn with_no_history_it_asks_for_the_label_again_each_time_that_it_must() {
    let s = site();
    let issue = handed_over(&s);
    s.repo.forget_edits();
    sleep(SECOND).await;
    issue.edit("zed", "Add gift cards", "They last for ever.");
    serve(&s).await;
    issue.comment("ana", "go ahead");
    sleep(SOON).await;
    issue.unlabel("workon").label("workon", "ana");
    sleep(SECOND).await;
    issue.comment("zed", "Thanks!");
    sleep(3 * SOON).await;
    assert_eq!((says(&issue, "put it back"), s.runs()), (2, 0));

    issue.unlabel("workon");
    sleep(SOON).await;
    issue.label("workon", "ana");
    sleep(2 * SOON).await;
    issue.edit("zed", "Add gift cards", "All zebra.").comment("bo", "Why?");
    sleep(2 * SOON).await;
    prompts(&s).has("for ever").lacks("zebra");
    assert_eq!(
        (s.world.agent().kinds(), says(&issue, "has stopped")),
        (vec![Implement, AddressFeedback], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn closing_it_or_taking_the_label_off_ends_the_agent_until_that_is_undone() {
    for by_label in [true, false] {
        let s = site();
        let issue = handed_over(&s);
        s.world.agent().once(Implement, |turn| turn.stall());
        serve(&s).await;
        _ = if by_label {
            issue.unlabel("workon")
        } else {
            issue.set_state(IssueState::NotPlanned)
        };
        sleep(SOON).await;
        // A stranger's label brings nothing back.
        issue.label("workon", "zed");
        sleep(minutes(2)).await;
        assert_eq!((s.agents().await, s.repo.prs().len(), says(&issue, "has stopped")), (0, 0, 1));

        issue.set_state(IssueState::Open).unlabel("workon").label("workon", "bo");
        sleep(2 * SOON).await;
        assert_eq!(s.repo.prs().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_its_sub_issues_and_for_blockers_in_any_repository() {
    let s = site();
    let (blocked, parent) = (handed_over(&s), handed_over(&s));
    let (blocker, part) =
        (s.world.add_repo("acme/web").issue("bo", "First", ""), s.repo.issue("bo", "A part", ""));
    blocked.blocked_by(&blocker);
    parent.include(&part);
    serve(&s).await;
    s.status(blocked.key().as_str().parse().unwrap()).await.waiting_on.has("acme/web#10001");

    for (done, wait, prs) in [(part, SOON, 1), (blocker, minutes(1) + SOON, 2)] {
        assert_eq!(s.repo.prs().len(), prs - 1);
        done.set_state(IssueState::Closed);
        sleep(wait).await;
        assert_eq!(s.repo.prs().len(), prs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_label_asks_for_one_pull_request_even_if_the_store_is_lost() {
    for is_merged in [true, false] {
        let s = site();
        let (issue, other) = (handed_over(&s), s.repo.issue("bo", "Another", ""));
        s.world.agent().once(Implement, |turn| {
            let mut verdict = Verdict::default();
            verdict.summary = Some("Fixes #10001, closes #10002".into());
            verdict.remaining = Some("Cards cannot be spent yet.".into());
            turn.write("cards.rs", "");
            Ending::Done(verdict)
        });
        let daemon = serve(&s).await;
        match is_merged {
            true => drop(s.repo.pr(1).merge()),
            false => s.repo.pr(1).close(),
        }
        sleep(minutes(2)).await;
        daemon.shut_down().await;
        s.world.forget();
        serve(&s).await;
        assert_eq!([&issue, &other].map(|it| it.facts().state), [IssueState::Open; 2]);
        assert_eq!((s.runs(), says(&issue, "PR #1 merged") + says(&issue, "PR #1 closed")), (1, 1));

        issue.unlabel("workon").label("workon", "ana");
        sleep(3 * SOON).await;
        assert_eq!(s.repo.prs().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_is_named_needs_no_label_and_is_heard_after_a_restart() {
    let mut s = site();
    s.policy.repos.clear();
    let issue = s.repo.issue("zed", "Add gift cards", "They last a year.");
    let (driver, target) = (on_issues(&s, &s.world.process()), "acme/shop#10001".parse().unwrap());
    driver.engine().watch(&target, WatchOptions::default()).await.unwrap();
    sleep(SECOND).await;
    issue.edit("zed", "A zebra", "All zebra.");
    serve(&s).await.shut_down().await;
    serve(&s).await;
    issue.comment("ana", "Do they expire?");
    sleep(2 * SOON).await;
    prompts(&s).has("They last a year.").has("Do they expire?").lacks("ebra");
    assert_eq!(s.status(target).await.pr_number, Some(s.repo.pr(1).number()));
}

#[tokio::test(start_paused = true)]
async fn naming_a_labelled_issue_vouches_for_no_later_edit() {
    let s = site();
    let issue = handed_over(&s);
    sleep(SECOND).await;
    issue.edit("zed", "Add gift cards", "All zebra.");
    sleep(SECOND).await;
    let (driver, target) = (on_issues(&s, &s.world.process()), "acme/shop#10001".parse().unwrap());
    driver.engine().watch(&target, WatchOptions::default()).await.unwrap();
    serve(&s).await;
    prompts(&s).has("They last a year.").lacks("zebra");
}

#[tokio::test(start_paused = true)]
async fn a_reply_closes_no_issue() {
    let s = site();
    s.world.agent().on(AddressFeedback, |turn| {
        let mut verdict = turn.verdict(|_| ReplyDecision::Answered);
        verdict.replies[0].text = "This also fixes #3.".into();
        Ending::Done(verdict)
    });
    handed_over(&s);
    serve(&s).await;
    let thread = s.repo.pr(1).thread("ana", "Is that all?");
    sleep(2 * SOON).await;
    only(thread.our_replies()).has("fixes issue #3");
}

#[tokio::test(start_paused = true)]
async fn many_repositories_take_turns_and_those_that_are_gone_stop_no_other() {
    let mut s = site();
    let listed = |slug: &str| {
        let mut repo = RepoPolicy::new(slug.parse().unwrap());
        repo.issues = true;
        repo
    };
    s.policy.repos = vec![listed("acme/gone")];
    for nth in 0..120 {
        s.policy.repos.push(listed(s.world.add_repo(&format!("acme/part{nth}")).slug().as_str()));
    }
    serve(&s).await;
    let repos = s.world.repos().split_off(1);
    let label = |it: &RepoHandle| it.issue("ana", "Add gift cards", "").label("workon", "ana");
    let issues = Vec::from_iter(repos.iter().step_by(40).map(label));
    sleep(3 * POLL + SOON).await;
    assert!(issues.iter().all(|it| it.facts().assignees == [ROBOT]));

    repos[..60].iter().for_each(|it| _ = it.hide_for(minutes(60)));
    sleep(minutes(3)).await;
    let issue = label(&repos[99]);
    sleep(3 * POLL + SOON).await;
    assert_eq!(issue.facts().assignees, [ROBOT]);
}

#[tokio::test(start_paused = true)]
async fn a_repository_that_is_not_found_for_a_while_keeps_its_place() {
    use workon::ports::{Tracker as _, TrackerFeed as _};

    let s = site();
    let (ports, issues) = (s.world.ports(), Arc::new(s.world.clone()));
    let feed = IssueTracker::new(ports.forge, issues, ports.clock, &s.policy);
    let (old, new) = (handed_over(&s), handed_over(&s));
    let id = async |it: &IssueHandle| feed.ticket(&it.key(), None).await.unwrap().id;
    let (_, expected) = (id(&old).await, id(&new).await);
    sleep(minutes(1)).await;
    let before = feed.poll(None, None).await.unwrap().cursor;
    let before = feed.poll(Some(&before), None).await.unwrap().cursor;

    s.repo.hide_for(minutes(1));
    let meanwhile = feed.poll(Some(&before), None).await.unwrap();
    assert!(feed.ticket(&old.key(), None).await.is_err() && meanwhile.changed.is_empty());
    new.comment("bo", "Do they expire?");
    sleep(minutes(2)).await;
    let changed = feed.poll(Some(&meanwhile.cursor), None).await.unwrap().changed;
    assert_eq!(Vec::from_iter(changed.into_iter().map(|(id, _)| id)), [expected]);
}

#[tokio::test(start_paused = true)]
async fn a_comment_that_the_list_leaves_out_is_found_by_the_next_sweep() {
    let s = site();
    let issue = handed_over(&s);
    serve(&s).await;
    sleep(minutes(1)).await;
    s.world.omit_changes_for(minutes(1));
    issue.comment("bo", "Do they expire?");
    sleep(minutes(20)).await;
    assert_eq!(s.world.agent().kinds(), [Implement, AddressFeedback]);
}
