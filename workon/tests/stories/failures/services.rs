//! Services that repeat themselves, fail or differ from the usual.

use chrono::FixedOffset;
use workon_core::{
    event::Event,
    facts::{Role, StateKind::*},
    ports::{PortError, Store as _},
};

use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn repeated_delivery() {
    let s = Story::new();

    let (a, b, c) = tokio::join!(s.ready(), s.ready(), s.ready());
    s.world.kill();
    let lines = [a, b, c, s.ready().await];

    let mut results = lines.map(|line| line.report.outcome.to_string());
    results.sort();
    assert_eq!(results[..2], [ACTED, "noop:already-set-up"]);
    assert_eq!((s.runs(Implement), s.world.worktrees().len(), s.repo.prs().len()), (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn finished_work_restarted() {
    let (s, pr) = Story::with_pr().await;
    pr.merge();
    s.ticket.move_to("Todo");
    let (branches, history) = (s.repo.branches(), s.ticket.history());

    s.ready().await.is("noop:already-set-up");
    s.world.forget();
    s.ready().await.is("noop:already-set-up");

    assert_eq!((s.repo.branches(), s.ticket.history(), s.runs(Implement)), (branches, history, 1));
}

#[tokio::test(start_paused = true)]
async fn lost_answer() {
    let s = Story::new();
    for method in ["open_pr", "comment", "reply"] {
        s.world.gate().once(move |call| call.is(Port::Forge, method), Fault::FailAfter);
    }
    s.ready().await;
    s.ready().await;
    let thread = s.pr().thread("ana", "Rename this.");
    s.on(Comment).await.is(ACTED);

    assert_eq!((s.repo.prs().len(), s.runs(Implement)), (1, 1));
    assert_eq!((s.pr().our_comments().len(), thread.our_replies().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn quota_storm() {
    let (s, pr) = Story::with_pr().await;
    pr.check(Job::failed("test", BROKEN));
    for (port, method) in [(Port::Forge, "snapshot"), (Port::Ci, "checks"), (Port::Ci, "evidence")]
    {
        s.break_port(port, method, Fault::RateLimit(minutes(20)));
        for _ in 0..6 {
            let report = s.tick().await.report;
            assert!(!report.outcome.is_success());
            assert_eq!(report.retry_at, Some(s.world.now() + minutes(20)));
        }
        s.world.gate().heal();
    }

    assert_eq!((s.told(), s.runs(FixCi)), (0, 0));
    s.tick().await.is(ACTED);
}

#[tokio::test(start_paused = true)]
async fn linears_limit() {
    let (s, _) = Story::with_pr().await;
    s.break_port(Port::Tracker, "ticket", Fault::RateLimit(minutes(20)));

    let line = s.tick().await;

    assert_eq!(line.is("pre-check-error").report.retry_at, Some(s.world.now() + minutes(20)));
    assert_eq!((s.status().await.stopped, s.told()), (false, 0));
}

#[tokio::test(start_paused = true)]
async fn token_expires() {
    let (s, _) = Story::with_pr().await;
    let expired = Fault::Error(PortError::misconfigured("the token has expired"));
    s.world.gate().once(|call| call.is(Port::Git, "push"), expired);
    s.comment("ana", "Rename this.").await.is("error");

    s.on(Comment).await.is(ACTED);

    assert_eq!((s.runs(AddressFeedback), s.repo.pushes().len()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn secret_in_a_comment() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let (s, pr) = Story::with_pr().await;
    s.repo.refuse_pushes(Some(&format!("https://x-access-token:{token}@github.com said no")));

    let line = s.fail_ci(&format!("{BROKEN}\nGH_TOKEN={token}")).await;

    line.is(ESCALATED);
    let stored = s.world.store().changed(Default::default(), 10).await.unwrap();
    let log = s.engine().log(&s.target()).await.unwrap();
    let everything = (line, s.notice(), pr.our_posts(), s.prompt(), stored, log);
    format!("{everything:?}").has("said no").lacks(&token);
}

#[tokio::test(start_paused = true)]
async fn time_zones() {
    let (s, pr) = Story::with_pr().await;
    let ready_at = |offset_hours: i32, at: workon_core::Timestamp| {
        let ts =
            at.with_timezone(&FixedOffset::east_opt(offset_hours * 3600).unwrap()).to_rfc3339();
        let json = serde_json::json!({ "type": "ticket-ready", "ticketId": "ENG-1", "ts": ts, "payload": {} });
        Event::parse("ENG-1", json.to_string().as_bytes()).unwrap()
    };
    pr.close();
    let closed = s.world.now();
    s.wait(minutes(20));

    s.deliver(&ready_at(9, closed - minutes(20))).await.is("stale");
    s.deliver(&ready_at(-5, closed + minutes(20))).await.is(ACTED);

    assert_eq!(s.repo.prs().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn custom_states() {
    for (configured, expected) in [(None, "QA"), (Some("doing"), "Doing")] {
        let mut s = Story::new();
        let states =
            [("Todo", Unstarted), ("QA", Started), ("Doing", Started), ("Done", Completed)];
        s.world.team("OPS", &states);
        s.ticket = s.world.ticket_in("OPS", "Rotate the keys");
        if let Some(name) = configured {
            s.policy.roles.set(Role::InProgress, vec![name.into()]);
        }

        s.set_up().await.merge();
        s.on(Merged).await.is(ACTED);

        assert_eq!(s.ticket.history(), ["Todo", expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn reopened_pr() {
    let (s, pr) = Story::with_pr().await;
    pr.close();
    s.on(Closed).await.is(ACTED);
    pr.reopen();
    s.comment("ana", "Rename this.").await.is(ACTED);
    pr.close();
    s.wait(minutes(1));
    pr.reopen();
    pr.merge();

    s.on(Merged).await.is(ACTED);
    s.on(Merged).await.is("noop:already-torn-down");

    let told = ["PR #1 closed without merging (acme/shop).", "PR #1 merged into acme/shop."];
    assert_eq!(s.ticket.our_comments(), told);
}
