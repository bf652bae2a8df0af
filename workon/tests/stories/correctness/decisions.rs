//! People's decisions stand.

use workon_sim::WORKFLOW;

use super::*;

/// Each way to withdraw a ticket, and to take that back.
const WITHDRAWALS: [(&str, OnTicket, OnTicket); 6] = [
    ("canceled", |it| it.move_to("Canceled"), |it| it.move_to("In Progress")),
    ("finished", |it| it.move_to("Done"), |it| it.move_to("In Progress")),
    ("paused", |it| it.move_to(ON_HOLD), |it| it.move_to("In Progress")),
    ("in the backlog", |it| it.move_to("Backlog"), |it| it.move_to("Todo")),
    ("deleted", TicketHandle::archive, TicketHandle::restore),
    ("reassigned", |it| it.assign("bo"), |it| it.assign(ROBOT)),
];

fn as_set(ticket: &TicketHandle) -> (String, Option<String>) {
    (ticket.state(), ticket.assignee())
}

fn is_kept(s: &Story, path: &str) -> bool {
    s.world.worktrees().iter().any(|it| it.read(path).is_some())
        || s.repo.parked().iter().any(|(_, sha)| s.repo.files(sha).contains_key(path))
}

#[tokio::test(start_paused = true)]
async fn a_ticket_that_is_withdrawn_during_the_first_run_gets_no_push_until_it_is_back() {
    for (how, withdraw, take_back) in WITHDRAWALS {
        let s = green_story(Mode::Bots);
        s.world.agent().once(Implement, move |turn| {
            withdraw(&turn.world.tickets()[0]);
            turn.write("half.txt", "half\n").done()
        });
        s.ready().await;
        let set = as_set(&s.ticket);
        s.work().await;
        assert!(s.repo.pushes().is_empty() && is_kept(&s, "half.txt"), "{how}");
        assert_eq!(as_set(&s.ticket), set, "{how}");

        take_back(&s.ticket);
        s.ready().await;
        s.work().await;
        assert!(s.repo.files(&s.pr().head()).contains_key("half.txt"), "{how}");
        assert_eq!(s.ticket.state(), "In Review", "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_ticket_gets_no_run_and_no_merge_from_any_event() {
    for (how, withdraw, take_back) in WITHDRAWALS {
        let (s, pr) = in_review(|s| s.agent_decides(ReplyDecision::Nothing)).await;
        s.approved_by("ana");
        let set = as_set(&withdraw(&s.ticket));
        pr.comment("bo", "For the record, it rounds down.");
        for event in [Comment, Push, CiFailure, BaseAdvanced, ConvergenceCheck] {
            s.on(event).await;
        }
        assert!(!s.merges().await && s.status().await.stopped, "{how}");
        assert_eq!((s.runs(AddressFeedback), as_set(&s.ticket)), (0, set), "{how}");

        take_back(&s.ticket);
        assert!(s.merges().await, "{how}");
        assert_eq!((s.runs(AddressFeedback), s.ticket.state()), (1, "Delivered".into()), "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_ticket_is_read_again_before_every_push() {
    let causes: [(_, fn(&Story)); 3] = [
        (AddressFeedback, |s| _ = s.pr().comment("ana", "Round down.")),
        (FixCi, |s| _ = s.pr().check(Job::failed("test", BROKEN))),
        (ResolveConflicts, Story::conflict),
    ];
    for (kind, cause) in causes {
        let (s, _) = Story::with_pr().await;
        s.world.agent().once(kind, |turn| {
            turn.world.tickets()[0].move_to("Canceled");
            turn.usual()
        });
        cause(&s);
        s.work().await;
        assert_eq!((s.runs(kind), s.repo.pushes().len()), (1, 1), "{kind}");
        s.ticket.move_to("In Review");
        s.work().await;
        assert_eq!((s.runs(kind), s.repo.pushes().len()), (1, 2), "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_daemon_ends_the_agent_of_a_withdrawn_ticket_and_carries_on_when_it_is_back() {
    for (how, withdraw, take_back) in WITHDRAWALS {
        let s = green_story(Mode::Bots);
        s.world.agent().once(Implement, |turn| turn.write("half.txt", "half\n").stall());
        s.ticket.label("workon");
        s.serve().await;
        withdraw(&s.ticket);
        sleep(minutes(1)).await;
        assert_eq!(s.engine().inspect().slots_held().await, Ok(0), "{how}");
        assert!(s.repo.pushes().is_empty() && is_kept(&s, "half.txt"), "{how}");

        take_back(&s.ticket);
        sleep(minutes(1)).await;
        assert_eq!((s.repo.prs().len(), s.runs(Implement)), (1, 2), "{how}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reassignment_counts_though_workon_died_just_after_its_claim() {
    let s = Story::new();
    s.watch(s.target()).await;
    s.world.gate().once(|call| call.is(Port::Tracker, "update"), Fault::CrashAfter);
    let process = s.world.process();
    let engine = Engine::new(process.ports(), s.policy.clone());
    assert!(process.run(engine.tick(&s.target(), &Look::default())).await.is_err());
    s.ticket.assign("bo");
    s.work().await;
    assert_eq!((s.runs(Implement), s.status().await.stopped), (0, true));
}

#[tokio::test(start_paused = true)]
async fn a_merge_by_a_person_leaves_a_withdrawn_ticket_as_they_set_it() {
    for state in ["Canceled", "Done", "Backlog", ON_HOLD] {
        let s = green_story(Mode::Bots);
        let pr = s.set_up().await;
        s.ticket.move_to(state);
        pr.merge();
        s.on(Merged).await;
        assert_eq!((s.ticket.state(), s.world.worktrees().len()), (state.into(), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_with_nothing_to_do_makes_one_request() {
    let (s, _) = Story::with_pr().await;
    s.work().await;
    for event in [Comment, CiFailure, BaseAdvanced] {
        assert_eq!(s.requests(s.on(event)).await.1.len(), 1, "{event:?}");
    }
    let (_, calls) = s.requests(s.on(ConvergenceCheck)).await;
    assert!(calls.iter().any(|call| call.is(Port::Tracker, "ticket")), "{calls:?}");
}

#[tokio::test(start_paused = true)]
async fn events_take_turns_to_sync() {
    let mut s = green_story(Mode::Bots);
    s.listed().max_builds = 1;
    s.repo.require_up_to_date();
    let first = s.opened().await;
    let other = Story {
        ticket: s.labelled(),
        world: s.world.clone(),
        repo: s.repo.clone(),
        policy: s.policy.clone(),
    };
    other.opened().await;
    s.repo.ci(|_| vec![Job::running("test")]);
    s.repo.commit("main", &[("NEWS.md", "news\n")], "bo");
    let kind = workon_core::event::EventKind::Pr(BaseAdvanced, first.pr_ref());
    let deliver = async || {
        s.deliver(&s.event(kind.clone())).await;
        other.on(BaseAdvanced).await;
        s.repo.pushes().len() - 2
    };
    assert_eq!(deliver().await, 1);
    first.check(Job::passed("test"));
    s.wait(minutes(1));
    assert_eq!(deliver().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_bare_resume_overrules_nobody() {
    for who in ["reassigned", "stopped", "dequeued"] {
        let (s, pr) = in_review(|s| _ = s.repo.require_queue()).await;
        s.approved_by("ana");
        match who {
            "reassigned" => drop(s.ticket.assign("bo")),
            "stopped" => drop(s.engine().stop(&s.target()).await.expect("it is tracked")),
            _ => {
                s.work().await;
                pr.set_queued(false);
            }
        }
        s.work().await;
        s.engine().operator().stop_all().await.expect("the store works");
        s.engine().operator().resume_all().await.expect("the store works");
        s.work().await;
        assert!(!pr.facts().queued, "{who}");
        s.resume().await;
        s.work().await;
        assert!(pr.facts().queued, "{who}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_persons_push_restores_the_ci_fixes() {
    for (pusher, fixes) in [(WORKFLOW, 1), ("pre-commit-ci[bot]", 1), ("ana", 2)] {
        let mut s = Story::new();
        s.policy.limits.ci_fixes = 1;
        let pr = s.set_up().await;
        s.fail_ci(BROKEN).await.is(ACTED);
        pr.commit(&[("tidy.txt", "tidy\n")], pusher);
        s.fail_ci(BROKEN).await;
        assert_eq!(s.runs(FixCi), fixes, "{pusher}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_ticket_that_is_canceled_during_a_run_gets_no_repair_and_no_question() {
    for ending in ["a failing change", "no change", "a question"] {
        let mut s = Story::new();
        s.listed().verify = vec!["make".into()];
        s.world.shell().on("make", |_| Err("broken".into()));
        let ticket = s.ticket.clone();
        s.world.agent().once(Implement, move |turn| {
            ticket.move_to("Canceled");
            match ending {
                "a failing change" => turn.usual(),
                "no change" => turn.done(),
                _ => Ending::NeedsHuman("Per order or per item?".into()),
            }
        });
        s.ready().await.is("noop:stopped");
        assert_eq!((s.world.agent().tasks().len(), s.told()), (1, 1), "{ending}");
    }
}
