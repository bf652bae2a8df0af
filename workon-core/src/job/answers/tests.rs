use crate::{
    fixture::*,
    item::Write,
    job::answers::{Fix, Replies, answers},
    policy::Resolve,
    ports::{
        Reply,
        ReplyDecision::{self, *},
    },
    rules::feedback::Asked,
};

fn decide(asked: &[Asked], decision: ReplyDecision, pushed: bool, resolve: Resolve) -> Replies {
    let reply = |asked: &Asked| Reply { key: asked.key, decision, text: "Because.".into() };
    let replies: Vec<_> = asked.iter().map(reply).collect();
    answers(asked, &replies, pushed.then_some(Fix::Commit(&sha(2))), resolve, forge_dialect())
}

#[track_caller]
fn check(expected: &str, asked: &[Asked], decision: ReplyDecision, resolve: Resolve) {
    let answers = decide(asked, decision, true, resolve);
    let last_line = |text: &str| text.lines().last().unwrap().to_owned();
    let writes = answers.writes.iter().map(|write| match write {
        Write::Comment { text, .. } => format!("comment {}", last_line(text)),
        Write::Reply { text, .. } => format!("reply {}", last_line(text)),
        Write::React { reaction, .. } => format!("{reaction:?}"),
        Write::Resolve(_) => "resolve".into(),
        other => panic!("{other:?}"),
    });
    assert_eq!(writes.collect::<Vec<_>>().join(" "), expected);
    assert_eq!(answers.left_open, []);
}

#[test]
fn each_decision_in_each_place() {
    for (decision, comment, body, thread) in [
        (Fixed, "comment Done. ThumbsUp", "comment Done.", "reply Done."),
        (Answered, "comment Done. ThumbsUp", "comment Done.", "reply Done."),
        (Declined, "comment Declined. ThumbsDown", "comment Declined.", "reply Declined."),
        (Nothing, "ThumbsUp", "", ""),
    ] {
        for (expected, key) in [(comment, "issue:1"), (body, "body:1"), (thread, "review:1")] {
            check(expected, &[asked(key, false)], decision, Resolve::Bots);
        }
    }
}

#[test]
fn threads_are_resolved_last_and_by_who_started_them() {
    let threads = [asked("review:1", true), asked("review:2", false)];
    check("reply Done. reply Done.", &threads, Fixed, Resolve::None);
    check("reply Done. reply Done. resolve", &threads, Fixed, Resolve::Bots);
    check("reply Done. reply Done. resolve resolve", &threads, Fixed, Resolve::All);
}

#[test]
fn what_was_skipped_or_fixed_without_a_push_stays_open() {
    let asked = [asked("review:1", true)];
    let open = Replies { left_open: vec![asked[0].key], ..Replies::default() };
    assert_eq!(decide(&asked, Fixed, false, Resolve::All), open);
    assert_eq!(
        answers(&asked, &[], Some(Fix::Commit(&sha(2))), Resolve::All, forge_dialect()),
        open
    );
}
