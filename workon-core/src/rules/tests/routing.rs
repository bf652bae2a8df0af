use crate::{
    fixture::*,
    policy::{Policy, RepoPolicy},
    rules::routing::{Routing, by_team, for_named},
};

/// Each repository is its name, its teams and its labels. workon runs in a clone of `acme/here`.
fn policy(repos: &[(&str, &[&str], &[&str])]) -> Policy {
    let repos = repos.iter().map(|(name, teams, labels)| RepoPolicy {
        teams: strings(teams),
        labels: strings(labels),
        ..RepoPolicy::new(format!("acme/{name}").parse().unwrap())
    });
    Policy { repos: repos.collect(), default_repo: "acme/here".parse().ok(), ..Policy::default() }
}

/// `expected` is where intake sends an `ENG` ticket, then where it goes if it is named.
#[track_caller]
fn check(expected: [&str; 2], labels: &[&str], policy: &Policy) {
    let found = [by_team, for_named].map(|rule| {
        match rule(&ticket("Todo").key, &strings(labels), policy) {
            Routing::To(slug) => slug.parts().1.to_owned(),
            Routing::Tie(all) => format!("tie of {}", all.len()),
            Routing::Nowhere => "nowhere".into(),
        }
    });
    assert_eq!(found, expected);
}

#[test]
fn labels_pick_among_a_teams_repositories() {
    let labelled = policy(&[("web", &["eng"], &["UI"]), ("api", &["ENG"], &["backend"])]);
    check(["web"; 2], &["ui"], &labelled);
    check(["tie of 2"; 2], &[], &labelled);
    check(["tie of 2"; 2], &["ui", "backend"], &labelled);

    let with_rest = policy(&[("web", &["ENG"], &["ui"]), ("api", &["ENG"], &[])]);
    check(["web"; 2], &["ui"], &with_rest);
    check(["api"; 2], &["bug"], &with_rest);
}

#[test]
fn only_a_named_ticket_goes_where_its_team_is_not_listed() {
    check(["nowhere", "here"], &[], &policy(&[]));
    check(["nowhere", "web"], &[], &policy(&[("web", &[], &[])]));
    check(["nowhere", "here"], &[], &policy(&[("web", &[], &[]), ("here", &[], &[])]));
    check(["nowhere"; 2], &[], &policy(&[("web", &["OPS"], &[])]));
}
