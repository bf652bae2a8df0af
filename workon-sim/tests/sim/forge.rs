//! The forge's quirks.

use workon_core::{
    facts::{Conclusion, Mergeable, PrState, Reaction, Signal},
    ports::Rerun,
};
use workon_sim::{CODEX, Job, World};

use crate::{Outcome, SECOND};

#[tokio::test(start_paused = true)]
async fn checks_reactions_and_resolving_move_no_timestamp() {
    let world = World::new();
    let pr = world.repo().open_pr("feat/a");
    let (comment, thread) = (pr.comment("ana", "Why?"), pr.thread(CODEX, "Overflow."));
    assert_eq!(comment.key().id, thread.first().key().id);
    let before = pr.snapshot().pulse;

    world.advance(5 * SECOND / 2);
    pr.check(Job::passed("test"));
    comment.react("bo", Reaction::ThumbsUp);
    thread.resolve();
    let after = pr.snapshot().pulse;
    assert_eq!((after.updated_at, before.fresh, after.fresh), (before.updated_at, true, false));
    assert_ne!(after.digest, before.digest);

    comment.edit("Why not?");
    assert_eq!(pr.snapshot().pulse.updated_at, before.updated_at + 2 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_rerun_waits_for_the_whole_run_and_makes_new_ids() -> Outcome {
    let world = World::new();
    let (repo, ci) = (world.repo(), world.ports().ci);
    repo.ci(|build| match build.attempt {
        1 => vec![Job::failed("test", "ECONNRESET"), Job::passed("lint").takes(60 * SECOND)],
        _ => vec![Job::passed("test")],
    });
    let pr = repo.open_pr("feat/a");
    let failed = pr.snapshot().checks.all.remove(0);
    let run = failed.run().ok_or("no run")?.id;
    assert_eq!(ci.evidence(&repo.slug(), &failed).await?.log.as_deref(), Some("ECONNRESET"));
    assert_eq!(ci.rerun(&repo.slug(), run).await?, Rerun::StillRunning);

    world.take_signals();
    world.advance(60 * SECOND);
    assert_eq!(world.take_signals(), [Signal::Commit(repo.facts().id, pr.head())]);
    assert_eq!(ci.rerun(&repo.slug(), run).await?, Rerun::Started);
    let again = pr.snapshot().checks.all.remove(2);
    assert!(again.id() > failed.id());
    assert_eq!(again.run().map(|run| (run.id, run.attempt)), Some((run, 2)));
    assert_eq!(again.conclusion, Some(Conclusion::Success));
    assert_eq!(repo.reruns()[0].jobs, ["test"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_conflict_starts_no_build_and_a_rollup_can_lag() {
    let repo = World::new().repo();
    repo.ci(|_| vec![Job::passed("test")]);
    let pr = repo.new_pr("feat/a").file("a.txt", "ours\n").open();
    let first = pr.head();
    repo.commit("main", &[("a.txt", "theirs\n")], "bo");
    assert_eq!(pr.facts().mergeable, Mergeable::Conflicting);
    assert_eq!(pr.facts().standing.map(|standing| standing.behind), Some(true));

    let second = pr.set_lagging(true).commit(&[("b.txt", "more\n")], "ana");
    assert_eq!((pr.head(), pr.snapshot().checks.sha), (second.clone(), first));
    let checks = pr.set_lagging(false).snapshot().checks;
    assert_eq!((checks.sha, checks.all), (second, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_outlives_its_branch_and_its_repositorys_name() -> Outcome {
    let world = World::new();
    let pr = world.repo().open_pr("feat/a");
    let old_name = pr.pr_ref();
    world.repo().rename("acme/store").delete_branch("feat/a");
    let snapshot = world.ports().forge.snapshot(&old_name).await?;
    assert_eq!(snapshot.repo.slug.as_str(), "acme/store");
    assert_eq!(snapshot.pr.state, PrState::Closed(world.now()));

    pr.reopen();
    assert!(world.repo().files(&pr.merge()).contains_key("feat/a.txt"));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_feed_lists_a_change_in_the_second_of_its_cursor() -> Outcome {
    let world = World::new();
    let (repo, feed) = (world.repo(), world.process().forge_feed());
    let [_, busy] = ["feat/a", "feat/b"].map(|branch| repo.open_pr(branch));
    world.advance(SECOND);
    let start = feed.updated(&repo.slug(), None).await?;
    busy.comment("ana", "Hello");
    let next = feed.updated(&repo.slug(), Some(&start.cursor)).await?;
    assert_eq!((start.complete, next.complete), (false, true));
    assert_eq!(next.updated, [(busy.number(), world.now())]);
    Ok(())
}
