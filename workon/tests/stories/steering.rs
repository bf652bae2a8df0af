//! Commands in comments, `workon tell` and `workon take`.

use workon::{Refusal, target::Target};

use crate::harness::*;

const QUESTION: &str = "Per order, or per item?";

/// The agent begins, and then asks.
async fn asking() -> Story {
    let s = Story::new();
    s.world.agent().once(Implement, |turn| {
        turn.write("begun.txt", "most of it");
        Ending::NeedsHuman(QUESTION.into())
    });
    s.ready().await.is(ESCALATED);
    s
}

async fn ticks(s: &Story, count: usize) {
    for _ in 0..count {
        s.wait(minutes(1));
        s.tick().await;
    }
}

fn acknowledgements(texts: Vec<String>) -> usize {
    texts.iter().filter(|it| it.contains("Stopped, with") || it.contains("Carrying on.")).count()
}

#[tokio::test(start_paused = true)]
async fn a_comment_stops_the_item_and_another_resumes_it() {
    for on_ticket in [true, false] {
        let (s, pr) = Story::with_pr().await;
        let say = |who, text| match on_ticket {
            true => drop(s.ticket.comment(who, text)),
            false => drop(pr.comment(who, text)),
        };
        say("mallory", "workon stop");
        ticks(&s, 1).await;
        assert!(!s.status().await.stopped);

        say("bo", "@Workon stop. That is the wrong table.");
        ticks(&s, 2).await;
        assert_eq!((s.status().await.stopped, s.runs(AddressFeedback)), (true, 0));

        say("ana", "/workon resume");
        ticks(&s, 3).await;
        assert_eq!((s.status().await.stopped, s.runs(AddressFeedback)), (false, 1));
        s.prompt().has("the wrong table").lacks("/workon resume");
        let said = if on_ticket { s.ticket.our_comments() } else { pr.our_posts() };
        assert_eq!(acknowledgements(said), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_the_operator_undid_is_not_obeyed_again() {
    let (s, _) = Story::with_pr().await;
    s.ticket.comment("ana", "workon stop");
    s.tick().await.is("noop:stopped");
    s.resume().await;
    ticks(&s, 2).await;
    assert!(!s.status().await.stopped);
}

#[tokio::test(start_paused = true)]
async fn a_comment_resumes_a_stopped_item_that_was_closed_and_reopened() {
    let (s, pr) = Story::with_pr().await;
    s.ticket.comment("ana", "workon stop");
    s.tick().await.is("noop:stopped");
    pr.close();
    ticks(&s, 1).await;
    pr.reopen();
    pr.comment("ana", "Please rename it.");
    s.on(ConvergenceCheck).await.is("noop:stopped");
    assert_eq!(s.runs(AddressFeedback), 0);

    s.ticket.comment("ana", "workon resume");
    ticks(&s, 3).await;
    assert_eq!((s.status().await.stopped, s.runs(AddressFeedback)), (false, 1));
}

#[tokio::test(start_paused = true)]
async fn a_new_store_keeps_a_stop_and_acknowledges_nothing_again() {
    for (commands, stopped) in
        [(&["workon stop"][..], true), (&["workon stop", "workon resume"], false)]
    {
        let (s, pr) = Story::with_pr().await;
        for command in commands {
            pr.comment("ana", command);
            ticks(&s, 1).await;
        }
        s.world.forget();
        s.on(ConvergenceCheck).await;
        ticks(&s, 2).await;
        let outcome = (s.status().await.stopped, acknowledgements(pr.our_posts()));
        assert_eq!(outcome, (stopped, commands.len()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_a_run_keeps_its_work_from_being_pushed() {
    let s = Story::new();
    let ticket = s.ticket.clone();
    s.world.agent().once(Implement, move |turn| {
        ticket.comment("ana", "workon stop");
        turn.usual()
    });
    s.ready().await.is("noop:stopped");
    assert!(s.repo.pushes().is_empty());
    s.ticket.comment("ana", "workon resume");
    ticks(&s, 2).await;
    assert_eq!((s.repo.prs().len(), s.runs(Implement)), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_command_gets_one_reply_and_no_run() {
    let (s, pr) = Story::with_pr().await;
    pr.comment("ana", "/workon pause");
    ticks(&s, 3).await;
    let replies = pr.our_posts().into_iter().filter(|it| it.contains("not a command")).count();
    assert_eq!((replies, s.runs(AddressFeedback), s.status().await.stopped), (1, 0, false));
}

#[tokio::test(start_paused = true)]
async fn what_is_told_answers_a_question_and_is_feedback_afterwards() {
    let s = asking().await;
    s.status().await.waiting_on.has(QUESTION);
    s.wait(minutes(1));
    s.engine().operator().tell(&s.target(), "\u{feff}Per order.\r\n").await.unwrap();
    ticks(&s, 2).await;
    s.prompt().has(QUESTION).has("Per order.");

    s.engine().operator().tell(&s.target(), "Cap it at fifty dollars.").await.unwrap();
    ticks(&s, 3).await;
    s.prompt().has("fifty dollars");
    assert_eq!(s.world.agent().kinds(), [Implement, Implement, AddressFeedback]);
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_with_no_ticket_can_be_told_too() {
    let s = Story::new();
    let pr = s.repo.open_pr("tidy");
    let target = s.watch(Target::Pr(pr.pr_ref())).await;
    s.engine().operator().tell(&target, "Rename it.").await.unwrap();
    for _ in 0..3 {
        s.tick_on(&target).await;
    }
    assert_eq!((s.runs(AddressFeedback), pr.our_posts().len()), (1, 1));
    for text in [" ".into(), "a".repeat(20_000)] {
        assert!(matches!(
            s.engine().operator().tell(&target, &text).await,
            Err(Refusal::BadMessage)
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_person_leaves_in_a_taken_worktree_is_shipped_with_no_run() {
    let s = asking().await;
    assert!(s.engine().operator().take(&s.target()).await.unwrap().stopped);
    s.world.worktrees()[0].write("by-hand.txt", "the rest");
    s.engine().operator().take(&s.target()).await.unwrap();
    ticks(&s, 1).await;
    assert!(s.repo.pushes().is_empty());

    s.resume().await;
    ticks(&s, 2).await;
    let files = s.repo.files(&s.pr().head());
    assert!(files.contains_key("begun.txt") && files.contains_key("by-hand.txt"), "{files:?}");
    assert_eq!((s.world.agent().kinds(), s.status().await.blocked), (vec![Implement], None));
}

#[tokio::test(start_paused = true)]
async fn a_taken_pull_request_gets_the_persons_change_or_none() {
    for (is_changed, pushes) in [(true, 2), (false, 1)] {
        let (s, _) = Story::with_pr().await;
        s.engine().operator().take(&s.target()).await.unwrap();
        if is_changed {
            s.world.worktrees()[0].write("by-hand.txt", "more");
        }
        s.resume().await;
        ticks(&s, 2).await;
        assert_eq!(
            (s.repo.pushes().len(), s.runs(Implement), s.status().await.blocked),
            (pushes, 1, None)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_to_a_reviewer_leaves_the_thread_open() {
    let (mut s, pr) = Story::with_pr().await;
    s.policy.review.resolve = workon::policy::Resolve::All;
    s.world.agent().once(AddressFeedback, |turn| turn.decide(ReplyDecision::Question));
    let thread = pr.thread("ana", "Use the right format.");
    ticks(&s, 2).await;
    only(thread.our_replies()).has("Which one").lacks("Done.");
    assert!(!thread.is_resolved());
    thread.reply("ana", "The Swiss one.");
    ticks(&s, 2).await;
    assert!(thread.is_resolved());
}

#[tokio::test(start_paused = true)]
async fn a_comment_does_not_make_it_say_again_that_ci_is_slow() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::running("test"));
    ticks(&s, 1).await;
    s.wait(minutes(180));
    ticks(&s, 1).await;
    s.ticket.comment("ana", "The runners are down.");
    ticks(&s, 3).await;
    let told = s.ticket.our_comments().into_iter().filter(|it| it.contains("has not finished"));
    assert_eq!(told.count(), 1);
}
