//! Work that is asked for in words, with no ticket.

use workon::{
    WatchOptions,
    item::{Choices, Status},
    target::Target,
};

use crate::harness::*;

const WORDS: &str = "Show the total, with tax.\n\nRound half up.";

async fn ask(s: &Story, plan: bool) -> Target {
    let options = WatchOptions { choices: Choices { plan, profile: None }, ..Default::default() };
    let watching =
        s.engine().operator().watch_prompt(WORDS, None, options).await.expect("it can be asked");
    watching.status.id.as_str().parse().expect("its id is a target")
}

async fn ticks(s: &Story, target: &Target) -> Status {
    for _ in 0..3 {
        s.wait(minutes(1));
        s.tick_on(target).await;
    }
    s.engine().status(target).await.expect("it is tracked")
}

#[tokio::test(start_paused = true)]
async fn a_question_is_in_the_status_until_there_is_a_pull_request_to_put_it_on() {
    let s = Story::new();
    s.world.agent().once(Implement, |_| Ending::NeedsHuman("Which rate?".into()));
    s.world.agent().once(FixCi, |_| Ending::NeedsHuman("Which type?".into()));
    let target = ask(&s, false).await;
    let status = ticks(&s, &target).await;
    assert_eq!((status.message.as_deref(), status.ticket_id), (Some("Which rate?"), None));

    s.engine().operator().tell(&target, "The buyer's.").await.unwrap();
    assert_eq!(ticks(&s, &ask(&s, false).await).await.message, None);
    s.prompt().has("Round half up.").has("The buyer's.");
    s.pr().facts().body.lacks("Ticket: ");
    s.pr().check(Job::failed("test", BROKEN));
    ticks(&s, &target).await;
    s.pr().our_comments().concat().has("Which type?");
    s.pr().comment("ana", "Decimal.");
    ticks(&s, &target).await;

    assert_eq!(s.world.agent().kinds()[..3], [Implement, Implement, FixCi]);
    s.prompt().has("Decimal.").has("Round half up.");
    assert!(s.world.gate().calls().iter().all(|it| it.port != Port::Tracker));
}

#[tokio::test(start_paused = true)]
async fn a_plan_waits_for_a_go_ahead_and_a_wish_not_to_merge_outlasts_it() {
    let s = Story::new();
    let target = ask(&s, true).await;
    ticks(&s, &target).await.message.unwrap_or_default().has("Plan 1.");
    s.engine().operator().tell(&target, "Do not merge this before Monday.").await.unwrap();
    ticks(&s, &target).await;
    assert!(s.repo.prs().is_empty());
    s.engine().operator().tell(&target, "go ahead").await.unwrap();
    ticks(&s, &target).await;
    let asked = s.world.agent().tasks().into_iter().filter(|it| it.kind == AddressFeedback);
    only(only(asked.collect()).items).body.has("Monday");
}

#[tokio::test(start_paused = true)]
async fn the_same_words_get_another_pull_request_only_after_one_was_closed() {
    let s = Story::new();
    ticks(&s, &ask(&s, false).await).await;
    s.world.forget();
    let target = ask(&s, false).await;
    ticks(&s, &target).await;
    assert_eq!(s.repo.prs().len(), 1);
    s.pr().close();
    ticks(&s, &target).await;

    ticks(&s, &ask(&s, false).await).await;
    s.pr().merge();
    ticks(&s, &target).await;
    ticks(&s, &ask(&s, false).await).await;
    assert_eq!((s.repo.prs().len(), s.runs(Implement), s.items().await), (2, 2, 1));
}
