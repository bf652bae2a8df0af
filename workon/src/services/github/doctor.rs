//! The rules about the GitHub credential and the review bots.

use std::collections::BTreeMap;

use futures::{StreamExt as _, stream};
use workon_core::{
    facts::{Author, Reviewer},
    id::{Branch, RepoSlug},
    policy::{Policy, RepoPolicy, ReviewPolicy},
    ports::{Ci as _, ForgeFeed as _, PortResult},
};
use workon_github::{GitHub, Grant, Survey};

use crate::{
    doctor::{Level, Report},
    review_bots::{self, CODERABBIT, CODEX, Summoned},
    services::forge_doctor as common,
};

const REPOS_AT_ONCE: usize = 4;
const RETRY: &str = "check the network and github.api_url, and try again";
const OTHER_CREDENTIAL: &str =
    "use a classic token with the repo and workflow scopes, or a GitHub App";

/// Something that an App needs: a name, the access to it, how bad its lack is, and what is lost.
type Permission = (&'static str, &'static str, Level, &'static str);

const PERMISSIONS: [Permission; 7] = [
    ("contents", "write", Level::Failure, "push"),
    ("pull_requests", "write", Level::Failure, "open or answer pull requests"),
    ("checks", "read", Level::Failure, "read checks"),
    ("statuses", "read", Level::Failure, "read commit statuses"),
    ("actions", "read", Level::Failure, "read workflow runs, or their logs"),
    ("actions", "write", Level::Warning, "rerun a flaky job"),
    ("workflows", "write", Level::Warning, "push a change to .github/workflows"),
];

/// An error if there is no credential at all.
pub(crate) type Repos = PortResult<Vec<(RepoSlug, PortResult<RepoFacts>)>>;

pub(crate) struct RepoFacts {
    pub survey: Survey,
    pub grant: Grant,
    /// The configured base, if it does not exist.
    pub missing_base: Option<Branch>,
    /// What came of reading the checks of the base's tip.
    pub checks: PortResult<()>,
    /// Whether the base takes only signed commits.
    pub needs_signatures: PortResult<bool>,
    /// The people whom the config names and who may not push, each with the setting.
    pub outsiders: Vec<(&'static str, String)>,
}

pub(super) async fn gather(github: &GitHub, policy: &Policy) -> Repos {
    github.has_credential()?;
    let mut all = policy.repos.clone();
    all.extend(policy.default_repo.clone().map(RepoPolicy::new));
    let read = |it: RepoPolicy| async move { (it.slug.clone(), repo(github, &it, policy).await) };
    Ok(stream::iter(all).map(read).buffered(REPOS_AT_ONCE).collect().await)
}

async fn repo(github: &GitHub, repo: &RepoPolicy, policy: &Policy) -> PortResult<RepoFacts> {
    let survey = github.survey(&repo.slug).await?;
    let (slug, grant) = (&survey.repo.slug, github.grant(&survey.repo.slug).await?);
    let base = repo.base.as_ref().unwrap_or(&survey.repo.default_branch);
    let (missing_base, checks) = match github.tip(slug, base).await? {
        Some(tip) => (None, github.checks(slug, &tip).await.map(drop)),
        None => (Some(base.clone()), Ok(())),
    };
    let needs_signatures = github.requires_signatures(slug, base).await;
    let outsiders = common::outsiders(github, slug, policy).await?;
    Ok(RepoFacts { survey, grant, missing_base, checks, needs_signatures, outsiders })
}

pub(crate) fn judge(repos: &Repos, policy: &Policy, report: &mut Report) {
    report.about("github");
    let repos = match repos {
        Ok(repos) => repos,
        Err(error) => return report.error(error, RETRY),
    };
    if repos.is_empty() {
        let message = "no repository is known, so the credential was not tried";
        report.warn(message, "run `workon init` in a clone");
    }
    for (slug, repo) in repos {
        match repo {
            Ok(repo) => {
                access(slug, repo, report.about("github"));
                if let (Grant::App(given), true) =
                    (&repo.grant, policy.repo(slug).is_some_and(|it| it.issues))
                {
                    permission(
                        given,
                        ("issues", "write", Level::Failure, "work on issues"),
                        report,
                    );
                }
                teams(repo, &policy.review, report);
                signatures(repo, report);
                reviews(repo, &policy.review, report.about("reviews"));
            }
            Err(error) => report.about("github").error(error, RETRY),
        }
    }
}

fn access(listed: &RepoSlug, repo: &RepoFacts, report: &mut Report) {
    let Survey { account, private, archived, can_push, .. } = &repo.survey;
    let slug = &repo.survey.repo.slug;
    let access = common::Access {
        account,
        slug,
        is_archived: *archived,
        can_push: *can_push != Some(false) || account.bot,
        missing_base: repo.missing_base.as_ref(),
    };
    common::access(listed, &access, report);
    if *account == Author::bot("github-actions") {
        report.fail("pushes with a workflow's own token start no CI", OTHER_CREDENTIAL);
    }
    match (&repo.grant, &repo.checks) {
        (Grant::FineGrained, _) if *private => report.fail(
            format!("a fine-grained token cannot read the checks of {slug}, which is private"),
            OTHER_CREDENTIAL,
        ),
        (_, Err(error)) => report.error(error, RETRY),
        (_, Ok(())) => {}
    }
    grant(&repo.grant, *private, report);
}

fn grant(grant: &Grant, private: bool, report: &mut Report) {
    let add = |scope| format!("add it to the token, or run `gh auth refresh --scopes {scope}`");
    match grant {
        Grant::Scopes(scopes) => {
            let has = |scope: &str| scopes.iter().any(|it| it == scope);
            if !has("repo") && (private || !has("public_repo")) {
                report.fail("the token lacks the repo scope", add("repo"));
            }
            if !has("workflow") {
                let message = "without the workflow scope, no change to .github/workflows can be \
                               pushed, even one that is merged in from the base";
                report.warn(message, add("workflow"));
            }
        }
        Grant::App(permissions) => {
            PERMISSIONS.into_iter().for_each(|needed| permission(permissions, needed, report));
        }
        Grant::FineGrained if !private => report.warn(
            "GitHub does not tell what a fine-grained token may do",
            "see that it may write Contents, Pull requests, Actions and Workflows",
        ),
        Grant::FineGrained | Grant::Untold => {}
    }
}

fn permission(given: &BTreeMap<String, String>, needed: Permission, report: &mut Report) {
    let (name, access, level, loss) = needed;
    if !given.get(name).is_some_and(|it| it == "write" || it == access) {
        let remedy = format!("give it {access} access to {name}, and accept the change");
        report.add(level, format!("the App cannot {loss}"), Some(remedy));
    }
}

fn teams(repo: &RepoFacts, review: &ReviewPolicy, report: &mut Report) {
    if let (Grant::App(given), true) = (&repo.grant, repo.survey.in_organization) {
        let asks_a_team = review.reviewers.iter().any(|it| matches!(it, Reviewer::Team(_)));
        let level = if asks_a_team { Level::Failure } else { Level::Warning };
        let loss = "see the organisation's teams, or ask one for a review";
        permission(given, ("members", "read", level, loss), report);
    }
}

fn signatures(RepoFacts { survey, needs_signatures, .. }: &RepoFacts, report: &mut Report) {
    if let Err(error) = needs_signatures {
        let (slug, cause) = (&survey.repo.slug, error.cause());
        let message = format!("cannot tell whether {slug} requires signed commits: {cause}");
        report.warn(message, error.remedy().unwrap_or(RETRY));
    }
    report.pushes_to(&survey.repo, &survey.account, matches!(needs_signatures, Ok(true)));
}

fn reviews(repo: &RepoFacts, review: &ReviewPolicy, report: &mut Report) {
    let (survey, slug) = (&repo.survey, &repo.survey.repo.slug);
    let seen: Vec<_> = review_bots::seen(survey).collect();
    let invited =
        |bot: Summoned| review.invite.iter().any(|it| it.to_lowercase().contains(bot.mention));
    report.ok(match seen.as_slice() {
        [] => format!("no review bot was seen in {slug}"),
        bots => format!("{} seen in {slug}", bots.join(", ")),
    });
    if invited(CODEX) && survey.account.bot {
        report.warn(
            "Codex ignores an invitation from an App",
            "take it out of review.invite, and turn on its automatic reviews; or use the token \
             of a person who is linked to Codex",
        );
    } else if invited(CODEX) && !seen.contains(&CODEX.login) {
        report.warn(
            format!("Codex is invited, and was not seen in {slug}"),
            "install it there, or set review.invite = []",
        );
    }
    if seen.contains(&CODERABBIT.login) && review.draft && !invited(CODERABBIT) {
        report.warn(
            "CodeRabbit skips drafts unless it is set up otherwise",
            "add \"@coderabbitai review\" to review.invite, or set review.draft = false",
        );
    }
    for bot in seen.iter().filter(|bot| !review.bots.iter().any(|it| it.eq_ignore_ascii_case(bot)))
    {
        report.warn(format!("the reviews of {bot} are ignored"), "add it to review.bots");
    }
    common::people(&survey.account, slug, &repo.outsiders, review, report);
}
