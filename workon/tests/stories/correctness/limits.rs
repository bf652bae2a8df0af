//! Nothing stalls, and nothing runs away.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_stopped_or_withdrawn_item_frees_its_place_when_its_pull_request_ends() {
    for state in [None, Some("Canceled"), Some("Backlog"), Some(ON_HOLD)] {
        let mut s = green_story(Mode::Bots);
        s.listed().max_open_prs = 1;
        let pr = s.set_up().await;
        match state {
            Some(state) => drop(s.ticket.move_to(state)),
            None => drop(s.engine().stop(&s.target()).await.expect("it is tracked")),
        }
        let (left_in, next) = (s.ticket.state(), s.labelled());
        s.serve().await;
        assert_eq!(next.state(), "Todo");

        pr.close();
        sleep(minutes(1)).await;
        assert_eq!([s.ticket.state(), next.state()], [left_in, "In Review".into()]);
        assert_eq!(s.world.worktrees().len(), 1, "{state:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_kill_switch_keeps_workon_from_noticing_the_end() {
    let (s, pr) = Story::with_pr().await;
    s.engine().stop(&s.target()).await.expect("it is tracked");
    s.engine().operator().stop_all().await.expect("the store works");
    pr.merge();
    assert_eq!(s.requests(s.on(Merged)).await.1, []);
    s.engine().operator().resume_all().await.expect("the store works");
    s.on(Merged).await.is(ACTED);
    assert_eq!((s.ticket.state(), s.world.worktrees().len()), ("Delivered".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_is_restored_by_a_go_ahead_or_a_resume_and_by_nothing_else() {
    for (in_dollars, way) in [(true, "ticket"), (false, "ticket"), (false, "resume")] {
        let mut s = Story::new();
        let limits = &mut s.policy.limits;
        if in_dollars {
            limits.usd_per_ticket = Some(0.1)
        } else {
            limits.runs_per_item = 1
        }
        let pr = s.set_up().await;
        s.comment("ana", "Round down.").await.is(ESCALATED);
        s.wait(SECOND);
        for text in ["I have not approved this", "Please stop.", "yes", "Thanks"] {
            s.ticket.comment("ana", text);
            pr.comment("ana", text);
        }
        s.ticket.comment("mallory", "Go ahead");
        pr.comment("mallory", "Go ahead");
        s.engine().operator().resume_all().await.expect("the store works");
        s.work().await;
        assert_eq!((s.runs(AddressFeedback), s.told()), (0, 1), "{way}");

        match way {
            "ticket" => drop(s.ticket.comment("bo", "Approved, thanks")),
            _ => s.resume().await,
        }
        s.work().await;
        assert_eq!(s.runs(AddressFeedback), 1, "{way}");
    }
}

#[tokio::test(start_paused = true)]
async fn answers_to_questions_restore_no_budget() {
    let mut s = Story::new();
    s.policy.limits.runs_per_item = 3;
    s.world.agent().on(Implement, |turn| Ending::NeedsHuman(format!("Question {}?", turn.number)));
    for round in 0..6 {
        s.ready().await;
        s.wait(SECOND);
        s.ticket.comment("bo", &format!("Message {round} was passed on."));
    }
    assert_eq!((s.runs(Implement), s.status().await.blocked), (3, Some(Cause::Spending)));
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_is_merely_behind_is_synced_three_times_until_a_person_acts() {
    let deeds: [fn(&Story); 2] = [|s| s.approved_by("bo"), |s| _ = s.pr().comment("bo", "Thanks!")];
    for deed in deeds {
        let (s, pr) = in_review(|s| _ = s.repo.require_up_to_date()).await;
        for nth in 0..5 {
            s.repo.commit("main", &[("NEWS.md", &format!("{nth}\n"))], "bo");
            s.on(BaseAdvanced).await;
            s.work().await;
        }
        pr.comment(CODEX, "Didn't find any major issues.");
        s.work().await;
        assert_eq!(s.repo.pushes().len(), 1 + 3);
        deed(&s);
        s.work().await;
        assert_eq!(s.repo.pushes().len(), 1 + 4);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_syncs_spares_a_conflict_and_is_reported_once_it_keeps_an_approved_change() {
    let (s, _) = in_review(|s| _ = s.repo.require_up_to_date()).await;
    s.repo.ci(|_| vec![Job::passed("test").takes(minutes(5))]);
    s.approved_by("ana");
    for nth in 0..4 {
        s.repo.commit("main", &[("NEWS.md", &format!("{nth}\n"))], "bo");
        s.work().await;
        s.wait(minutes(5));
    }
    for _ in 0..3 {
        s.wait(minutes(40));
        assert!(!s.merges().await);
    }
    assert_eq!((s.repo.pushes().len(), s.times_said("falling behind")), (1 + 3, 1));

    s.repo.commit("main", &[("src/eng-1.txt", "theirs\n")], "bo");
    s.work().await;
    assert_eq!(s.runs(ResolveConflicts), 1);
}

/// Seven tickets for intake, one at a time, whose agent does this.
async fn seven(play: fn(&mut workon_sim::Turn<'_>) -> Ending) -> (Story, Vec<TicketHandle>) {
    let mut s = green_story(Mode::Bots);
    (s.listed().max_builds, s.listed().max_open_prs) = (1, 20);
    s.world.agent().on(Implement, play);
    let tickets = (0..7).map(|_| s.labelled()).collect();
    s.serve().await;
    sleep(minutes(5)).await;
    (s, tickets)
}

#[tokio::test(start_paused = true)]
async fn intake_pauses_after_five_blocked_tickets_until_an_answer_or_a_resume() {
    for by_answer in [true, false] {
        let (s, tickets) = seven(|_| Ending::NeedsHuman("The database is down.".into())).await;
        let sixth =
            s.engine().status(&Target::Ticket(tickets[5].key())).await.expect("it is known");
        sixth.waiting_on.has("paused");
        tickets[0].comment("ana", "Thanks");
        sleep(minutes(1)).await;
        assert_eq!(s.runs(Implement), 5);

        s.world.agent().on(Implement, |turn| turn.usual());
        match by_answer {
            true => drop(tickets[2].comment("ana", "It is up again.")),
            false => s.engine().operator().resume_all().await.expect("the store works"),
        }
        sleep(minutes(5)).await;
        assert_eq!(tickets[6].state(), "In Review", "by an answer: {by_answer}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pull_request_among_blocked_tickets_breaks_the_row() {
    let (s, _) = seven(|turn| match turn.number {
        4 => turn.usual(),
        _ => Ending::NeedsHuman("Which colour?".into()),
    })
    .await;
    assert_eq!(s.runs(Implement), 7);
}

#[tokio::test(start_paused = true)]
async fn a_stash_and_a_worktree_that_was_moved_aside_are_named() {
    let s = Story::new();
    s.world.agent().once(Implement, |turn| {
        turn.write("README.md", "tidied\n").worktree.stash();
        turn.usual()
    });
    let pr = s.set_up().await;
    let (stash, _) = only(s.repo.parked());
    assert_eq!(s.status().await.parked, std::slice::from_ref(&stash));
    assert_ne!(s.repo.files(&pr.head())["README.md"], "tidied\n");

    only_worktree(&s).corrupt();
    s.comment("ana", "Round down.").await.is(ACTED);
    s.status().await.parked.join("\n").has(".broken");
    assert_eq!(s.history().await.has(".broken").matches(&stash).count(), 1);
}

fn only_worktree(s: &Story) -> workon_sim::Worktree {
    s.world.worktrees().pop().expect("there is a worktree")
}

#[tokio::test(start_paused = true)]
async fn a_clean_worktree_at_the_pushed_head_is_removed_with_its_pull_request() {
    let (s, pr) = Story::with_pr().await;
    s.world.gate().once(|call| call.is(Port::Git, "push"), Fault::FailAfter);
    s.comment("ana", "Round down.").await;
    pr.merge();
    s.on(Merged).await.is(ACTED);
    assert!(s.world.worktrees().is_empty() && s.status().await.parked.is_empty());
}
