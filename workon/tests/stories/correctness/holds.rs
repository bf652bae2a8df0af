//! A merge needs everybody's last word.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_token_that_could_bypass_the_rules_does_not() {
    let (s, _) = in_review(|s| _ = s.repo.require_approvals(2).let_us_bypass_rules()).await;
    s.approved_by("ana");
    assert!(!s.merges().await);
    s.why_waiting().await.has("rules");
    s.approved_by("bo");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn the_daemon_waits_in_silence_while_the_forge_works_out_whether_it_can_merge() {
    let (s, pr) = in_review(|_| ()).await;
    let told = s.told();
    pr.set_mergeability_known(false);
    s.approved_by("ana");
    s.serve().await;
    assert_eq!((pr.state(), s.told(), s.status().await.blocked), (PrState::Open, told, None));

    pr.set_mergeability_known(true);
    sleep(minutes(1)).await;
    assert!(matches!(pr.state(), PrState::Merged(_)));
}

#[tokio::test(start_paused = true)]
async fn a_hold_label_holds_the_merge_until_it_goes() {
    for label in ["WIP", "On Hold", "do not merge yet", "DO-NOT-MERGE/db", "blocked", "Hold"] {
        let (s, pr) = in_review(|_| ()).await;
        pr.label(label).label("unblocked").label("threshold").label("wiped");
        s.approved_by("ana");
        assert!(!s.merges().await, "{label}");
        s.why_waiting().await.has(label);
        pr.unlabel(label);
        assert!(s.merges().await, "{label}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_keeps_it_out_of_the_merge_queue_too() {
    let (s, pr) = in_review(|s| _ = s.repo.require_queue()).await;
    pr.label("hold");
    s.approved_by("ana");
    s.work().await;
    assert!(!pr.facts().queued);
    pr.unlabel("hold");
    s.work().await;
    assert!(pr.facts().queued);
}

#[tokio::test(start_paused = true)]
async fn what_happens_after_the_look_that_chose_to_merge_still_stops_it() {
    let deeds: [fn(&World); 6] = [
        |it| _ = it.repo().pr(1).label("wip"),
        |it| _ = it.repo().pr(1).review("bo", ChangesRequested, ""),
        |it| _ = it.repo().pr(1).comment("bo", "Wait, the rate is wrong."),
        |it| _ = it.repo().pr(1).check(Job::running("audit")),
        |it| _ = it.tickets()[0].move_to("Canceled"),
        |it| _ = it.tickets()[0].comment("bo", "Wait, the rate is wrong."),
    ];
    for (nth, deed) in deeds.into_iter().enumerate() {
        let (mut s, pr) = in_review(|s| s.policy.review.merge = None).await;
        s.approved_by("ana");
        s.work().await;
        s.policy.review.merge = Some(MergeMethod::Squash);
        let mut has_looked = false;
        let after_the_look = move |call: &workon_sim::Call| {
            let is_due = has_looked;
            has_looked |= call.is(Port::Forge, "snapshot");
            is_due
        };
        s.world.gate().before(after_the_look, deed);
        s.tick().await;
        assert_eq!(pr.state(), PrState::Open, "deed {nth}");
    }
}

#[tokio::test(start_paused = true)]
async fn feedback_with_or_after_the_approval_needs_a_new_one_which_is_asked_for_once() {
    let deeds: [fn(&Story); 5] = [
        |s| _ = s.pr().comment("bo", "What about half a cent?"),
        |s| _ = s.pr().thread("bo", "What about half a cent?"),
        |s| _ = s.pr().review("ana", Approved, "Fine, if half a cent is handled."),
        |s| _ = s.ticket.comment("bo", "What about half a cent?"),
        |s| _ = s.ticket.describe("Half a cent is rounded down."),
    ];
    for (nth, deed) in deeds.into_iter().enumerate() {
        let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Answered)).await;
        s.approved_by("ana");
        deed(&s);
        assert!(!s.merges().await && !s.merges().await, "deed {nth}");
        assert_eq!((s.runs(AddressFeedback), pr.requested()), (1, vec!["ana".into()]));
        assert_eq!(s.times_said("approve it again"), 1, "deed {nth}");
        s.approved_by("ana");
        assert!(s.merges().await, "deed {nth}");
    }
}

#[tokio::test(start_paused = true)]
async fn late_feedback_still_holds_the_merge_after_the_store_is_lost() {
    for on_ticket in [false, true] {
        let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Answered)).await;
        s.approved_by("ana");
        match on_ticket {
            true => drop(s.ticket.comment("bo", "What about half a cent?")),
            false => drop(pr.comment("bo", "What about half a cent?")),
        }
        s.work().await;
        s.world.forget();
        s.watch(s.target()).await;
        assert!(!s.merges().await, "on the ticket: {on_ticket}");
        assert_eq!((s.runs(AddressFeedback), s.times_said("approve it again")), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn late_words_that_ask_for_nothing_leave_the_approval_standing() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Nothing)).await;
    s.approved_by("ana");
    pr.comment("bo", "For the record, the old shop did the same.");
    pr.comment("bo", "Thanks!");
    pr.comment("mallory", "Do not merge this.");
    s.ticket.comment("bo", "Marketing announces it on Monday.").comment("mallory", "Stop.");
    assert!(s.merges().await);
    assert_eq!(s.heard().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn feedback_that_was_answered_before_the_approval_does_not_outdate_it() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Answered)).await;
    pr.comment("bo", "What about half a cent?");
    s.ticket.comment("bo", "And a third of one?");
    s.work().await;
    s.approved_by("ana");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn only_its_author_or_a_resume_ends_a_request_not_to_merge() {
    for way in ["approval", "go-ahead", "resume"] {
        let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
        pr.comment("bo", "Not before the new price list is out.");
        s.work().await;
        s.approved_by("ana");
        pr.comment("ana", "Go ahead");
        pr.comment("bo", "Thanks");
        s.engine().operator().resume_all().await.expect("the store works");
        assert!(!s.merges().await);
        s.why_waiting().await.has("bo");

        match way {
            "approval" => s.approved_by("bo"),
            "go-ahead" => drop(pr.comment("bo", "Ship it, thanks!")),
            _ => s.resume().await,
        }
        assert!(s.merges().await, "{way}");
        assert_eq!(s.runs(AddressFeedback), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn forgetting_an_item_and_watching_it_again_lifts_no_hold() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
    pr.comment("bo", "Not before the new price list is out.");
    s.work().await;
    s.approved_by("ana");
    s.engine().operator().forget(&s.target(), false).await.expect("all is pushed");
    s.watch(s.target()).await;
    assert!(!s.merges().await);
    s.approved_by("bo");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn the_operators_thumb_ends_their_own_request_not_to_merge() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
    pr.comment("ana", "Not before the new price list is out.");
    s.work().await;
    let mut comments = pr.conversation().comments.into_iter();
    let asking = comments.rfind(|it| it.body.contains("agent-engagement")).expect("it has asked");
    pr.find_comment(asking.id).react("ana", workon_core::facts::Reaction::ThumbsUp);
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn a_request_not_to_merge_outlasts_a_push_and_the_store() {
    for on_ticket in [false, true] {
        let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
        let say = |text| match on_ticket {
            true => drop(s.ticket.comment("bo", text)),
            false => drop(pr.comment("bo", text)),
        };
        say("lgtm");
        s.wait(SECOND);
        say("On second thought, wait for the privacy review.");
        s.work().await;
        pr.commit(&[("NOTES.md", "More.\n")], "ana");
        s.world.forget();
        s.watch(s.target()).await;
        s.work().await;
        s.approved_by("ana");
        assert!(!s.merges().await, "on the ticket: {on_ticket}");
        say("lgtm");
        assert!(s.merges().await, "on the ticket: {on_ticket}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_base_whose_own_pull_request_has_ended_holds_it_until_a_resume() {
    for merged in [true, false] {
        let (s, _) = in_review(|_| ()).await;
        let (pr, lower) = (s.pr(), s.repo.new_pr("groundwork").by("bo").open());
        pr.retarget("groundwork");
        s.work().await;
        if merged {
            _ = lower.merge()
        } else {
            lower.close()
        }
        pr.approve("ana");
        s.work().await;
        s.work().await;
        assert_eq!((pr.state(), s.times_said("`groundwork`")), (PrState::Open, 1));

        s.resume().await;
        s.work().await;
        assert!(matches!(pr.state(), PrState::Merged(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_release_from_the_configured_base_holds_nothing() {
    let (s, _) = in_review(|s| {
        s.repo.new_pr("develop").by("bo").open().merge();
        s.listed().base = Some("develop".parse().expect("a branch"));
    })
    .await;
    s.approved_by("ana");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn the_daemon_tells_a_person_once_of_a_hold_that_has_lasted_an_hour() {
    let (s, pr) = in_review(|_| ()).await;
    pr.label("wip");
    s.serve().await;
    sleep(minutes(120)).await;
    s.approved_by("ana");
    sleep(minutes(58)).await;
    assert_eq!(s.times_said("`wip`"), 0);
    sleep(minutes(4)).await;
    assert_eq!(s.times_said("`wip`"), 1);
    sleep(minutes(240)).await;
    assert_eq!(s.times_said("`wip`"), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_called_ready_in_any_mode_while_a_request_for_changes_stands() {
    for mode in [Mode::Bots, Mode::Solo, Mode::Team] {
        let mut s = green_story(mode);
        s.policy.review.merge = None;
        s.repo.set_writer("cy", true);
        let pr = s.set_up().await;
        let objection = pr.review("cy", ChangesRequested, "");
        s.work().await;
        pr.clear_draft("ana");
        s.approved_by("ana");
        s.approved_by("bo");
        s.work().await;
        assert_eq!(s.times_said("is ready for a person"), 0, "{mode:?}");
        objection.dismiss();
        s.work().await;
        assert_eq!(s.times_said("is ready for a person"), 1, "{mode:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn in_solo_mode_only_the_operator_renews_an_outdated_approval() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Answered)).await;
    s.approved_by("ana");
    pr.comment("ana", "Does this break refunds?");
    s.work().await;
    s.approved_by("bo");
    assert!(!s.merges().await);
    s.approved_by("ana");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn a_request_not_to_merge_holds_without_a_run_if_it_is_for_a_colleague() {
    for on_ticket in [false, true] {
        let (s, pr) = in_review(|_| ()).await;
        let say = |by, text| {
            if on_ticket { drop(s.ticket.comment(by, text)) } else { drop(pr.comment(by, text)) }
        };
        s.approved_by("ana");
        say("mallory", "@ana don't merge this.");
        say("bo", "@ana do not merge this yet, it breaks refunds.");
        assert!(!s.merges().await, "on the ticket: {on_ticket}");
        s.why_waiting().await.has("bo asked");
        say("bo", "Go ahead");
        assert!(s.merges().await && s.heard().is_empty(), "on the ticket: {on_ticket}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_to_wait_that_comes_during_the_first_run_is_decided_as_feedback() {
    let deeds: [OnTicket; 2] = [
        |it| it.comment("bo", "This cannot go live until legal has signed off."),
        |it| it.describe("Ten percent off.\n\nDo not merge before Friday."),
    ];
    for deed in deeds {
        let (s, _) = in_review(|s| {
            let ticket = s.ticket.clone();
            s.world.agent().once(Implement, move |turn| {
                deed(&ticket);
                turn.usual()
            });
            s.agent_decides(ReplyDecision::Hold);
        })
        .await;
        s.approved_by("ana");
        assert!(!s.merges().await);
        s.why_waiting().await.has("asked not to merge");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_on_the_ticket_outlasts_the_replacement_of_its_pull_request() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
    s.ticket.comment("bo", "Not before the privacy review.");
    s.work().await;
    pr.close();
    s.work().await;
    s.ready().await.is(ACTED);
    s.work().await;
    s.wait(SECOND);
    s.repo.pr(2).approve("ana");
    s.work().await;
    assert_eq!(s.repo.pr(2).state(), PrState::Open);
    s.why_waiting().await.has("bo asked");
}

#[tokio::test(start_paused = true)]
async fn a_resume_lifts_a_hold_that_an_event_has_just_answered() {
    let (s, _) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
    s.comment("bo", "Not before Friday.").await.is(ACTED);
    s.resume().await;
    s.approved_by("ana");
    assert!(s.merges().await);
}

#[tokio::test(start_paused = true)]
async fn in_a_thread_only_whoever_asked_to_wait_holds_the_merge() {
    let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Hold)).await;
    pr.thread("ana", "Is this the old table?")
        .reply("bo", "Yes. Do not merge until it is migrated.");
    s.work().await;
    assert_eq!(s.status().await.holds.len(), 1);
    s.why_waiting().await.has("bo asked");
}

#[tokio::test(start_paused = true)]
async fn a_person_hears_once_that_a_hold_or_a_withdrawal_leaves_it_in_the_merge_queue() {
    let deeds: [fn(&Story); 2] =
        [|s| _ = s.pr().label("hold"), |s| _ = s.ticket.move_to("Canceled")];
    for deed in deeds {
        let (s, pr) = in_review(|s| _ = s.repo.require_queue()).await;
        s.approved_by("ana");
        s.work().await;
        assert!(pr.facts().queued);
        deed(&s);
        s.work().await;
        assert_eq!(s.times_said("merges unless someone takes it out"), 1);
    }
}
