//! The settings that the rules read. Every default is the documented one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    time::Duration,
};

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

pub use crate::branch::{BranchTemplate, InvalidTemplate};
use crate::{
    facts::{Reviewer, Role},
    id::{Branch, Owner, RepoSlug, RunId, ServiceId as _},
};

const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

/// Everything that a user can decide about how workon behaves.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The repositories that workon may work in. Empty allows any.
    pub repos: Vec<RepoPolicy>,
    /// Where a ticket goes when `repos` is empty and its event names none.
    pub default_repo: Option<RepoSlug>,
    /// Whose items this engine drives. With `None`, every item is someone else's.
    pub owner: Option<Owner>,
    /// The label that puts a ticket up for intake.
    pub intake_label: String,
    /// When a ticket stops blocking others.
    pub release: Release,
    /// The names of the states that have each role.
    pub roles: Roles,
    /// People's logins on the forge, by their email address in the tracker, in lower case.
    pub people: BTreeMap<String, String>,
    /// The integrations whose comments on a ticket the agent is shown.
    pub trusted_integrations: Vec<String>,
    /// How many agents may run at once, across all processes that share the store.
    pub max_parallel: usize,
    /// The names of the agent's profiles, in lower case.
    pub profiles: BTreeSet<String>,
    /// Reviews.
    pub review: ReviewPolicy,
    /// CI.
    pub ci: CiPolicy,
    /// Keeping up with the base.
    pub base: BasePolicy,
    /// Budgets.
    pub limits: Limits,
    /// How far a change may exceed its ticket's scope budget.
    pub scope: ScopePolicy,
}

impl Policy {
    /// The owner of items when none is set.
    pub const DEFAULT_OWNER: &str = "default";

    /// The settings for a repository, or `None` if workon may not work in it.
    pub fn repo(&self, slug: &RepoSlug) -> Option<RepoPolicy> {
        let listed = self.repos.iter().find(|repo| repo.slug == *slug).cloned();
        listed.or_else(|| self.repos.is_empty().then(|| RepoPolicy::new(slug.clone())))
    }

    /// Gives a repository its forge's name, if it is listed on one forge only. People leave that out.
    pub fn as_listed(&self, slug: RepoSlug) -> RepoSlug {
        let listed = self.repos.iter().map(|repo| &repo.slug);
        let is_same = |it: &&RepoSlug| **it == slug || it.split().is_some_and(|(_, it)| it == slug);
        match listed.filter(is_same).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            _ => slug,
        }
    }
}

/// Why workon may not work in a repository.
pub(crate) fn unlisted(repo: &RepoSlug) -> String {
    format!("{repo} is not among the config's repositories; add a [[repo]] for it")
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            repos: Vec::new(),
            default_repo: None,
            owner: Some(Owner::new(Self::DEFAULT_OWNER)),
            intake_label: "workon".into(),
            release: Release::Merged,
            roles: Roles::default(),
            people: BTreeMap::new(),
            trusted_integrations: Vec::new(),
            max_parallel: 3,
            profiles: BTreeSet::new(),
            review: ReviewPolicy::default(),
            ci: CiPolicy::default(),
            base: BasePolicy::default(),
            limits: Limits::default(),
            scope: ScopePolicy::default(),
        }
    }
}

/// The settings for one repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepoPolicy {
    /// Its name.
    pub slug: RepoSlug,
    /// The keys of the teams whose tickets go here.
    pub teams: Vec<String>,
    /// Whether intake starts its own issues.
    pub issues: bool,
    /// The ticket labels that pick it among repositories that share a team.
    pub labels: Vec<String>,
    /// The branch that new pull requests merge into, if not the default one.
    pub base: Option<Branch>,
    /// Commands to run in a new worktree, and when a lock file changes.
    pub setup: Vec<String>,
    /// Commands whose changes to the agent's work join its commit.
    pub format: Vec<String>,
    /// Commands that must pass before any push.
    pub verify: Vec<String>,
    /// Commands to run before a worktree is removed.
    pub teardown: Vec<String>,
    /// Whether every commit is signed off.
    pub signoff: bool,
    /// How new branches are named.
    pub branch: BranchTemplate,
    /// Intake starts nothing beyond this many open pull requests.
    pub max_open_prs: usize,
    /// Intake and base merges start nothing beyond this many running builds.
    pub max_builds: usize,
    /// Whether each ticket gets a plan first.
    pub plan: bool,
    /// The agent's profile, unless a person or a label names another.
    pub profile: Option<String>,
}

impl RepoPolicy {
    /// The defaults, for this repository.
    pub fn new(slug: RepoSlug) -> Self {
        Self {
            slug,
            teams: Vec::new(),
            issues: false,
            labels: Vec::new(),
            base: None,
            setup: Vec::new(),
            verify: Vec::new(),
            teardown: Vec::new(),
            format: Vec::new(),
            signoff: false,
            branch: BranchTemplate::default(),
            max_open_prs: 5,
            max_builds: 3,
            plan: false,
            profile: None,
        }
    }
}

/// When a ticket stops blocking others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Release {
    /// Once it is delivered, verified or canceled, or workon saw its pull request merge.
    Merged,
    /// Once it is verified or canceled.
    Verified,
}

/// The names of the states that have each role. They match in any letter case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roles {
    /// The names.
    pub names: BTreeMap<Role, Vec<String>>,
    /// Where a person sets them, for messages that say so.
    pub setting: &'static str,
}

impl Roles {
    /// Gives a role exactly these names, and takes them from any other role.
    pub fn set(&mut self, role: Role, names: Vec<String>) {
        for others in self.names.values_mut() {
            others.retain(|other| !names.iter().any(|name| same_name(name, other)));
        }
        self.names.insert(role, names);
    }
}

/// Whether two names that people typed mean the same.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.trim().eq_ignore_ascii_case(b.trim());
    }
    // An accent is one character from some keyboards, and two from others.
    let nfc = icu_normalizer::ComposingNormalizerBorrowed::new_nfc();
    nfc.normalize(&a.trim().to_lowercase()) == nfc.normalize(&b.trim().to_lowercase())
}

impl Default for Roles {
    fn default() -> Self {
        let names = BTreeMap::from([
            (Role::Backlog, strings(&["Triage", "Backlog"])),
            (Role::Available, strings(&["Todo"])),
            (Role::InProgress, strings(&["In Progress"])),
            (Role::InReview, strings(&["In Review"])),
            (Role::Finished, strings(&["Finished"])),
            (Role::Delivered, strings(&["Delivered"])),
            (Role::Verified, strings(&["Done"])),
            (Role::Canceled, strings(&["Canceled", "Duplicate"])),
        ]);
        Self { names, setting: "the policy's roles" }
    }
}

/// How pull requests are reviewed.
#[derive(Clone, Debug)]
pub struct ReviewPolicy {
    /// Who reviews.
    pub mode: Mode,
    /// The login of the one person who directs workon. Only `Mode::Bots` does without one.
    pub operator: String,
    /// Their id or email address in the tracker. Without it, they are whoever is linked to that login.
    pub operator_member: Option<String>,
    /// Whether a ticket's requester stands in for them, given write access.
    pub requester: bool,
    /// Who is asked in team mode.
    pub reviewers: Vec<Reviewer>,
    /// Whose account workon uses.
    pub credentials: Credentials,
    /// Whether Copilot reviews before any person does.
    pub copilot: bool,
    /// Whether a new conversation reviews a change before its first push.
    pub before_push: BeforePush,
    /// How workon merges. With `None` it never does.
    pub merge: Option<MergeMethod>,
    /// The labels that hold a merge.
    pub hold_labels: GlobSet,
    /// Whether to open them as drafts.
    pub draft: bool,
    /// The label to give them. Empty for none.
    pub label: String,
    /// Comments that summon reviewers. Each is posted once.
    pub invite: Vec<String>,
    /// The logins of the bots whose feedback counts.
    pub bots: Vec<String>,
    /// What to add to what workon knows of how a bot writes, by its login in lower case.
    pub bot_signs: BTreeMap<String, BotSigns>,
    /// Whose threads to resolve once they are answered.
    pub resolve: Resolve,
    /// How long the head and the feedback must rest before a pull request has converged.
    pub quiet: Duration,
    /// The first line of each of workon's posts.
    pub marker: String,
}

impl ReviewPolicy {
    /// The marker when none is set. Posts that start with it are always recognised.
    pub const DEFAULT_MARKER: &str = "<!-- workon-event-reply -->";

    /// The labels that hold a merge when none are set.
    pub const DEFAULT_HOLD_LABELS: [&str; 6] =
        ["do-not-merge*", "do not merge*", "hold", "on hold", "blocked", "wip"];

    fn default_hold_labels() -> GlobSet {
        static COMPILED: LazyLock<GlobSet> = LazyLock::new(|| {
            let glob = |text| GlobBuilder::new(text).case_insensitive(true).build().ok();
            GlobSet::new(ReviewPolicy::DEFAULT_HOLD_LABELS.into_iter().filter_map(glob))
                .unwrap_or_default()
        });
        COMPILED.clone()
    }

    /// The defaults of a mode. Where people review, they resolve their own threads.
    pub fn new(mode: Mode, operator: impl Into<String>) -> Self {
        let resolve = if mode == Mode::Bots { Resolve::Bots } else { Resolve::None };
        Self { mode, operator: operator.into(), resolve, ..Self::default() }
    }
}

impl Default for ReviewPolicy {
    fn default() -> Self {
        Self {
            mode: Mode::Bots,
            operator: String::new(),
            operator_member: None,
            requester: false,
            reviewers: Vec::new(),
            credentials: Credentials::Dedicated,
            copilot: false,
            before_push: BeforePush::default(),
            merge: None,
            hold_labels: Self::default_hold_labels(),
            draft: true,
            label: "agentic".into(),
            invite: strings(&["@codex review"]),
            bots: crate::known_bots::trusted_by_default(),
            bot_signs: BTreeMap::new(),
            resolve: Resolve::Bots,
            quiet: minutes(30),
            marker: Self::DEFAULT_MARKER.into(),
        }
    }
}

/// Whether a change is reviewed before its first push.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BeforePush {
    /// If the agent [knows that task](crate::ports::Agent::reviews_changes).
    #[default]
    IfKnown,
    /// Always.
    Yes,
    /// Always, by the agent of this [profile](Policy::profiles).
    By(String),
    /// Never.
    No,
}

/// Phrases that tell a bot's posts apart, wherever they stand and whatever their case.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BotSigns {
    /// A post with one of these goes to the agent, whatever else it says.
    pub findings: Vec<String>,
    /// A post with one of these and no sign of a finding asks nothing.
    pub notices: Vec<String>,
}

/// Who reviews a pull request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Bots, until it has converged. People take it from there.
    #[default]
    Bots,
    /// The operator.
    Solo,
    /// The operator while it is a draft, and then the team.
    Team,
}

/// Whose account workon uses on the forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credentials {
    /// Its own.
    Dedicated,
    /// The operator's.
    Shared,
}

/// How a pull request's commits reach its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    /// As one commit.
    Squash,
    /// With a merge commit.
    Merge,
    /// Replayed, one by one.
    Rebase,
}

/// Whose threads to resolve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resolve {
    /// Those that a bot started.
    Bots,
    /// Everyone's.
    All,
    /// Nobody's.
    None,
}

/// How checks are judged.
#[derive(Clone, Debug)]
pub struct CiPolicy {
    /// The names of checks that never count.
    pub ignore: GlobSet,
    /// The workflow run that workon itself is in, whose jobs never count.
    pub own_run: Option<RunId>,
    /// How long a head may have no checks before that is "no CI".
    pub grace: Duration,
    /// With no required checks, how long others get to appear after the first.
    pub settle: Duration,
    /// How long checks may be pending before a person is told.
    pub timeout: Duration,
}

impl Default for CiPolicy {
    fn default() -> Self {
        Self {
            ignore: GlobSet::empty(),
            own_run: None,
            grace: minutes(3),
            settle: Duration::from_secs(30),
            timeout: minutes(120),
        }
    }
}

/// How a branch keeps up with its base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BasePolicy {
    /// When.
    pub sync: SyncWhen,
    /// How.
    pub strategy: Strategy,
}

/// When to bring the base in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncWhen {
    /// On a conflict, or where the base demands it.
    #[default]
    WhenNeeded,
    /// Whenever the branch is behind.
    Always,
}

/// How to bring the base in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// With a merge commit.
    #[default]
    Merge,
    /// By rewriting the branch, if it has only workon's commits.
    Rebase,
}

/// How much workon may try, and spend, before it asks a person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// CI fixes in a row for one pull request.
    pub ci_fixes: u32,
    /// Agent runs for one conflict on one head.
    pub conflict_attempts: u32,
    /// Agent runs in a row for bots' feedback alone.
    pub bot_rounds: u32,
    /// Agent runs of any kind for one item.
    pub runs_per_item: u32,
    /// US dollars for one item.
    pub usd_per_ticket: Option<f64>,
    /// US dollars for all items in any 24 hours.
    pub usd_per_day: Option<f64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            ci_fixes: 3,
            conflict_attempts: 2,
            bot_rounds: 8,
            runs_per_item: 30,
            usd_per_ticket: Some(25.0),
            usd_per_day: Some(200.0),
        }
    }
}

/// How far a change may exceed its ticket's scope budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScopePolicy {
    /// It may be this many times the budget...
    pub multiplier: f64,
    /// ...and no more than this many lines over it.
    pub extra_lines: u64,
    /// Whether to skip the check.
    pub overridden: bool,
}

impl Default for ScopePolicy {
    fn default() -> Self {
        Self { multiplier: 1.5, extra_lines: 500, overridden: false }
    }
}

impl Resolve {
    /// Whether workon resolves such a thread once it has dealt with it.
    pub(crate) fn covers(self, started_by_bot: bool) -> bool {
        self == Self::All || self == Self::Bots && started_by_bot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_same_however_their_accents_are_encoded() {
        assert!(same_name("\u{c0} faire", " a\u{300} FAIRE"));
        assert!(!same_name("\u{c0} faire", "A faire"));
    }
}
