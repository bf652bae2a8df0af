//! `pr-comment`.

use workon_core::{
    facts::{Reaction, ReviewState},
    policy::Resolve,
};
use workon_sim::CODERABBIT;

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn a_fix_is_pushed_and_then_named_in_its_thread() {
    let (s, pr) = Story::with_pr().await;
    let thread = pr.thread(CODEX, "This can overflow.");

    s.on(Comment).await.is(ACTED);

    let reply = only(thread.our_replies());
    assert!(reply.starts_with("<!-- workon-event-reply -->\n<!-- ") && reply.ends_with("\nDone."));
    reply.has(pr.head().as_str());
    assert!(thread.is_resolved());
    assert!(s.repo.message(&pr.head()).starts_with("fix: address reviewer feedback\n"));
    assert_eq!(s.state().await.last_addressed_comment_ids, [thread.first().key()]);
    assert_eq!((s.told(), s.world.tickets().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_persons_edit_reopens_a_comment_once_and_a_bots_does_not() {
    let (s, pr) = Story::with_pr().await;
    let posts = [
        pr.comment("ana", "Rename this."),
        pr.thread("bo", "Add a test.").first(),
        pr.review("ana", ReviewState::ChangesRequested, "Split this."),
    ];
    let bots = pr.comment(CODEX, "This can overflow.");
    s.on(Comment).await.is(ACTED);

    s.wait(minutes(1));
    bots.edit("This can overflow. (Addressed.)");
    s.on(Comment).await.is(NOTHING);

    for post in posts {
        post.edit("And the docs too.");
        s.on(Comment).await.is(ACTED);
        assert_eq!(only(s.world.agent().tasks().pop().unwrap().items).key, post.key());
    }
    s.world.forget();
    s.on(Comment).await.is(NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_edit_during_the_agents_run_stays_open() {
    let (s, pr) = Story::with_pr().await;
    let comment = pr.comment("ana", "Call it `total`.");
    s.world.agent().once(AddressFeedback, move |turn| {
        comment.edit("Call it `sum`.");
        turn.usual()
    });

    s.on(Comment).await.is(ACTED);
    s.on(Comment).await.is(ACTED);

    s.prompt().has("`sum`");
    s.on(Comment).await.is(NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_follow_up_reaches_the_agent_with_its_thread() {
    let (s, pr) = Story::with_pr().await;
    let thread = pr.thread("ana", "Why a float?");
    s.world.agent().on(AddressFeedback, |turn| turn.decide(ReplyDecision::Answered));
    s.on(Comment).await.is(ACTED);

    thread.reply("ana", "Then say so in a comment.");
    s.on(Comment).await.is(ACTED);

    s.prompt().has("Why a float?").has("It is meant to work that way.").has("Then say so");
    assert_eq!((thread.our_replies().len(), s.repo.pushes().len()), (2, 1));
    assert!(!thread.is_resolved());
}

#[tokio::test(start_paused = true)]
async fn threads_are_resolved_as_the_setting_says() {
    for (resolve, resolved) in [(Resolve::All, true), (Resolve::None, false)] {
        let (mut s, pr) = Story::with_pr().await;
        s.policy.review.resolve = resolve;
        let threads = [pr.thread("ana", "Rename this."), pr.thread(CODEX, "This can overflow.")];

        s.on(Comment).await.is(ACTED);

        assert_eq!(threads.map(|thread| thread.is_resolved()), [resolved; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_thanks_us_for_the_fix_costs_no_run() {
    let (mut s, pr) = Story::with_pr().await;
    s.policy.review.resolve = Resolve::None;
    let thread = pr.thread(CODERABBIT, "This can overflow.");
    s.on(Comment).await.is(ACTED);

    thread.reply(CODERABBIT, "`@robot`, that settles it.\n\n<!-- <review_comment_addressed> -->");

    s.on(Comment).await.is(NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_long_reply_fits_mentions_nobody_and_keeps_its_last_line() {
    let (s, pr) = Story::with_pr().await;
    let comment = pr.comment("ana", "Use a macro.");
    s.world.agent().once(AddressFeedback, |turn| {
        let mut verdict = turn.verdict(|_| ReplyDecision::Declined);
        verdict.replies[0].text = format!("Ask @bo.\n```\n{}", "€ ".repeat(50_000));
        Ending::Done(verdict)
    });

    s.on(Comment).await.is(ACTED);

    let reply = pr.our_comments().pop().unwrap();
    assert!(reply.len() <= 65_536 && reply.ends_with("\nDeclined.") && !reply.contains("@bo"));
    assert_eq!(comment.our_reactions(), [Reaction::ThumbsDown]);
}

#[tokio::test(start_paused = true)]
async fn what_the_agent_keeps_skipping_escalates_and_holds_up_no_other_comment() {
    let (s, pr) = Story::with_pr().await;
    let skipped = pr.comment("ana", "Rewrite it all.").key();
    s.world.agent().on(AddressFeedback, move |turn| {
        let mut verdict = turn.verdict(|_| ReplyDecision::Answered);
        verdict.replies.retain(|reply| reply.key != skipped);
        Ending::Done(verdict)
    });

    s.comment("bo", "Why a float?").await.is(ACTED);
    s.tick().await.is(ESCALATED);
    s.tick().await.is(ESCALATED);
    s.comment("bo", "And why signed?").await.is(ACTED);
    s.tick().await.is(ESCALATED);

    s.notice().has("ana");
    assert_eq!(s.runs(AddressFeedback), 3);
}

#[tokio::test(start_paused = true)]
async fn a_persons_comment_ends_a_row_of_bot_rounds() {
    let (mut s, _) = Story::with_pr().await;
    s.policy.limits.bot_rounds = 2;
    for author in [CODEX, CODEX, "ana", CODEX, CODEX] {
        s.comment(author, "This can overflow.").await.is(ACTED);
    }
    s.comment(CODEX, "This can overflow.").await.is(ESCALATED);
}

#[tokio::test(start_paused = true)]
async fn a_failed_permission_lookup_is_not_read_as_a_stranger() {
    let (s, _) = Story::with_pr().await;
    s.break_port(Port::Forge, "can_write", Fault::FailBefore);
    s.comment("ana", "Rename this.").await.is("pre-check-error");

    s.world.gate().heal();
    s.on(Comment).await.is(ACTED);
}
