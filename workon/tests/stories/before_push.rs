//! `format`, `verify` on the base, the review with fresh eyes, and a push that the remote declines.

use workon_core::{
    event::EventKind,
    facts::Health,
    policy::BeforePush,
    ports::{Gap, MilestoneVerdict},
};

use crate::harness::*;

const CHECK: &str = "make check";

fn pushed(s: &Story, path: &str) -> Option<String> {
    s.repo.files(&s.pr().head()).remove(path)
}

/// Plays the first change once for each write that it makes, with a crash after that write.
async fn despite_any_crash(story: fn() -> Story, check: impl Fn(&Story)) {
    let perfect = story();
    perfect.set_up().await;
    check(&perfect);
    for call in perfect.world.gate().calls().iter().filter(|call| call.write) {
        let s = story();
        s.world.gate().at(call.index, Fault::CrashAfter);
        let (process, event) = (s.world.process(), s.event(EventKind::TicketReady(None)));
        _ = process.run(Engine::new(process.ports(), s.policy.clone()).handle(&event)).await;
        s.ready().await;
        check(&s);
    }
}

fn formatted() -> Story {
    let mut s = Story::new();
    s.listed().format = vec!["fmt".into()];
    s.world.shell().on("fmt", |worktree| {
        worktree.write("a.txt", "code");
        Ok(())
    });
    s.world.agent().on(Implement, |turn| turn.write("a.txt", "code  ").done());
    s
}

#[tokio::test(start_paused = true)]
async fn what_format_changes_joins_the_commit() {
    let s = formatted();
    assert_eq!(s.set_up().await.facts().commits.len(), 1);
    despite_any_crash(formatted, |s| assert_eq!(pushed(s, "a.txt").as_deref(), Some("code"))).await;
}

#[tokio::test(start_paused = true)]
async fn a_formatter_that_fails_stops_nothing_and_leaves_nothing() {
    let s = formatted();
    s.world.shell().on("fmt", |worktree| {
        worktree.write("fmt.cache", "");
        Err("no config".into())
    });
    s.set_up().await;
    assert_eq!((pushed(&s, "fmt.cache"), s.runs(FixVerify)), (None, 0));
}

#[tokio::test(start_paused = true)]
async fn format_leaves_a_persons_commits_as_they_are() {
    let s = formatted();
    let pr = s.set_up().await;
    s.engine().operator().take(&s.target()).await.unwrap();
    let worktree = &s.world.worktrees()[0];
    for (path, text) in [("b.txt", "more"), ("a.txt", "code  ")] {
        worktree.write(path, text);
        worktree.commit(&format!("Write {path}"));
    }
    s.resume().await;
    s.tick().await.is(ACTED);
    let commits = pr.facts().commits.clone();
    let subjects: Vec<_> = commits.iter().filter_map(|it| it.message.lines().next()).collect();
    assert_eq!(subjects[1..], ["Write b.txt", "Write a.txt", "style: format the change"]);
}

fn nesting() -> Story {
    let s = Story::new();
    s.world
        .agent()
        .on(Implement, |turn| turn.write("kit/.git/HEAD", "").write("kit/a", "a").done());
    s.world.agent().on(FixVerify, |turn| {
        turn.worktree.delete("kit/.git/HEAD");
        turn.done()
    });
    s
}

#[tokio::test(start_paused = true)]
async fn a_repository_inside_the_worktree_goes_back_to_the_agent() {
    despite_any_crash(nesting, |s| {
        s.prompt().has("`kit` is a repository of its own");
        assert_eq!((pushed(s, "kit/a"), pushed(s, "kit/.git/HEAD")), (Some("a".into()), None));
        assert!(s.pr().facts().commits[0].message.contains("Workon-Task: implement"));
    })
    .await;

    let s = nesting();
    s.world.agent().on(FixVerify, |turn| turn.done());
    s.ready().await.is(ESCALATED);
    s.notice().has("`kit` is a repository of its own");
    assert_eq!((s.runs(FixVerify), s.repo.pushes().len()), (2, 0));
}

/// A repository whose `verify` fails until `rates.txt` is there.
fn needing_rates(mut s: Story) -> Story {
    s.listed().verify = vec![CHECK.into()];
    s.world.shell().on(CHECK, |it| it.read("rates.txt").map(drop).ok_or("error: no rates".into()));
    s
}

#[tokio::test(start_paused = true)]
async fn a_broken_base_costs_no_run_is_verified_once_and_is_followed() {
    let mut s = needing_rates(Story::new());
    assert!(s.ready().await.is(ESCALATED).report.retry_at.is_some());
    s.tick().await.is(ESCALATED);
    s.notice().has("`make check` fails on `main` too");
    let first = std::mem::replace(&mut s.ticket, s.world.ticket("Add gift cards"));
    s.ready().await.is(ESCALATED);
    assert_eq!(s.world.shell().commands().len(), 3, "once for each change, and once for the base");

    s.ticket = first;
    s.repo.commit("main", &[("other.txt", "")], "bo");
    s.tick().await.is(ESCALATED);
    s.repo.commit("main", &[("rates.txt", "10")], "bo");
    s.tick().await.is(ACTED);
    assert_eq!((s.pr().facts().commits.len(), s.told(), s.runs(FixVerify)), (1, 1, 0));
    assert_eq!((s.runs(Implement), s.status().await.blocked), (2, None));
}

#[tokio::test(start_paused = true)]
async fn an_answer_sends_a_failure_of_the_base_to_the_agent_anyway() {
    let s = needing_rates(Story::new());
    s.world.agent().on(FixVerify, |turn| turn.write("rates.txt", "10").done());
    s.ready().await.is(ESCALATED);
    s.ticket.comment("ana", "Adding the rates is part of this ticket.");
    s.tick().await.is(ACTED);
    s.prompt().has("part of this ticket");
    assert_eq!((s.runs(Implement), s.runs(FixVerify)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_fix_for_a_reviewer_waits_for_a_broken_base_too() {
    let s = needing_rates(Story::with_pr().await.0);
    s.comment("ana", "Rename this.").await.is(ESCALATED);
    s.tick().await.is(ESCALATED);
    s.repo.commit("main", &[("rates.txt", "10")], "bo");
    s.tick().await.is(ACTED);
    assert_eq!((s.runs(AddressFeedback), s.runs(FixVerify), s.repo.pushes().len()), (1, 0, 2));
    assert!(s.pr().our_posts().concat().contains("Fixed in"));
}

#[tokio::test(start_paused = true)]
async fn a_run_for_the_screen_does_not_hide_a_broken_base() {
    let s = needing_rates(nesting());
    s.ready().await.is(ESCALATED);
    s.notice().has("`make check` fails on `main` too");
    assert_eq!(s.runs(FixVerify), 1);
}

#[tokio::test(start_paused = true)]
async fn a_merge_of_a_broken_base_is_kept_until_the_base_is_mended_or_a_person_answers() {
    for is_answered in [false, true] {
        let s = needing_rates(Story::with_pr().await.0);
        s.world.agent().on(FixVerify, |turn| turn.write("rates.txt", "10").done());
        s.conflict();
        s.on(BaseAdvanced).await.is(ESCALATED);
        s.tick().await.is(ESCALATED);
        s.notice().has("`make check` fails on `main` too");
        match is_answered {
            true => _ = s.ticket.comment("ana", "Add the rates here."),
            false => _ = s.repo.commit("main", &[("rates.txt", "10")], "bo"),
        }
        s.tick().await.is(ACTED);
        assert_eq!((s.runs(ResolveConflicts), s.runs(FixVerify)), (1, usize::from(is_answered)));
        assert_eq!((pushed(&s, "rates.txt"), s.status().await.blocked), (Some("10".into()), None));
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_remote_declines_in_an_earlier_commit_is_left_out() {
    let s = Story::new();
    s.repo.protect_secret("till-key");
    s.world.agent().on(Implement, |turn| {
        turn.write("a.txt", "till-key").worktree.commit("Try a key");
        turn.write("a.txt", "none").done()
    });
    s.world.agent().on(FixVerify, |turn| turn.done());
    assert_eq!((s.set_up().await.facts().commits.len(), s.runs(FixVerify)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_profile_can_do_the_review() {
    let mut s = Story::new();
    s.policy.review.before_push = BeforePush::By("critic".into());
    s.ready().await.is(ACTED);
    let profiles: Vec<_> = s.world.agent().tasks().into_iter().map(|it| it.profile).collect();
    assert_eq!(profiles, [None, Some("critic".into())]);
}

#[tokio::test(start_paused = true)]
async fn what_the_remote_declines_goes_back_to_the_agent() {
    let story = || {
        let s = Story::new();
        s.repo.protect_secret("till-key");
        s.world.agent().on(Implement, |turn| turn.write("a.txt", "till-key").done());
        s.world.agent().on(FixVerify, |turn| turn.write("a.txt", "none").done());
        s
    };
    despite_any_crash(story, |s| {
        assert_eq!((pushed(s, "a.txt"), s.told()), (Some("none".into()), 0))
    })
    .await;

    let s = story();
    s.world.agent().on(FixVerify, |turn| turn.done());
    s.ready().await.is(ESCALATED);
    s.prompt().has("a.txt");
    s.notice().has("cannot contain secrets");
}

fn reviewed() -> Story {
    let mut s = Story::new();
    s.policy.review.before_push = BeforePush::Yes;
    s.world.agent().on(ReviewChange, |turn| {
        turn.write("notes.txt", "meddled");
        let gap = Gap::builder()
            .title("Expired codes pass".into())
            .description("No date is compared.".into());
        let review = MilestoneVerdict::builder().health(Health::AtRisk).summary(String::new());
        Ending::Reviewed(review.gaps(vec![gap.build()]).build())
    });
    s
}

#[tokio::test(start_paused = true)]
async fn a_review_has_its_own_conversation_and_its_gaps_go_back_once() {
    let s = reviewed();
    s.set_up().await;
    s.comment("ana", "Rename this.").await.is(ACTED);
    assert_eq!(s.world.agent().kinds(), [Implement, ReviewChange, Implement, AddressFeedback]);
    let tasks = s.world.agent().tasks();
    let memories: Vec<_> = tasks.iter().map(|task| task.memory.as_ref().map(|it| &*it.0)).collect();
    assert_eq!(memories, [None, None, Some("run-1"), Some("run-3")]);
    tasks[1].prompt.has("Add discount codes").has("+implement 1");
    tasks[2].prompt.has("No date is compared.").lacks("refs/workon");
}

#[tokio::test(start_paused = true)]
async fn no_crash_lets_out_what_a_review_changed() {
    despite_any_crash(reviewed, |s| {
        assert_eq!((pushed(s, "notes.txt"), s.repo.pushes().len()), (None, 1))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_review_waits_out_a_usage_limit_and_one_that_fails_holds_up_nothing() {
    let s = reviewed();
    s.world
        .agent()
        .once(ReviewChange, |_| Ending::Unavailable { reason: "no quota".into(), retry_at: None });
    s.world.agent().once(ReviewChange, |_| Ending::Failed("it timed out".into()));
    s.ready().await.is(PAUSED);
    s.wait(minutes(6));
    s.tick().await.is(ACTED);
    assert_eq!(s.world.agent().kinds(), [Implement, ReviewChange, ReviewChange]);
}
