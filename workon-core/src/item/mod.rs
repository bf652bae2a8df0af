//! What workon remembers about a ticket and its pull request, or a pull request alone.
//!
//! Only [`step`](crate::step) changes an item. A store keeps it whole, and others only read it.

mod alias;
mod attention;
mod block;
mod budget;
mod control;
mod detail;
mod files;
mod job;
mod life;
mod outbox;
mod pr;
mod reported;
mod sentence;
mod session;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod ticket;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

pub use self::sentence::{InvalidSentence, Sentence};
pub use self::{
    alias::Alias,
    control::{Control, Record, Revision, Switch},
    detail::{CheckState, Detail, LastLook, Party, SeenCheck, SeenFeedback},
    files::Stranded,
    life::{PhaseName, SetupStep},
    state::{Handover, State},
    status::Status,
};
pub(crate) use self::{
    attention::{Attention, BaseInterest, WaitsFor},
    block::{Block, Bookmark},
    budget::Budgets,
    files::{Files, MAX_PARKED},
    job::{Draft, Job, JobStage, Unfinished, Work},
    life::{Earlier, ImportedPr, Life, Posted, Proposal, Prose, Start, Teardown},
    outbox::{Outbox, Write},
    pr::Pr,
    reported::Reported,
    ticket::{Claimed, Requester, SetAside, TicketRecord},
};
use crate::{
    Timestamp,
    agent::{AgentMemory, Usage},
    event::EventType,
    id::{Branch, FeedbackKind, ItemId, PrNumber, RepoId, RepoSlug, TicketId},
    log::PrStatus,
    policy::{Policy, RepoPolicy},
    report,
    rules::{lag::Unseen, profiles, roles::Withdrawal, screen::Exceptions},
};
pub use crate::{
    outcome::Cause,
    rules::{
        gates::{Gate, GateStatus},
        stage::Stage,
    },
};

/// How long an ended pull request is watched for being reopened, and its ticket for a go-ahead.
pub(crate) const REOPEN_WINDOW: Duration = Duration::from_hours(30 * 24);

/// One unit of work. A store keeps it whole, through its `serde` form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Item {
    id: ItemId,
    names: BTreeSet<String>,
    pub(crate) ticket: Option<TicketRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sentence: Option<Sentence>,
    pub(crate) life: Life,
    /// Every name that its repository has gone by, since the config may know an old one.
    pub(crate) repo_names: BTreeSet<RepoSlug>,
    /// Pull requests that ended and were replaced, with their branches.
    pub(crate) former_prs: Vec<(PrNumber, Branch)>,
    pub(crate) job: Option<Job>,
    pub(crate) choices: Choices,
    pub(crate) files: Files,
    /// The hosts that the runs of its latest job were refused.
    pub(crate) refused: Vec<String>,
    pub(crate) screen: Exceptions,
    pub(crate) outbox: Outbox,
    pub(crate) unseen: Unseen,
    pub(crate) budgets: Budgets,
    pub(crate) blocks: BTreeMap<Cause, Block>,
    /// People's answers to escalations, until an agent has acted on them.
    pub(crate) guidance: BTreeMap<Cause, Vec<String>>,
    /// When it last ended a row of blocked tickets, by being answered or getting its pull request.
    pub(crate) unblocked_at: Option<Timestamp>,
    pub(crate) memory: Option<AgentMemory>,
    /// What its agent runs have used. `None` before the first.
    pub(crate) usage: Option<Usage>,
    /// Where, and since when, a head that workon pushed for it is being built.
    build: Option<(RepoId, Timestamp)>,
    /// Things that are said only once, and have been.
    pub(crate) said: BTreeSet<String>,
    pub(crate) last_event: Option<LastEvent>,
    pub(crate) attention: Attention,
    pub(crate) reported: Reported,
    /// The counts of its [`Control`] that it has taken in.
    resumes: u32,
    adoptions: u32,
    wakings: u32,
}

/// What a person chose when they named an item.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// The agent's profile, whatever the ticket and the repository say.
    pub profile: Option<String>,
    /// Whether a plan comes first.
    pub plan: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastEvent {
    pub kind: EventType,
    pub ts: String,
}

impl Item {
    /// An item that nothing has happened to yet.
    pub fn new(first: &Alias) -> Self {
        Self { id: first.first_id(), names: BTreeSet::from([first.to_string()]), ..Self::default() }
    }

    /// Its id.
    pub fn id(&self) -> &ItemId {
        &self.id
    }

    /// What a person calls it: its ticket's id, or else `owner/repo#12`.
    pub fn name(&self) -> String {
        match (&self.ticket, self.life.pr_ref()) {
            (Some(ticket), _) => ticket.key.to_string(),
            (None, Some(pr)) => pr.to_string(),
            (None, None) => self.id.to_string(),
        }
    }

    /// The text of every [`Alias`] that it has. A save drops those that it no longer has.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// A name by which a store finds it.
    pub fn lookup(&self) -> Alias {
        match (&self.ticket, self.life.pr_ref()) {
            (Some(ticket), _) => Alias::TicketKey(ticket.key.clone()),
            (None, Some(pr)) => Alias::PrName(pr.clone()),
            (None, None) => Alias::TicketId(TicketId::new(self.id.as_str())),
        }
    }

    /// Gives it another name.
    #[doc(hidden)]
    pub fn add_alias(&mut self, alias: &Alias) {
        self.names.insert(alias.to_string());
    }

    pub(crate) fn has_alias(&self, alias: &Alias) -> bool {
        self.names.contains(&alias.to_string())
    }

    /// The repository in which a head that workon pushed for it is being built.
    pub fn building_in(&self) -> Option<&RepoId> {
        self.build.as_ref().map(|(repo, _)| repo)
    }

    /// Notes where and since when it is being built, if it is.
    #[doc(hidden)]
    pub fn set_building(&mut self, build: Option<(RepoId, Timestamp)>) {
        self.build = build;
    }

    /// Until when its build counts against its repository's `max_builds`.
    pub fn building_until(&self, control: &Control, policy: &Policy) -> Option<Timestamp> {
        let build = self.build.as_ref().filter(|_| control.stopped.is_none());
        build.map(|(_, since)| *since + policy.ci.timeout)
    }

    pub(crate) fn start_building(&mut self, now: Timestamp) {
        self.build = self.life.repo().map(|repo| (repo.id.clone(), now));
    }

    /// Whether all that sets it apart is which event came last, which no rule reads.
    pub fn differs_only_by_event(&self, other: &Self) -> bool {
        self.last_event != other.last_event
            && *self == Self { last_event: self.last_event.clone(), ..other.clone() }
    }

    /// Whether its pull request has ended, and everything that follows from that is done.
    pub fn is_torn_down(&self) -> bool {
        self.life.teardown().is_some_and(|teardown| teardown.finished)
    }

    /// Whether it is torn down, and no go-ahead could bring more work.
    pub fn is_over(&self) -> bool {
        self.is_torn_down() && !self.has_more_to_do()
    }

    /// From when it is **finished**: nothing is to be done for it, and nothing of it is left on disk.
    ///
    /// `None` until it is torn down, or its ticket has ended with no pull request.
    pub fn finished_at(&self) -> Option<Timestamp> {
        let Files { worktree, parked, leftovers, stranded, .. } = &self.files;
        let is_clear = worktree.is_none() && stranded.is_empty() && !self.was_left_available();
        if self.is_moot() {
            return Some(self.ticket.as_ref()?.updated_at? + REOPEN_WINDOW).filter(|_| is_clear);
        }
        let is_merged = self.life.pr()?.status == PrStatus::Shipped && !self.has_more_to_do();
        let is_watched = !is_merged || !parked.is_empty() || leftovers.is_some();
        let ended = self.attention.outline.as_ref()?.updated_at;
        (self.is_torn_down() && is_clear)
            .then(|| if is_watched { ended + REOPEN_WINDOW } else { ended })
    }

    /// The agent's profile: a person's choice, else the ticket's label, else the repository's.
    pub fn profile(&self, policy: &Policy) -> Option<String> {
        let ticket = self.ticket.as_ref();
        let labelled =
            ticket.and_then(|it| profiles::of_labels(&it.wishes, &policy.profiles).ok()?);
        let chosen = self.choices.profile.as_ref().or(labelled).cloned();
        chosen.or_else(|| self.repo_policy(policy)?.profile)
    }

    /// What the agent's last run left, for going on with its conversation.
    pub fn memory(&self) -> Option<&AgentMemory> {
        self.memory.as_ref()
    }

    /// Whether work on it has begun, and its teardown is not done.
    pub fn is_under_way(&self) -> bool {
        !self.is_torn_down() && (self.life.pr_ref().is_some() || self.claimed() != Claimed::No)
    }

    /// Its repository, once that is known.
    pub fn repo_slug(&self) -> Option<&RepoSlug> {
        self.life.repo().map(|repo| &repo.slug).or_else(|| self.repo_names.first())
    }

    /// Its repository, once that is known.
    pub fn repository(&self) -> Option<&crate::facts::Repo> {
        self.life.repo()
    }

    /// The settings for its repository, under any name that it has had.
    pub(crate) fn repo_policy(&self, policy: &Policy) -> Option<RepoPolicy> {
        self.repo_slug().into_iter().chain(&self.repo_names).find_map(|slug| policy.repo(slug))
    }

    /// Whether it was resumed since its driver last looked.
    pub(crate) fn is_resumed(&self, control: &Control) -> bool {
        self.resumes != control.resumes
    }

    /// Whether either kind of `workon resume` has reached it since then.
    pub(crate) fn is_woken(&self, control: &Control) -> bool {
        self.is_resumed(control) || self.wakings != control.wakings
    }

    /// Takes in what operators have done since its driver last looked. Tells whether it was resumed.
    pub(crate) fn obey(&mut self, control: &Control) -> bool {
        let (woken, resumed) = (self.is_woken(control), self.is_resumed(control));
        let adopted = self.adoptions != control.adoptions;
        (self.resumes, self.adoptions, self.wakings) =
            (control.resumes, control.adoptions, control.wakings);
        if woken || adopted {
            self.attention.again();
        }
        self.memory.take_if(|_| adopted);
        if let Some(start) = self.life.start_mut().filter(|_| woken) {
            start.blocked_at = None;
        }
        if resumed {
            self.blocks.clear();
            self.budgets.restore_all();
            if let Some(pr) = self.life.pr_mut() {
                pr.review.overrule_holds(&self.said);
                (pr.queue, pr.idle_syncs) = Default::default();
            }
            self.edit_ticket(|ticket| {
                // Only a withdrawal that was noticed can be what the person means to overrule.
                use Withdrawal::{Reassigned, Undelegated, Unlabelled};
                let is_taken_back =
                    |why: &mut _| matches!(why, Reassigned | Undelegated | Unlabelled);
                if ticket.withdrawn.take_if(is_taken_back).is_some() {
                    (ticket.holder, ticket.is_delegated, ticket.handed_at) = (None, false, None);
                }
            });
        }
        resumed
    }

    /// Drops a block whose cause is gone, and forgets the agent's failures that led to it.
    pub(crate) fn unblock(&mut self, cause: Cause) -> bool {
        let was_blocked = self.blocks.remove(&cause).is_some();
        if was_blocked {
            self.budgets.agent_failures.remove(&cause);
            self.outbox.drop_escalation(cause);
        }
        was_blocked
    }

    /// Puts its ended pull request behind it, so that a new one can be made. What was spent stays spent.
    ///
    /// It gives what the report has not yet been told of that pull request.
    pub(crate) fn start_over(&mut self, now: Timestamp) -> Vec<report::Mark> {
        let marks = self.take_marks(now);
        if let Life::Open(pr) | Life::Ended(pr, _) = std::mem::take(&mut self.life) {
            self.former_prs.push((pr.at.number, pr.branch));
            let mut hold_requests = pr.review.hold_requests;
            hold_requests
                .retain(|key, _| matches!(key.kind, FeedbackKind::Ticket | FeedbackKind::Edit));
            self.life = Life::Starting(Box::new(Start {
                repo: Some(pr.repo),
                hold_requests,
                ..Start::default()
            }));
        }
        self.outbox.drop_replies();
        let Budgets { runs, usd, .. } = std::mem::take(&mut self.budgets);
        (self.budgets.runs, self.budgets.usd) = (runs, usd);
        self.edit_ticket(|ticket| {
            (ticket.heard, ticket.holder, ticket.withdrawn, ticket.trusted) =
                (None, None, None, None);
            (ticket.is_delegated, ticket.handed_at) = (false, None);
            ticket.claimed = ticket.claimed.min(Claimed::Maybe);
        });
        (self.blocks, self.unseen, self.attention, self.reported) = Default::default();
        (self.job, self.build, self.files.unfinished) = (None, None, None);
        marks
    }
}
