//! Repositories and their branches.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use workon_core::{
    Timestamp,
    facts::{BaseRules, PrState, Repo, Signal},
    id::{Branch, PrNumber, RepoId, RepoSlug, RunId, Sha},
    ports::{PortError, PortResult},
};

use super::{
    CheckState, CiScript, CommitData, File, IssueEntry, Pr, PrKey, RerunRecord, RunState, STAFF,
    State, Tree,
};
use crate::name;

/// Where repositories are said to be until the world is served.
pub(crate) const ORIGIN: &str = "https://github.example";

#[derive(Clone)]
pub(crate) struct RepoState {
    pub id: RepoId,
    /// The scheme and host of its pages and its clone URL.
    pub origin: String,
    pub slug: RepoSlug,
    pub former_slugs: Vec<RepoSlug>,
    pub default_branch: Branch,
    pub branches: BTreeMap<Branch, Sha>,
    /// Every commit that it ever had.
    pub published: HashSet<Sha>,
    pub writers: BTreeSet<String>,
    pub rules: BTreeMap<Branch, BaseRules>,
    /// How many approvals the default branch requires.
    pub approvals: usize,
    /// Whether workon's account may merge past the rules, as an admin may.
    pub we_bypass: bool,
    /// Whether the in-memory forge keeps its opinion on conflicts to itself.
    pub hides_conflicts: bool,
    /// Until when workon's account cannot see it.
    pub unseen_until: Timestamp,
    pub delays: Delays,
    /// Until when workon's replies come too quickly.
    pub throttled_until: Timestamp,
    pub has_drafts: bool,
    /// Whether the default branch says that it takes only signed commits.
    pub needs_signatures: bool,
    pub push_refusal: Option<String>,
    /// Text that no pushed commit may add.
    pub protected_secret: Option<String>,
    pub merge_refusal: Option<String>,
    pub prs: Vec<Pr>,
    /// The open pull request of each of its own branches.
    pub open: HashMap<Branch, PrNumber>,
    pub topics: Vec<String>,
    pub issues: Vec<IssueEntry>,
    /// Whether it keeps the earlier bodies of its issues.
    pub keeps_edits: bool,
    pub ci: Option<CiScript>,
    pub checks: HashMap<Sha, Vec<CheckState>>,
    pub runs: HashMap<RunId, RunState>,
    pub reruns: Vec<RerunRecord>,
    pub pushes: Vec<PushRecord>,
}

/// How long the forge takes over what it does not do at once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delays {
    pub new_branches: Duration,
    pub new_prs: Duration,
    pub mergeability: Duration,
    pub checks_after_rerun: Duration,
    pub logs: Duration,
}

/// One move of a branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PushRecord {
    /// The branch.
    pub branch: Branch,
    /// Where it was, if it existed.
    pub old: Option<Sha>,
    /// Where it went.
    pub new: Sha,
    /// Whether that dropped commits.
    pub forced: bool,
    /// The login of whoever the story had push. `None` if it came through git, as workon's do.
    pub by: Option<String>,
    /// When.
    pub at: Timestamp,
}

impl RepoState {
    pub fn facts(&self) -> Repo {
        Repo::builder()
            .id(self.id.clone())
            .slug(self.slug.clone())
            .clone_url(format!("{}.git", self.url()))
            .default_branch(self.default_branch.clone())
            .build()
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.origin, self.slug)
    }

    pub fn pr(&self, number: PrNumber) -> Option<&Pr> {
        self.prs.get(usize::try_from(number.0).ok()?.checked_sub(1)?)
    }

    /// The pull request of one of its own branches: the open one, or else the newest.
    pub fn pr_from(&self, branch: &Branch) -> Option<&Pr> {
        let own = self.prs.iter().filter(|pr| pr.branch == *branch && !pr.from_fork);
        own.max_by_key(|pr| (pr.state == PrState::Open, pr.number))
    }

    pub fn can_write(&self, login: &str) -> bool {
        self.writers.iter().any(|writer| writer.eq_ignore_ascii_case(login))
    }

    /// Whether the forge's API has yet to hear of a branch that git has.
    pub fn is_unheard_of(&self, branch: &Branch, now: Timestamp) -> bool {
        let made = self.pushes.iter().rfind(|push| push.branch == *branch && push.old.is_none());
        !self.branches.contains_key(branch)
            || made.is_some_and(|push| now < push.at + self.delays.new_branches)
    }

    /// Why workon may not push to this branch, if it may not.
    pub fn refusal(&self, branch: &Branch) -> Option<&str> {
        let queued = self.open.get(branch).and_then(|&pr| self.pr(pr)).is_some_and(|pr| pr.queued);
        self.push_refusal.as_deref().or(queued.then_some("the branch is in a merge queue"))
    }
}

impl State {
    pub fn add_repo(&mut self, slug: RepoSlug) -> usize {
        let index = self.repos.len();
        let readme = Tree::from([("README.md".into(), File::new(format!("# {slug}\n")))]);
        let first = self.commit(Vec::new(), readme, "Start", "ana");
        self.repos.push(RepoState {
            id: RepoId::new(format!("R_{}", index + 1)),
            origin: self.repos.first().map_or(ORIGIN, |first| &first.origin).to_owned(),
            slug,
            former_slugs: Vec::new(),
            default_branch: name("main"),
            branches: BTreeMap::from([(name("main"), first.clone())]),
            published: HashSet::from([first]),
            writers: STAFF.map(String::from).into(),
            rules: BTreeMap::new(),
            approvals: 0,
            we_bypass: false,
            hides_conflicts: false,
            unseen_until: Timestamp::MIN_UTC,
            delays: Delays::default(),
            throttled_until: self.now,
            has_drafts: true,
            needs_signatures: false,
            push_refusal: None,
            protected_secret: None,
            merge_refusal: None,
            prs: Vec::new(),
            open: HashMap::new(),
            topics: Vec::new(),
            issues: Vec::new(),
            keeps_edits: true,
            ci: None,
            checks: HashMap::new(),
            runs: HashMap::new(),
            reruns: Vec::new(),
            pushes: Vec::new(),
        });
        index
    }

    /// A former name redirects until another repository takes it.
    pub fn find_repo(&self, slug: &RepoSlug) -> PortResult<usize> {
        (self.repos.iter().position(|repo| repo.slug == *slug))
            .or_else(|| self.repos.iter().position(|repo| repo.former_slugs.contains(slug)))
            .filter(|&at| self.now >= self.repos[at].unseen_until)
            .ok_or_else(|| PortError::not_found(format!("there is no repository {slug}")))
    }

    pub fn commit(&mut self, parents: Vec<Sha>, tree: Tree, message: &str, author: &str) -> Sha {
        self.commits.add(CommitData::new(parents, tree, message, author, self.second()))
    }

    /// Moves a branch, with all that follows: its pull request, its webhooks and its build.
    pub fn push(&mut self, index: usize, branch: &Branch, new: &Sha, by: Option<&str>) {
        let repo = &mut self.repos[index];
        let old = repo.branches.insert(branch.clone(), new.clone());
        if old.as_ref() == Some(new) {
            return;
        }
        self.commits.copy_into(&mut repo.published, new);
        repo.pushes.push(PushRecord {
            branch: branch.clone(),
            forced: old.as_ref().is_some_and(|old| !self.commits.is_ancestor(old, new)),
            old,
            new: new.clone(),
            by: by.map(String::from),
            at: self.now,
        });
        self.signals.push(Signal::Branch(repo.id.clone(), branch.clone()));
        match repo.open.get(branch) {
            Some(&number) => self.move_head(PrKey { repo: index, number }, new),
            None => self.build(index, branch, new),
        }
        let into = self.repos[index].prs.iter().filter(|pr| pr.base == *branch);
        for number in into.map(|pr| pr.number).collect::<Vec<_>>() {
            self.work_out_mergeability(PrKey { repo: index, number });
        }
    }

    /// Deleting a branch closes the pull requests from it and into it.
    pub fn delete_branch(&mut self, index: usize, branch: &Branch) {
        let repo = &mut self.repos[index];
        repo.branches.remove(branch);
        self.signals.push(Signal::Branch(repo.id.clone(), branch.clone()));
        let uses = |pr: &&Pr| pr.base == *branch || (pr.branch == *branch && !pr.from_fork);
        let open = repo.prs.iter().filter(|pr| pr.state == PrState::Open);
        for number in open.filter(uses).map(|pr| pr.number).collect::<Vec<_>>() {
            self.end_pr(PrKey { repo: index, number }, PrState::Closed);
        }
    }
}
