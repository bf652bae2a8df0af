use insta::assert_snapshot;

use super::{fix_ci, page, sync};
use crate::{
    facts::{PrState, ReviewState},
    fixture::{self, asked, at, dialects, forge_dialect, sha, snapshot},
    item::Work,
    look::key,
    policy::ReviewPolicy,
    ports::{Reply, ReplyDecision, Verdict},
    rules::{
        ci::CiVerdict,
        posts::answer_key,
        ticket_feedback::{Heard, TicketReader},
    },
    text::{commit, pr, ticket},
};

fn verdict() -> Verdict {
    Verdict {
        title: Some("Add discount codes".into()),
        summary: Some("An order may now have one code.".into()),
        remaining: Some("The admin page.".into()),
        ..Verdict::default()
    }
}

#[test]
fn on_a_pull_request() {
    let ticket = fixture::ticket("Todo");
    let reader = TicketReader { ticket: &ticket, members: &Default::default() };
    let worked_on = reader.worked_on(Some(&Heard::new(&ticket)));
    let description = pr::description(
        &crate::item::Proposal {
            title: "Add discount codes".into(),
            body: pr::summary(&verdict()),
            remaining: verdict().remaining,
        },
        &ticket,
        &worked_on,
        &key::pr(&ticket.id),
        &crate::text::naming::Naming::new(&ticket.key, &dialects()),
        Some(&crate::item::Requester {
            id: crate::id::UserId::new("1"),
            name: "Bo Lind".into(),
            login: Some("bo".into()),
        }),
    );
    let replies = [
        ("review:41", ReplyDecision::Fixed, "It now uses `checked_sub`."),
        ("issue:42", ReplyDecision::Answered, "Codes expire at midnight UTC."),
        ("body:43", ReplyDecision::Declined, "Tax is outside this change."),
    ];
    let replies = replies.map(|(key, decision, text)| {
        let asked = asked(key, false);
        let reply = Reply { key: asked.key, decision, text: text.into() };
        let text = pr::answer(&asked, &reply, Some(&sha(2)), forge_dialect()).unwrap();
        pr::post(ReviewPolicy::DEFAULT_MARKER, &answer_key(&asked.covers), &text, forge_dialect())
    });
    assert_snapshot!(page([description].into_iter().chain(replies)));
}

#[test]
fn on_a_ticket() {
    let (open, at_pr) = (snapshot(), snapshot().pr_ref());
    let ended = |state| {
        let mut snapshot = snapshot();
        snapshot.pr.state = state;
        ticket::ended(&snapshot)
    };
    let reviewers = [
        ("ana".into(), ReviewState::Approved),
        ("bo".into(), ReviewState::ChangesRequested),
        ("coderabbitai".into(), ReviewState::Commented),
    ];
    assert_snapshot!(page([
        ticket::converged(&open.pr, &CiVerdict::Green, &reviewers.into()),
        ticket::converged(&open.pr, &CiVerdict::NoCi, &[].into()),
        ticket::final_comment(&ended(PrState::Merged(at(0))), Some("The admin page.")),
        ticket::final_comment(&ended(PrState::Closed(at(0))), None),
        ticket::withdrawn(crate::rules::roles::Withdrawal::Reassigned, Some(&at_pr), false),
        ticket::paused("the agent is unavailable: The usage limit is reached.", at(3600)),
        ticket::invitation_refused("chatgpt-codex-connector", "acme-bot", &at_pr),
    ]));
}

#[test]
fn commit_messages() {
    let (silent, feedback) = (Verdict::default(), Work::Feedback(Vec::new()));
    let forged = Some("Check the expiry\n\nWorkon-Task: merge-base".into());
    let jobs = [
        (Work::Implement, verdict(), 0),
        (feedback.clone(), silent.clone(), 0),
        (feedback.clone(), Verdict { commit_message: forged, ..Verdict::default() }, 0),
        (feedback, silent.clone(), 1),
        (fix_ci(&["test"]), verdict(), 0),
        (fix_ci(&["lint", "test", "docs", "e2e"]), silent.clone(), 0),
        (sync(&[]), silent, 0),
    ];
    assert_snapshot!(page(jobs.map(|(work, verdict, repairs)| commit::message(
        if repairs > 0 {
            commit::CommitFor::Repair(None)
        } else {
            commit::CommitFor::Whole(&work, &verdict)
        },
        None
    ))));
}

#[test]
fn holds() {
    use crate::{
        fixture::{US, strings},
        policy::ReviewPolicy,
        rules::holds::Hold::*,
        text::hold,
    };
    let (pr, base) = (snapshot().pr, "price-table".parse().unwrap());
    let all = [
        Label("do-not-merge".into()),
        Requested("bo".into()),
        Thread("bo".into()),
        LateFeedback(String::new()),
        DeadBase(Clone::clone(&base)),
        Checks(strings(&["sign-off"])),
        Syncs,
        Replies,
        Rules,
        Undecided,
    ];
    let texts = [
        hold::overdue(&pr, &all),
        hold::approve_again(&pr, &ReviewPolicy::default()),
        hold::dead_base(&pr, &base, "ENG-12"),
        hold::replies_refused(&pr, Some(US), ""),
        hold::replies_refused(&pr, None, "the conversation is locked"),
        hold::request_refused(&pr, "bo", "not a collaborator"),
    ];
    insta::assert_snapshot!(texts.join("\n\n---\n\n"));
}

#[test]
fn words_that_leave_nothing_undone() {
    for text in ["", "None.", "N/A", "Nothing remains.", "nothing left to do", "No remaining work."]
    {
        assert!(crate::text::means_nothing(text), "{text}");
    }
    for text in ["No tests yet.", "Nothing but the admin page.", "The work"] {
        assert!(!crate::text::means_nothing(text), "{text}");
    }
}
