//! Which repository a ticket goes to.

use crate::{
    id::{RepoSlug, TicketKey},
    policy::{Policy, RepoPolicy, same_name},
};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Routing {
    To(RepoSlug),
    /// Several list its team, and its labels pick no single one.
    Tie(Vec<RepoSlug>),
    Nowhere,
}

/// By the teams and labels in the config alone, which is all that intake goes by.
///
/// An issue goes to its own repository.
pub(crate) fn by_team(key: &TicketKey, labels: &[String], policy: &Policy) -> Routing {
    if let Some(issue) = key.issue() {
        return Routing::To(issue.repo);
    }
    let of_team = |repo: &&RepoPolicy| repo.teams.iter().any(|team| same_name(team, key.team()));
    let team: Vec<_> = policy.repos.iter().filter(of_team).collect();
    let on_ticket = |label: &String| labels.iter().any(|it| same_name(it, label));
    let those = |keep: &dyn Fn(&RepoPolicy) -> bool| -> Vec<RepoSlug> {
        team.iter().filter(|repo| keep(repo)).map(|repo| repo.slug.clone()).collect()
    };
    // A repository that asks for no label takes what the others leave.
    let choices = [
        those(&|repo| repo.labels.iter().any(on_ticket)),
        those(&|repo| repo.labels.is_empty()),
        those(&|_| true),
    ];
    match choices.into_iter().find(|choice| !choice.is_empty()) {
        None => Routing::Nowhere,
        Some(mut one) if one.len() == 1 => Routing::To(one.remove(0)),
        Some(several) => Routing::Tie(several),
    }
}

/// For a ticket that was named, which may also go to the current clone or the only repository.
pub(crate) fn for_named(key: &TicketKey, labels: &[String], policy: &Policy) -> Routing {
    let only = match policy.repos.as_slice() {
        [only] if only.teams.is_empty() => Some(&only.slug),
        _ => None,
    };
    let here = policy.default_repo.as_ref().filter(|slug| policy.repo(slug).is_some());
    match by_team(key, labels, policy) {
        Routing::Nowhere => only.or(here).cloned().map_or(Routing::Nowhere, Routing::To),
        route => route,
    }
}
