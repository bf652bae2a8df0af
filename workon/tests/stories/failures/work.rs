//! Branches, worktrees and the agent.

use futures::StreamExt as _;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn commit_overwritten() {
    let (s, pr) = Story::with_pr().await;
    let theirs = pr.clone();
    s.world.agent().once(AddressFeedback, move |turn| {
        theirs.commit(&[("docs.md", "by ana\n")], "ana");
        turn.usual()
    });

    s.comment("bo", "Rename this.").await.is(ACTED);

    let files = s.repo.files(&pr.head());
    files["docs.md"].has("by ana");
    files["src/eng-1.txt"].has("address-feedback");
    assert!(s.repo.pushes().iter().all(|push| !push.forced));
}

#[tokio::test(start_paused = true)]
async fn wrong_merge() {
    let (s, pr) = Story::with_pr().await;
    let head = pr.commit(&[("README.md", "edited\n")], "ana");
    s.repo.delete_file("main", "README.md", "bo");

    s.on(BaseAdvanced).await.is(ESCALATED);

    s.notice().has("README.md");
    assert_eq!((pr.head(), s.runs(ResolveConflicts)), (head, 0));
}

#[tokio::test(start_paused = true)]
async fn base_is_not_main() {
    let s = Story::new();
    s.repo.rename_default_branch("trunk").require_up_to_date();
    let pr = s.set_up().await;
    s.repo.commit("trunk", &[("other.txt", "new\n")], "bo");

    s.on(BaseAdvanced).await.is(ACTED);
    s.repo.message(&pr.head()).has("chore: merge origin/trunk");
    s.comment("ana", "Rename this.").await.is(ACTED);

    s.prompt().has("origin/trunk").lacks("origin/main");
    assert_eq!(s.state().await.base_branch.unwrap().as_str(), "trunk");
}

#[tokio::test(start_paused = true)]
async fn disk_fills() {
    let (mut s, first) = Story::with_pr().await;
    s.ticket = s.world.ticket("Add gift cards");
    s.set_up().await.merge();
    first.merge();
    assert_eq!(s.world.worktrees().len(), 2);

    s.engine().tick_all(&Look::default()).await.unwrap().count().await;

    assert!(s.world.worktrees().is_empty());
}

#[tokio::test(start_paused = true)]
async fn cleanup_destroys_work() {
    let (s, pr) = Story::with_pr().await;
    let worktree = s.world.worktrees().remove(0);
    worktree.write("notes.md", "not pushed\n");
    pr.close();

    s.on(Closed).await.is(ACTED).says(&worktree.path().display().to_string());

    assert!(worktree.read("notes.md").is_some());
    assert_eq!(s.status().await.worktree.as_deref(), Some(worktree.path()));
}

#[tokio::test(start_paused = true)]
async fn half_made_worktree() {
    let (s, pr) = Story::with_pr().await;
    s.world.worktrees()[0].corrupt();
    s.comment("ana", "Rename this.").await.is(ACTED);

    s.world.worktrees().remove(0).remove();
    s.comment("ana", "And this.").await.is(ACTED);

    assert_eq!(s.repo.files(&pr.head())["src/eng-1.txt"].lines().count(), 3);
}

#[tokio::test(start_paused = true)]
async fn agent_out_of_quota() {
    let (mut s, _) = Story::with_pr().await;
    (s.policy.limits.ci_fixes, s.policy.limits.runs_per_item) = (1, 2);
    let retry_at = Some(s.world.now() + minutes(180));
    s.world
        .agent()
        .once(FixCi, move |_| Ending::Unavailable { reason: "out of quota".into(), retry_at });

    assert_eq!(s.fail_ci(BROKEN).await.is(PAUSED).report.retry_at, retry_at);
    s.wait(minutes(179));
    s.tick().await.is(PAUSED);
    s.wait(minutes(1));
    s.tick().await.is(ACTED);

    s.notice().has("out of quota").has("12:00 UTC");
}

#[tokio::test(start_paused = true)]
async fn agent_does_nothing() {
    let s = Story::new();
    s.world.agent().on(Implement, |turn| turn.done());

    s.ready().await.is(ESCALATED);
    s.ready().await.is(ESCALATED);

    s.notice().has("changed nothing");
    assert_eq!((s.runs(Implement), s.repo.branches()), (1, vec!["main".into()]));
}
