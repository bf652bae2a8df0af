//! A forge's own issues as a tracker. What they mean is in [`workon_core::rules::issue`].

mod feed;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use workon_core::{
    Timestamp,
    facts::{Authorship, Issue, IssueState, Link, Ticket, TicketUpdate},
    id::{CommentId, PrRef, RepoId, RepoSlug, TicketId, TicketKey, WriteKey},
    policy::Policy,
    ports::{Clock, ErrorKind, Forge, Issues, PortError, PortResult, Tracker},
    rules::{
        issue::{self, IssueReader},
        lag::{LONGEST_LAG, TIME_TO_APPEAR},
    },
};

use crate::lease::locked;

/// The pause between two looks for a comment whose answer was lost.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// The [`Tracker`] and the [`TrackerFeed`](workon_core::ports::TrackerFeed) of one forge's [`Issues`].
pub struct IssueTracker {
    forge: Arc<dyn Forge>,
    issues: Arc<dyn Issues>,
    clock: Arc<dyn Clock>,
    policy: Mutex<Arc<Policy>>,
    /// The name that each repository goes by. The feed polls these.
    names: Mutex<BTreeMap<RepoId, RepoSlug>>,
    /// The comments of the last minute, which a read may not show yet.
    sent: Mutex<HashMap<(TicketId, WriteKey), Sent>>,
    listings: Mutex<HashMap<RepoId, feed::Listing>>,
    /// When the feed last failed to find each of these.
    missing: Mutex<BTreeMap<RepoSlug, Timestamp>>,
}

#[derive(Clone, Copy)]
struct Sent {
    at: Timestamp,
    is_acknowledged: bool,
}

/// An issue with the name that it goes by.
struct Found {
    at: PrRef,
    issue: Issue,
}

impl IssueTracker {
    /// Goes by the policy's intake label, and its repositories as this forge names them.
    pub fn new(
        forge: Arc<dyn Forge>,
        issues: Arc<dyn Issues>,
        clock: Arc<dyn Clock>,
        policy: &Policy,
    ) -> Self {
        let (names, sent, listings, missing) = Default::default();
        Self {
            forge,
            issues,
            clock,
            policy: Mutex::new(Arc::new(policy.clone())),
            names,
            sent,
            listings,
            missing,
        }
    }

    /// Goes by this policy from the next call on.
    pub fn reconfigure(&self, policy: &Policy) {
        *locked(&self.policy) = Arc::new(policy.clone());
    }

    fn policy(&self) -> Arc<Policy> {
        locked(&self.policy).clone()
    }

    fn id_of(&self, slug: &RepoSlug) -> Option<RepoId> {
        locked(&self.names).iter().find(|(_, name)| *name == slug).map(|(id, _)| id.clone())
    }

    /// The id of a repository in the config, whose name there is then the one that it goes by.
    async fn learn(&self, slug: &RepoSlug) -> PortResult<RepoId> {
        if let Some(id) = self.id_of(slug) {
            return Ok(id);
        }
        let (_, repo) = self.forge.repo(slug).await?;
        locked(&self.names).insert(repo.id.clone(), slug.clone());
        Ok(repo.id)
    }

    async fn locate(&self, ticket: &TicketId) -> PortResult<PrRef> {
        let gone = || PortError::not_found(format!("the repository of {ticket} was not found"));
        let (id, number) = ticket.issue().ok_or_else(gone)?;
        let known = || locked(&self.names).get(&id).cloned();
        // The config's name for it goes before the forge's.
        for listed in &self.policy().repos {
            if known().is_none() {
                found(self.learn(&listed.slug).await)?;
            }
        }
        let repo = match known() {
            Some(repo) => repo,
            None => self.issues.repo_name(&id).await?.ok_or_else(gone)?,
        };
        locked(&self.names).entry(id).or_insert_with(|| repo.clone());
        Ok(PrRef { repo, number })
    }

    async fn read(&self, at: PrRef) -> PortResult<Found> {
        let issue = self.issues.issue(&at).await?;
        locked(&self.names).entry(issue.repo.clone()).or_insert_with(|| at.repo.clone());
        Ok(Found { at, issue })
    }

    async fn read_by_id(&self, ticket: &TicketId) -> PortResult<Found> {
        self.read(self.locate(ticket).await?).await
    }

    /// Finds out who of its `people` has write access, and then judges an issue.
    async fn judge<T>(
        &self,
        Found { at, issue }: &Found,
        people: fn(&Issue, &str) -> BTreeSet<String>,
        judge: impl FnOnce(IssueReader<'_>) -> T,
    ) -> PortResult<T> {
        let (policy, mut writers) = (self.policy(), BTreeSet::new());
        for login in people(issue, &policy.intake_label) {
            if self.forge.can_write(&at.repo, &login).await? {
                writers.insert(login);
            }
        }
        Ok(judge(IssueReader { at, issue, label: &policy.intake_label, writers: &writers }))
    }
}

#[async_trait]
impl Tracker for IssueTracker {
    async fn ticket(&self, key: &TicketKey, id: Option<&TicketId>) -> PortResult<Ticket> {
        let at = key.issue().ok_or_else(|| PortError::not_found(format!("{key} is no issue")))?;
        let found = match id.and_then(|id| Some((id, id.issue()?))) {
            None => self.read(at).await?,
            Some((id, (repo, _))) if locked(&self.names).contains_key(&repo) => {
                self.read_by_id(id).await?
            }
            // The key is the cheapest way to its repository, unless that name has gone to another.
            Some((id, (repo, number))) => match found(self.read(PrRef { number, ..at }).await)? {
                Some(found) if found.issue.repo == repo => found,
                _ => self.read_by_id(id).await?,
            },
        };
        self.judge(&found, issue::people, |it| it.ticket()).await
    }

    async fn update(&self, ticket: &TicketId, update: &TicketUpdate) -> PortResult<()> {
        let at = self.locate(ticket).await?;
        if let Some(user) = &update.assignee {
            self.issues.assign_issue(&at, user.as_str()).await?;
        }
        if let Some(state) = &update.state {
            self.issues.set_issue_open(&at, *state == issue::state(IssueState::Open).id).await?;
        }
        Ok(())
    }

    async fn comment(&self, ticket: &TicketId, key: &WriteKey, body: &str) -> PortResult<()> {
        let (at, name) = (self.locate(ticket).await?, (ticket.clone(), key.clone()));
        locked(&self.sent).retain(|_, sent| self.clock.now() < sent.at + LONGEST_LAG);
        let before = locked(&self.sent).get(&name).copied();
        loop {
            if before.is_some_and(|it| it.is_acknowledged)
                || issue::is_posted(key, &self.issues.issue(&at).await?)
            {
                return Ok(());
            } else if before.is_none_or(|it| self.clock.now() >= it.at + TIME_TO_APPEAR) {
                break;
            }
            self.clock.sleep(LOOK_AGAIN).await;
        }
        let note = |is_acknowledged| {
            locked(&self.sent).insert(name.clone(), Sent { at: self.clock.now(), is_acknowledged })
        };
        // Noted first, since the caller may drop this future while the comment is on its way.
        note(false);
        let result = self.issues.comment_on_issue(&at, &issue::keyed(key, body)).await;
        match &result {
            Err(error) if error.kind != ErrorKind::Transient => locked(&self.sent).remove(&name),
            result => note(result.is_ok()),
        };
        result
    }

    async fn attach(&self, ticket: &TicketId, link: &Link) -> PortResult<()> {
        let (key, text) = issue::link_comment(link);
        self.comment(ticket, &key, &text).await
    }

    fn comment_id(&self, _: &TicketId, key: &WriteKey) -> Option<String> {
        Some(issue::comment_id(key))
    }

    async fn is_member(&self, ticket: &TicketKey, name: &str) -> PortResult<bool> {
        let Some(at) = ticket.issue() else { return Ok(false) };
        self.forge.can_write(&at.repo, name).await
    }

    async fn acknowledge(&self, ticket: &TicketId, comment: &str) -> PortResult<()> {
        // workon's own comments go by their keys, and need no sign.
        let Ok(comment) = comment.parse() else { return Ok(()) };
        self.issues.mark_seen(&self.locate(ticket).await?.repo, CommentId(comment)).await
    }

    async fn authorship(&self, ticket: &TicketId) -> PortResult<Authorship> {
        self.judge(&self.read_by_id(ticket).await?, issue::people, |it| it.authorship()).await
    }
}

/// `None` for what does not exist.
fn found<T>(result: PortResult<T>) -> PortResult<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
