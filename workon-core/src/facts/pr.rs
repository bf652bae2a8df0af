//! A pull request and its repository.

use serde::{Deserialize, Serialize};

use super::{Author, Checks, Conversation, Happening, Outline};
use crate::{
    Timestamp,
    id::{Branch, PrNumber, PrRef, RepoId, RepoSlug, Sha},
};

/// Everything that one decision needs to know about a pull request, read at one moment.
#[derive(Clone, Debug, PartialEq, bon::Builder)]
#[non_exhaustive]
pub struct Snapshot {
    /// The account that workon acts as.
    pub viewer: Author,
    /// The repository, under its current name.
    pub repo: Repo,
    /// The pull request.
    pub pr: PullRequest,
    /// What the base branch demands.
    pub rules: BaseRules,
    /// The checks of the newest commit that the forge lists. Just after a push that is the old head.
    pub checks: Checks,
    /// Every published comment and review.
    pub conversation: Conversation,
    /// The newest [`RECENT_HAPPENINGS`](super::RECENT_HAPPENINGS), oldest first.
    #[builder(default)]
    pub timeline: Vec<Happening>,
    /// What the change feed would have said at the same moment.
    pub outline: Outline,
    /// The forge's own clock when it answered. This machine's clock may be minutes off.
    pub read_at: Timestamp,
}

impl Snapshot {
    /// The pull request, by its repository's current name.
    pub fn pr_ref(&self) -> PrRef {
        PrRef { repo: self.repo.slug.clone(), number: self.pr.number }
    }
}

/// A repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, bon::Builder)]
#[non_exhaustive]
pub struct Repo {
    /// Its permanent id.
    pub id: RepoId,
    /// Its current name.
    pub slug: RepoSlug,
    /// Where git fetches and pushes, without credentials.
    pub clone_url: String,
    /// Its default branch.
    pub default_branch: Branch,
}

impl Repo {
    /// A private address for a login, on this server. On any other, the login may be a stranger's.
    pub fn no_reply(&self, login: &str) -> String {
        let url = url::Url::parse(&self.clone_url).ok();
        let host = url.as_ref().and_then(url::Url::host_str).unwrap_or("localhost");
        format!("{login}@users.noreply.{host}")
    }
}

/// A pull request.
#[derive(Clone, Debug, PartialEq, bon::Builder)]
#[non_exhaustive]
pub struct PullRequest {
    /// Its number.
    pub number: PrNumber,
    /// Its web page.
    pub url: String,
    /// Its title.
    pub title: String,
    /// Its description.
    pub body: String,
    /// Who opened it. `None` for a deleted account.
    pub author: Option<Author>,
    /// When it was opened.
    pub created_at: Timestamp,
    /// Open, merged or closed.
    pub state: PrState,
    /// Whether it is a draft.
    pub draft: bool,
    /// Whether its head is in another repository.
    pub from_fork: bool,
    /// Whether the forge's records lack the last push, which starts no CI until it is
    /// [repeated](crate::ports::Forge::repeat_push).
    #[builder(default)]
    pub push_missed: bool,
    /// Whether it is in a merge queue.
    #[builder(default)]
    pub queued: bool,
    /// Its branch.
    pub branch: Branch,
    /// The tip of its branch now; once it has ended or the branch is gone, its last head.
    pub head: Sha,
    /// The branch that it merges into.
    pub base: Branch,
    /// Where it stands against that branch's live tip. `None` if the forge cannot say.
    pub against_base: Option<AgainstBase>,
    /// Whether the forge thinks that it conflicts.
    pub mergeable: Mergeable,
    /// Whether the base's rules would let it merge now, for someone who cannot bypass them.
    pub permission: MergePermission,
    /// The state of the pull request whose branch is this one's base, if there is one.
    ///
    /// Of several, an open one counts, or else the newest. Those from forks are left out.
    pub base_pr: Option<PrState>,
    /// Its labels.
    pub labels: Vec<String>,
    /// The accounts that have been asked for a review, and have not given it yet.
    pub requested: Vec<Author>,
    /// The slugs of the teams that have been asked likewise, as far as this credential can tell.
    #[builder(default)]
    pub requested_teams: Vec<String>,
    /// Its newest commits, oldest first: all of them, or at least [`RECENT_COMMITS`].
    pub commits: Vec<Commit>,
}

/// How many of a pull request's commits a [`Snapshot`] must list.
pub const RECENT_COMMITS: usize = 30;

/// Whether a pull request is open, and if not, how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PrState {
    /// Open, draft or not.
    Open,
    /// Merged at that time.
    Merged(Timestamp),
    /// Closed without merging at that time.
    Closed(Timestamp),
}

/// A pull request's place against its base, by ancestry.
#[derive(Clone, Debug, PartialEq, Eq, bon::Builder)]
#[non_exhaustive]
pub struct AgainstBase {
    /// The live tip of the base.
    pub base_tip: Sha,
    /// Whether the base has commits that the head lacks.
    pub behind: bool,
}

/// The forge's opinion on conflicts, which it works out in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mergeable {
    /// It merges cleanly.
    Clean,
    /// It conflicts.
    Conflicting,
    /// Not worked out yet.
    Unknown,
    /// It will never say, or not so that it can be believed. git is asked at once, and decides.
    Untold,
}

/// What the forge says of a pull request and its base's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergePermission {
    /// No rule is known to stand in the way.
    Allowed,
    /// A rule stands in the way, such as a missing approval or being behind the base.
    Blocked,
    /// Not worked out yet.
    Unknown,
}

/// What a base branch demands of the pull requests into it.
#[derive(Clone, Debug, Default, PartialEq, Eq, bon::Builder)]
#[non_exhaustive]
pub struct BaseRules {
    /// The names of the required checks, whether or not they have reported.
    #[builder(default)]
    pub required_checks: Vec<String>,
    /// Whether branches must be up to date, as far as this credential can tell.
    #[builder(default)]
    pub up_to_date: bool,
    /// Whether it merges through a queue.
    #[builder(default)]
    pub merge_queue: bool,
}

/// One commit of a pull request.
#[derive(Clone, Debug, PartialEq, Eq, bon::Builder)]
#[non_exhaustive]
pub struct Commit {
    /// Its id.
    pub sha: Sha,
    /// Its whole message, trailers included.
    pub message: String,
    /// Whether a bot or a workflow made it. A workflow's commit need not have a bot's account.
    pub by_bot: bool,
    /// When it was made, by its committer's own clock.
    pub committed_at: Timestamp,
    /// How its checks stand, in sum.
    pub checks: Rollup,
}

/// The forge's one-word summary of a commit's checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollup {
    /// No check has reported.
    Absent,
    /// All that reported have passed.
    Passed,
    /// Some failed or are running.
    NotPassed,
}

/// A pull request as a search finds it.
#[derive(Clone, Debug, PartialEq, Eq, bon::Builder)]
#[non_exhaustive]
pub struct PrSummary {
    /// Its number.
    pub number: PrNumber,
    /// Its branch.
    pub branch: Branch,
    /// Open, merged or closed.
    pub state: PrState,
    /// Whether workon's account opened it.
    pub ours: bool,
}

/// How much one file changed.
#[derive(Clone, Debug, PartialEq, Eq, bon::Builder)]
#[non_exhaustive]
pub struct FileStat {
    /// Its path.
    pub path: String,
    /// Lines added. 0 for a binary file.
    pub insertions: u64,
    /// Lines removed. 0 for a binary file.
    pub deletions: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accounts_address_names_no_other_server() {
        for (clone_url, expected) in [
            ("https://forge.test/acme/shop.git", "robot@users.noreply.forge.test"),
            ("https://git.test:3000/acme/shop.git", "robot@users.noreply.git.test"),
            ("http://127.0.0.1:3000/acme/shop.git", "robot@users.noreply.127.0.0.1"),
            ("/srv/git/shop.git", "robot@users.noreply.localhost"),
        ] {
            let repo = Repo { clone_url: clone_url.into(), ..crate::fixture::snapshot().repo };
            assert_eq!(repo.no_reply("robot"), expected);
        }
    }
}
