//! The way through the stages, and what is said on it.

use workon_core::policy::Credentials;

use super::*;

#[tokio::test(start_paused = true)]
async fn solo_goes_from_the_operator_to_a_closed_plan() {
    let (s, pr) = begun(Mode::Solo, |_| ()).await;
    let status = s.status().await;
    assert_eq!((status.stage, status.awaiting), (PublicReviewRequested, vec!["ana".into()]));
    assert_eq!(
        (pr.facts().draft, pr.requested(), s.shut_gates().await),
        (false, vec!["ana".into()], vec![6])
    );
    only(marked(&pr, "plan")).body.has("- [x] Nothing conflicts").has("- [ ] It is approved");
    let (line, calls) = s.requests(s.on(Comment)).await;
    line.is(NOTHING);
    assert_eq!(calls.len(), 1);

    pr.approve("ana");
    assert_eq!((s.rest().await, is_merged(&pr)), (ReadyForMerge, false));
    pr.merge();
    assert_eq!(s.rest().await, Done);
    let plan = only(marked(&pr, "plan"));
    assert!(plan.body.ends_with("\n\nShipped.") && plan.our_reactions == [Reaction::Rocket]);
    let told = s.ticket.our_comments();
    let moves =
        told.iter().filter_map(|text| text.strip_prefix("State: ")?.split_once("\nRationale: "));
    assert_eq!(
        Vec::from_iter(moves.map(|(states, _)| states)),
        ["available → in-progress", "in-progress → in-review", "in-review → delivered"]
    );
    let log = s.log().await;
    let waits = log.iter().filter(|it| it.contains(" WAIT ") || it.contains("| the wait for"));
    let kinds: Vec<_> = waits.filter_map(|entry| entry.split(' ').nth(1)).collect();
    assert_eq!(kinds, ["WAIT", "RESUME", "WAIT", "RESUME"], "{log:#?}");
}

#[tokio::test(start_paused = true)]
async fn the_team_is_asked_once_the_operator_has_cleared_the_draft() {
    let (s, pr) = begun(Mode::Team, merging).await;
    pr.comment("ana", "Ship it!");
    assert_eq!((s.rest().await, pr.facts().draft), (PrivateReviewApproved, true));
    pr.clear_draft("ana");
    assert_eq!(
        (s.rest().await, s.status().await.awaiting),
        (PublicReviewRequested, vec!["bo".into()])
    );

    pr.review("bo", ChangesRequested, "Handle the empty cart.");
    assert_eq!((s.rest().await, rounds(&pr)), (PublicReviewRequested, 2));
    assert_eq!(pr.requested(), ["ana", "bo"]);
    pr.approve("bo");
    assert_eq!((s.rest().await, s.shut_gates().await), (PublicReviewRequested, vec![6]));
    pr.approve("ana");
    assert_eq!((s.rest().await, is_merged(&pr), s.writes("clear_draft")), (Done, true, 0));
}

#[tokio::test(start_paused = true)]
async fn a_bots_finding_is_repaired_in_place_and_a_persons_starts_a_new_round() {
    let (s, pr) = begun(Mode::Solo, |_| ()).await;
    let thread = pr.thread(CODEX, "This can overflow.");
    assert_eq!(
        (s.rest().await, rounds(&pr), thread.is_resolved()),
        (PublicReviewRequested, 1, false)
    );
    pr.thread("ana", "Name this.");
    s.on(Comment).await.is(ACTED);
    assert_eq!(s.status().await.stage, PublicReviewCommented);
    assert_eq!(
        (s.rest().await, rounds(&pr), pr.requested()),
        (PublicReviewRequested, 2, vec!["ana".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn copilot_is_asked_until_it_is_content_or_silent() {
    for silent in [false, true] {
        let (s, pr) = begun(Mode::Solo, |s| s.policy.review.copilot = true).await;
        pr.thread(COPILOT, "This can overflow.");
        assert_eq!((s.rest().await, s.writes("request_review")), (CopilotReviewRequested, 2));
        assert!(pr.facts().draft);
        match silent {
            true => s.wait(minutes(30)),
            false => drop(pr.review(COPILOT, Commented, "")),
        }
        assert_eq!(s.rest().await, PublicReviewRequested);
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_shared_account_posts_are_signed_and_unsigned_ones_are_the_operators() {
    let (s, pr) = begun(Mode::Solo, |s| {
        (s.policy.review.operator, s.policy.review.credentials) =
            (ROBOT.into(), Credentials::Shared);
    })
    .await;
    pr.comment(ROBOT, "Handle the empty cart.");
    assert_eq!(
        (s.rest().await, rounds(&pr), s.writes("request_review")),
        (PublicReviewRequested, 2, 0)
    );
    let signed = pr.our_posts().iter().filter(|post| post.contains("Posted by workon")).count();
    let notices = s.ticket.our_comments().iter().filter(|it| it.contains("to review")).count();
    assert_eq!((signed, notices), (4, 2));
    engagement(&pr).react(ROBOT, Reaction::ThumbsUp);
    assert_eq!(s.rest().await, ReadyForMerge);
}

#[tokio::test(start_paused = true)]
async fn an_annotation_on_a_changed_line_is_feedback_once_and_settled_in_the_log() {
    let s = story(Mode::Solo);
    s.repo.ci(|_| {
        let lint = Job::passed("test").annotation("cart.rs", 2, "unused variable");
        vec![lint.annotation("cart.rs", 9, "beyond the change").annotation("README.md", 1, "old")]
    });
    s.world.agent().once(Implement, |turn| turn.write("cart.rs", "a\nb\n").done());
    let pr = s.set_up().await;
    assert_eq!((s.rest().await, s.runs(AddressFeedback)), (PublicReviewRequested, 1));
    s.prompt().has("annotation:").has("unused variable").lacks("beyond the change");
    assert_eq!(pr.our_posts().len(), 2, "only the plan and the engagement");
    s.log().await.concat().has("settled annotation:");
}

#[tokio::test(start_paused = true)]
async fn a_closed_pull_request_has_shipped_only_if_the_base_has_its_changes() {
    for (copied, last_line, state) in
        [(true, "Shipped.", "Delivered"), (false, "Declined.", "In Review")]
    {
        let (s, pr) = begun(Mode::Solo, |_| ()).await;
        let files = s.repo.files(&pr.head());
        let files = files.iter().filter(|_| copied).map(|(path, text)| (&**path, &**text));
        s.repo.commit("main", &Vec::from_iter(files.chain([("NEWS.md", "news\n")])), "bo");
        pr.close();
        assert_eq!((s.rest().await, s.ticket.state().as_str()), (Done, state));
        assert_eq!(only(marked(&pr, "plan")).body.lines().last(), Some(last_line));
    }
}
