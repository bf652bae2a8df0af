//! Taking over a ticket from a state file.

use serde_json::{Value, json};
use workon::{Refusal, import::parse};

use crate::harness::*;

/// Imports the story's ticket and pull request, with these fields changed.
async fn import(s: &Story, changes: Value) -> Result<(), Refusal> {
    let mut file = json!({
        "ticketId": "ENG-1", "repoSlug": "acme/shop", "prNumber": 1, "phase": "watch",
        "branchName": "feat/codes", "baseBranch": "main", "worktreePath": "/home/ana/codes",
    });
    changes.as_object().into_iter().flatten().for_each(|(key, value)| file[key] = value.clone());
    let imported = parse(file.to_string().as_bytes()).expect("the file is valid");
    s.engine().operator().import(imported).await
}

fn story() -> (Story, workon_sim::PrHandle) {
    let s = Story::new();
    s.ticket.move_to("In Progress").assign(ROBOT);
    let pr = s.repo.open_pr("feat/codes");
    (s, pr)
}

#[tokio::test(start_paused = true)]
async fn the_watermark_covers_earlier_bots_and_no_people() {
    let (s, pr) = story();
    pr.thread(CODEX, "This can overflow.");
    let persons = pr.comment("ana", "Rename this.");
    s.wait(minutes(1));
    let (handled, same_second) =
        (pr.comment(CODEX, "So can this."), pr.comment(CODEX, "And this."));
    let watermark = json!({
        "lastAddressedCommentISO": handled.facts().created_at,
        "lastAddressedCommentIds": [handled.key()],
    });
    import(&s, watermark).await.unwrap();

    s.on(Comment).await.is(ACTED);

    let asked = only(s.world.agent().tasks()).items.into_iter().map(|item| item.key);
    assert_eq!(asked.collect::<Vec<_>>(), [persons.key(), same_second.key()]);
    assert_eq!(s.state().await.last_addressed_comment_ids, [handled.key(), same_second.key()]);
}

#[tokio::test(start_paused = true)]
async fn a_half_finished_setup_takes_only_the_steps_that_are_left() {
    let (s, pr) = story();
    pr.comment(ROBOT, "@codex review");
    let steps = json!({ "phase": "setup", "ticketTransitionedToInProgress": true });
    import(&s, steps).await.unwrap();

    s.tick().await.is(ACTED).under("ticket-ready");

    assert_eq!((pr.our_comments().len(), s.runs(Implement)), (1, 0));
    assert_eq!((pr.facts().labels, s.ticket.state()), (vec!["agentic".into()], "In Review".into()));
}

#[tokio::test(start_paused = true)]
async fn a_spent_rerun_and_a_spent_fix_stay_spent() {
    for (field, log) in [("lastRetriedCheckRunId", FLAKE), ("lastFixedCheckRunId", BROKEN)] {
        let (mut s, pr) = story();
        s.policy.limits.ci_fixes = 1;
        let check = pr.check(Job::failed("test", log));
        import(&s, json!({ field: check.to_string() })).await.unwrap();

        s.on(CiFailure).await.is(ESCALATED);

        assert_eq!((s.repo.reruns().len(), s.runs(FixCi)), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_announced_is_not_announced_again() {
    let (s, pr) = story();
    pr.check(Job::passed("test"));
    import(&s, json!({ "convergenceCommentPosted": true })).await.unwrap();
    s.wait(minutes(60));
    s.tick().await.is("noop:already-converged");

    let (s, pr) = story();
    pr.merge();
    let ended = json!({ "phase": "teardown", "teardown": { "finalCommentPosted": true } });
    import(&s, ended).await.unwrap();
    s.on(Merged).await.is("noop:already-torn-down");
    assert_eq!(s.told(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_file_never_replaces_what_is_tracked() {
    let (s, _) = Story::with_pr().await;
    let before = s.state().await;

    import(&s, json!({})).await.unwrap_err().to_string().has("tracked already");
    assert!(import(&s, json!({ "ticketId": "ENG-2" })).await.is_err());

    assert_eq!((s.state().await, s.items().await), (before, 1));
}

fn file() -> Value {
    json!({
        "ticketId": "ENG-12", "worktreePath": "/home/ana/codes", "branchName": "feat/codes",
        "baseBranch": "main", "repoSlug": "acme/shop", "prNumber": 7, "phase": "watch",
        "convergenceCommentPosted": true,
        "lastHandledEventTs": "2027-01-04T04:15:00-05:00", "lastHandledEventType": "pr-comment",
        "lastAddressedCommentISO": "2027-01-04T09:00:00Z",
        "lastAddressedCommentIds": ["issue:1", "review:1"],
    })
}

fn with(field: &str, value: Value) -> String {
    let mut file = file();
    file[field] = value;
    file.to_string()
}

#[tokio::test(start_paused = true)]
async fn a_file_is_shown_as_it_was_imported_however_it_was_spelled() {
    for text in [
        file().to_string(),
        format!("\u{feff}{:#}\n", file()).replace('\n', "\r\n"),
        with("ticketId", json!("eng-12")),
        with("prNumber", json!("7")),
        with("lastAddressedCommentISO", json!("2027-01-04T10:00:00+01:00")),
        with("lastFixedCheckRunId", json!("")),
        with("teardown", json!(null)),
        with("somethingNew", json!(1)),
    ] {
        let engine = Story::new().engine();
        let handover = parse(text.as_bytes()).unwrap();
        engine.operator().import(handover.clone()).await.unwrap();
        assert_eq!(
            json!(engine.inspect().state(&handover.ticket).await.unwrap()),
            file(),
            "{text}"
        );
    }
}

#[test]
fn a_refusal_names_the_field() {
    for (field, value) in [
        ("ticketId", json!(null)),
        ("phase", json!("done")),
        ("prNumber", json!(-7)),
        ("prNumber", json!(null)),
        ("repoSlug", json!("shop")),
        ("lastAddressedCommentISO", json!("Monday")),
        ("lastAddressedCommentIds", json!(["comment:1"])),
        ("codexReviewInvited", json!("yes")),
    ] {
        let refusal = parse(with(field, value).as_bytes()).unwrap_err().to_string();
        assert!(refusal.contains(field), "{refusal}");
    }
}
