use crate::{
    facts::ReviewState::{self, *},
    fixture::*,
    policy::ReviewPolicy,
    rules::reviewers,
};

#[track_caller]
fn check(expected: Option<ReviewState>, login: &str, states: &[ReviewState]) {
    let mut snapshot = snapshot();
    let reviews = states.iter().map(|state| review(post(1, login, ""), *state));
    snapshot.conversation.reviews = reviews.collect();
    assert_eq!(reviewers::of(&snapshot, &ReviewPolicy::default()).into_values().next(), expected);
}

#[test]
fn a_verdict_stands_until_another_replaces_it() {
    check(Some(Approved), "ana", &[Approved, Commented]);
    check(Some(Approved), "ana", &[ChangesRequested, Approved]);
    check(Some(ChangesRequested), "ana", &[Approved, ChangesRequested, Commented]);
    check(Some(Commented), "ana", &[Approved, Dismissed]);
}

#[test]
fn only_trusted_reviewers_count_and_our_replies_are_no_review() {
    check(Some(Commented), CODEX, &[Commented]);
    check(None, "stranger", &[Approved]);
    check(None, "other[bot]", &[Approved]);
    check(None, US, &[Commented]);
}
