//! A repository.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use workon_core::{
    facts::{BaseRules, Repo},
    id::{CheckId, PrNumber, RepoSlug, RunId, Sha},
    ports::{PortResult, Rerun},
};

use crate::{
    Build, Job, PrBuilder, PrHandle, PushRecord, RerunRecord, World,
    clock::later,
    name,
    state::{PrKey, RepoState},
};

/// A repository on the forge.
#[derive(Clone)]
pub struct RepoHandle {
    pub(crate) world: World,
    pub(crate) index: usize,
}

/// What people do.
impl RepoHandle {
    /// Opens a pull request as workon's account. See [`new_pr`](Self::new_pr).
    pub fn open_pr(&self, branch: &str) -> PrHandle {
        self.new_pr(branch).open()
    }

    /// Describes a pull request to open. A branch that does not exist gets one commit.
    pub fn new_pr(&self, branch: &str) -> PrBuilder {
        PrBuilder::new(self.clone(), branch)
    }

    /// Pushes a commit that writes these files. A text with a NUL in it is a binary file.
    ///
    /// A new branch starts from the default one.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)], author: &str) -> Sha {
        let parent = self.start_of(branch);
        let sha = self.world.state().commit_files(&parent, files, author);
        self.force_push(branch, &sha, author);
        sha
    }

    /// Pushes a commit that deletes a file.
    pub fn delete_file(&self, branch: &str, path: &str, author: &str) -> Sha {
        let parent = self.start_of(branch);
        let mut state = self.world.state();
        let mut tree = state.commits[&parent].tree.clone();
        assert!(tree.remove(path).is_some(), "{branch} has no file {path}");
        let sha = state.commit(vec![parent], tree, &format!("Delete {path}"), author);
        state.push(self.index, &name(branch), &sha, Some(author));
        sha
    }

    /// Replaces a branch's last commit with one that has this message, by a forced push.
    pub fn reword(&self, branch: &str, message: &str, author: &str) -> Sha {
        let old = self.start_of(branch);
        let mut state = self.world.state();
        let old = state.commits[&old].clone();
        let sha = state.commit(old.parents, old.tree, message, author);
        state.push(self.index, &name(branch), &sha, Some(author));
        sha
    }

    /// Sets a branch to any commit, creating the branch if need be.
    pub fn force_push(&self, branch: &str, to: &Sha, pusher: &str) {
        self.world.state().push(self.index, &name(branch), to, Some(pusher));
    }

    /// Gives it a topic.
    pub fn add_topic(&self, topic: &str) -> &Self {
        self.world.state().repos[self.index].topics.push(topic.into());
        self
    }

    /// Deletes a branch, which closes the pull requests from it and into it.
    pub fn delete_branch(&self, branch: &str) {
        self.world.state().delete_branch(self.index, &name(branch));
    }

    /// Reports a check. It ends an unfinished one of the same name, or else is a new attempt.
    pub fn check(&self, sha: &Sha, job: Job) -> CheckId {
        self.world.state().report(self.index, sha, job)
    }

    /// Runs a workflow run's failed jobs again, as a person would.
    pub fn rerun(&self, run: RunId) -> PortResult<Rerun> {
        self.world.state().rerun(self.index, run)
    }

    fn start_of(&self, branch: &str) -> Sha {
        let default = || self.with(|repo| repo.branches[&repo.default_branch].clone());
        self.tip(branch).unwrap_or_else(default)
    }

    fn with<T>(&self, act: impl FnOnce(&mut RepoState) -> T) -> T {
        act(&mut self.world.state().repos[self.index])
    }
}

/// Its settings.
impl RepoHandle {
    /// Makes CI react to each later push and rerun. The script must not use the world.
    ///
    /// Without one a push starts nothing, and a rerun's jobs run until the story reports them.
    /// Nor is a push built while its pull request conflicts.
    pub fn ci(&self, script: impl Fn(Build<'_>) -> Vec<Job> + Send + Sync + 'static) -> &Self {
        self.with(|repo| repo.ci = Some(Arc::new(script)));
        self
    }

    /// Sets what a branch demands of the pull requests into it.
    pub fn protect(&self, branch: &str, rules: BaseRules) -> &Self {
        self.with(|repo| repo.rules.insert(name(branch), rules));
        self
    }

    /// Makes the default branch require these checks.
    pub fn require_checks(&self, names: &[&str]) -> &Self {
        self.rule(|rules| rules.required_checks = names.iter().map(|&it| it.into()).collect())
    }

    /// Makes the default branch require branches to be up to date.
    pub fn require_up_to_date(&self) -> &Self {
        self.rule(|rules| rules.up_to_date = true)
    }

    /// Gives the default branch a merge queue.
    pub fn require_queue(&self) -> &Self {
        self.rule(|rules| rules.merge_queue = true)
    }

    /// Makes the default branch require this many approvals, and no request for changes.
    pub fn require_approvals(&self, count: usize) -> &Self {
        self.with(|repo| repo.approvals = count);
        self
    }

    /// Lets workon's account merge past the rules, as an admin's token can.
    pub fn let_us_bypass_rules(&self) -> &Self {
        self.with(|repo| repo.we_bypass = true);
        self
    }

    /// Makes the in-memory forge one that never says whether a pull request conflicts.
    pub fn hide_conflicts(&self) -> &Self {
        self.with(|repo| repo.hides_conflicts = true);
        self
    }

    /// Has the forge say for this long that there is no such repository, as when access is withdrawn.
    pub fn hide_for(&self, time: Duration) -> &Self {
        let until = self.world.now() + time;
        self.with(|repo| repo.unseen_until = until);
        self
    }

    fn rule(&self, change: impl FnOnce(&mut BaseRules)) -> &Self {
        self.with(|repo| change(repo.rules.entry(repo.default_branch.clone()).or_default()));
        self
    }

    /// Renames it. The old name redirects.
    pub fn rename(&self, slug: &str) -> &Self {
        self.with(|repo| repo.former_slugs.push(mem::replace(&mut repo.slug, name(slug))));
        self
    }

    /// Renames its default branch. Do so before it has pull requests or rules.
    pub fn rename_default_branch(&self, branch: &str) -> &Self {
        self.with(|repo| {
            let old = mem::replace(&mut repo.default_branch, name(branch));
            let tip = repo.branches.remove(&old);
            repo.branches.extend(tip.map(|tip| (name(branch), tip)));
        });
        self
    }

    /// Gives or takes write access.
    pub fn set_writer(&self, login: &str, can_write: bool) -> &Self {
        self.with(|repo| match can_write {
            true => repo.writers.insert(login.to_owned()),
            false => repo.writers.remove(login),
        });
        self
    }

    /// Declines any push of a commit that adds this text, as push protection does.
    pub fn protect_secret(&self, secret: &str) -> &Self {
        self.world.state().repos[self.index].protected_secret = Some(secret.to_owned());
        self
    }

    /// Declines workon's pushes for this reason, or with `None` takes them again.
    pub fn refuse_pushes(&self, reason: Option<&str>) -> &Self {
        self.with(|repo| repo.push_refusal = reason.map(String::from));
        self
    }

    /// Lists a rule for the default branch that requires signed commits. It is not enforced.
    pub fn list_signature_rule(&self) -> &Self {
        self.with(|repo| repo.needs_signatures = true);
        self
    }

    /// Makes it a repository that has no draft pull requests.
    pub fn forbid_drafts(&self) -> &Self {
        self.with(|repo| repo.has_drafts = false);
        self
    }
}

/// What the forge is slow about.
impl RepoHandle {
    /// No pull request can be opened from a new branch for this long.
    pub fn delay_new_branches(&self, by: Duration) -> &Self {
        self.with(|repo| repo.delays.new_branches = by);
        self
    }

    /// A new pull request is not found for this long.
    pub fn delay_new_prs(&self, by: Duration) -> &Self {
        self.with(|repo| repo.delays.new_prs = by);
        self
    }

    /// After a push to a pull request or its base, whether it can merge is unknown for this long.
    pub fn delay_mergeability(&self, by: Duration) -> &Self {
        self.with(|repo| repo.delays.mergeability = by);
        self
    }

    /// After a rerun, no job of that run is listed for this long, or until the story reports one.
    pub fn withdraw_checks_after_reruns(&self, time: Duration) -> &Self {
        self.with(|repo| repo.delays.checks_after_rerun = time);
        self
    }

    /// A job's log is missing for this long after the job has ended.
    pub fn delay_logs(&self, by: Duration) -> &Self {
        self.with(|repo| repo.delays.logs = by);
        self
    }

    /// Refuses workon's replies in threads as too quick, from now on and for this long.
    pub fn throttle_replies(&self, time: Duration) -> &Self {
        let until = later(self.world.now(), time);
        self.with(|repo| repo.throttled_until = until);
        self
    }
}

/// What there is to see.
impl RepoHandle {
    /// The repository, as the ports give it.
    pub fn facts(&self) -> Repo {
        self.with(|repo| repo.facts())
    }

    /// Its name now.
    pub fn slug(&self) -> RepoSlug {
        self.with(|repo| repo.slug.clone())
    }

    /// A branch's tip, if it exists.
    pub fn tip(&self, branch: &str) -> Option<Sha> {
        self.with(|repo| repo.branches.get(&name(branch)).cloned())
    }

    /// The names of its branches, in order.
    pub fn branches(&self) -> Vec<String> {
        self.with(|repo| repo.branches.keys().map(ToString::to_string).collect())
    }

    /// The text of every file in a commit, by path.
    pub fn files(&self, sha: &Sha) -> BTreeMap<String, String> {
        let state = self.world.state();
        state.commits[sha].tree.iter().map(|(path, file)| (path.clone(), file.text())).collect()
    }

    /// A commit's whole message.
    pub fn message(&self, sha: &Sha) -> String {
        self.world.state().commits[sha].message.clone()
    }

    /// A commit's parents.
    pub fn parents(&self, sha: &Sha) -> Vec<Sha> {
        self.world.state().commits[sha].parents.clone()
    }

    /// Whether `ancestor` is `commit` or comes before it.
    pub fn is_ancestor(&self, ancestor: &Sha, commit: &Sha) -> bool {
        self.world.state().commits.is_ancestor(ancestor, commit)
    }

    /// Its pull requests, oldest first.
    pub fn prs(&self) -> Vec<PrHandle> {
        let count = self.with(|repo| repo.prs.len() as u64);
        (1..=count).map(|number| self.pr(number)).collect()
    }

    /// One of its pull requests.
    #[track_caller]
    pub fn pr(&self, number: u64) -> PrHandle {
        let number = PrNumber(number);
        assert!(self.with(|repo| repo.pr(number).is_some()), "there is no pull request {number}");
        PrHandle { world: self.world.clone(), key: PrKey { repo: self.index, number } }
    }

    /// The pushes that workon made, in order.
    pub fn pushes(&self) -> Vec<PushRecord> {
        self.with(|repo| repo.pushes.iter().filter(|push| push.by.is_none()).cloned().collect())
    }

    /// Everyone's pushes, in order.
    pub fn all_pushes(&self) -> Vec<PushRecord> {
        self.with(|repo| repo.pushes.clone())
    }

    /// The reruns that were started, in order.
    pub fn reruns(&self) -> Vec<RerunRecord> {
        self.with(|repo| repo.reruns.clone())
    }

    /// The refs on which the in-memory git has parked work, with their commits.
    pub fn parked(&self) -> Vec<(String, Sha)> {
        let state = self.world.state();
        let clone = state.disk.clones.get(&state.repos[self.index].id);
        clone.map(|clone| clone.parked.clone()).unwrap_or_default()
    }
}
