//! The rules about the Gitea token and its repositories.

use workon_core::{
    policy::{Policy, RepoPolicy},
    ports::{Forge as _, ForgeFeed as _, PortResult},
};
use workon_gitea::{Gitea, Survey};

use crate::{doctor::Report, services::forge_doctor as common};

const RETRY: &str = "check the network and gitea.url, and try again";

pub(super) async fn examine(gitea: &Gitea, policy: &Policy, report: &mut Report) {
    if let Err(error) = gitea.token() {
        return report.error(&error, RETRY);
    }
    if policy.repos.is_empty() {
        let message = "no repository is on Gitea, so the token was not tried";
        report.warn(message, r#"add forge = "gitea" to a [[repo]]"#);
    }
    for listed in &policy.repos {
        if let Err(error) = repo(gitea, listed, policy, report).await {
            report.error(&error, RETRY);
        }
    }
    if gitea.usage().requests > gitea.usage().failed {
        report.clock("Gitea", gitea.now());
    }
}

async fn repo(
    gitea: &Gitea,
    listed: &RepoPolicy,
    policy: &Policy,
    report: &mut Report,
) -> PortResult<()> {
    let survey = gitea.survey(&listed.slug).await?;
    let Survey { account, repo, .. } = &survey;
    let slug = &repo.slug;
    let base = listed.base.as_ref().unwrap_or(&repo.default_branch);
    let missing_base = gitea.tip(slug, base).await?.is_none().then_some(base);
    let access = common::Access {
        account,
        slug,
        is_archived: survey.is_read_only,
        can_push: survey.can_push,
        missing_base,
    };
    common::access(&listed.slug, &access, report);
    // Only an admin can see whether the base takes only signed commits.
    report.pushes_to(repo, account, false);
    if !survey.has_pull_requests {
        report.fail(format!("{slug} has no pull requests"), "turn them on in its settings");
    }
    if listed.issues && !survey.has_issues {
        report.fail(format!("{slug} has no issues of its own"), "turn them on in its settings");
    }
    if policy.review.merge.is_some_and(|how| !survey.merge_methods.contains(&how)) {
        let message = format!("{slug} does not allow the way to merge that review.merge names");
        report.fail(message, "allow it in the repository's settings, or choose another");
    }
    // Only a call about issues shows that the token has their scope.
    gitea.find_prs(slug, &Default::default(), &[]).await?;
    survey.knows_writers.clone()?;
    let outsiders = common::outsiders(gitea, slug, policy).await?;
    common::people(account, slug, &outsiders, &policy.review, report);
    Ok(())
}
