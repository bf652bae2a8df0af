//! The rules of `doctor` that hold on every forge.

use workon_core::{
    facts::{Author, Reviewer},
    id::{Branch, RepoSlug},
    policy::{Credentials, Policy, ReviewPolicy},
    ports::{Forge, PortResult},
};

use crate::doctor::Report;

/// What workon's account can do in a repository.
pub(super) struct Access<'a> {
    pub account: &'a Author,
    /// Its current name.
    pub slug: &'a RepoSlug,
    pub is_archived: bool,
    pub can_push: bool,
    /// The configured base, if it does not exist.
    pub missing_base: Option<&'a Branch>,
}

pub(super) fn access(listed: &RepoSlug, it: &Access<'_>, report: &mut Report) {
    let (slug, login) = (it.slug, &it.account.login);
    match it.can_push {
        _ if it.is_archived => report.fail(format!("{slug} is archived"), "unarchive it"),
        false => report.fail(
            format!("{login} may not push to {slug}"),
            format!("give {login} write access, or use another account's token"),
        ),
        true => report.ok(format!("acts as {login} in {slug}")),
    }
    if slug != listed {
        report.warn(format!("{listed} is now {slug}"), "correct its slug");
    }
    if let Some(base) = it.missing_base {
        report.fail(format!("{slug} has no branch {base}"), "correct its base, or leave that out");
    }
}

/// The people whom the config names and who may not push, each with the setting.
///
/// Teams and bots have no such access to ask about.
pub(super) async fn outsiders(
    forge: &dyn Forge,
    slug: &RepoSlug,
    Policy { review, .. }: &Policy,
) -> PortResult<Vec<(&'static str, String)>> {
    let reviewers = review.reviewers.iter().filter_map(|reviewer| match reviewer {
        Reviewer::Account(Author { login, bot: false, .. }) => Some(("review.reviewers", login)),
        _ => None,
    });
    let operator = Some(("review.operator", &review.operator)).filter(|(_, it)| !it.is_empty());
    let (people, mut outsiders) =
        (Vec::from_iter(operator.into_iter().chain(reviewers)), Vec::new());
    for (setting, login) in people {
        if !forge.can_write(slug, login).await? {
            outsiders.push((setting, login.clone()));
        }
    }
    Ok(outsiders)
}

pub(super) fn people(
    account: &Author,
    slug: &RepoSlug,
    outsiders: &[(&str, String)],
    review: &ReviewPolicy,
    report: &mut Report,
) {
    let is_operator = !account.bot && account.login.eq_ignore_ascii_case(&review.operator);
    if is_operator && review.credentials == Credentials::Dedicated {
        report.fail(
            "the token is the operator's own, and nobody can be asked to review their own work",
            "set review.credentials = \"shared\", or give workon an account of its own",
        );
    }
    for (setting, login) in outsiders {
        report.fail(
            format!("{login} has no write access to {slug}, so their word does not count"),
            format!("give them write access, or correct {setting}"),
        );
    }
}
