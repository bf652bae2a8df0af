//! One owner's projects and their graph, as the store keeps them.
//!
//! One document is the index, and each ticket is a document of its own, so that a change costs one
//! small write and a reader catches up by revision.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{Load, load::Demand, review::PastReviews};
use crate::{
    Notice, Timestamp,
    facts::{Project, ProjectName, ProjectTicket},
    id::{Digest, ItemId, MilestoneId, ProjectId, TicketId, WriteKey},
    log::{LogEntry, LogKind},
    look::key,
    markdown,
    policy::{Policy, same_name},
    ports::Revision,
    redact::Redactor,
    rules::roles::is_released,
    text::project as words,
};

/// How many log entries a project keeps.
const MAX_LOG: usize = 100;

/// The projects that were handed to workon, with every ticket that they depend on. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Portfolio {
    pub(super) index: Arc<Index>,
    pub(super) tickets: Arc<BTreeMap<TicketId, Arc<ProjectTicket>>>,
    /// The revisions of the index and of the newest ticket that it has taken in.
    pub version: (Revision, Revision),
}

/// All of a [`Portfolio`] but its tickets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub(super) projects: BTreeMap<ProjectId, Tracked>,
    /// The head of the queue, first first.
    pub(super) injected: Vec<Injection>,
    /// What has been logged since it was read, each with its project's name.
    #[serde(skip)]
    pub logged: Vec<(String, LogEntry)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub project: Project,
    pub cursor: String,
    /// The tracker no longer has it.
    pub missing: bool,
    pub reviews: BTreeMap<MilestoneId, PastReviews>,
    /// What is said only once, and has been.
    pub said: BTreeSet<Digest>,
    /// The newest entries, oldest first.
    pub log: Vec<LogEntry>,
}

/// Something that a person put at the head of the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Injection {
    /// A ticket.
    Ticket(TicketId),
    /// The item of a pull request.
    Item(ItemId),
}

/// A name that fits no project, or several. Its text lists the candidates.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownProject(String);

impl Portfolio {
    /// Takes in a ticket as it is stored now. `None` is one that was removed.
    pub fn set_ticket(&mut self, id: TicketId, ticket: Option<ProjectTicket>, revision: Revision) {
        let tickets = Arc::make_mut(&mut self.tickets);
        _ = match ticket {
            Some(ticket) => tickets.insert(id, Arc::new(ticket)),
            None => tickets.remove(&id),
        };
        self.version.1 = revision;
    }

    /// Takes in the index as it is stored now.
    pub fn set_index(&mut self, index: Index, revision: Revision) {
        (self.index, self.version.0) = (Arc::new(index), revision);
    }

    /// Its projects.
    pub fn names(&self) -> Vec<ProjectName> {
        self.index.projects.values().map(|tracked| tracked.project.name.clone()).collect()
    }

    /// Every ticket that it has.
    pub fn ticket_ids(&self) -> impl Iterator<Item = &TicketId> {
        self.tickets.keys()
    }

    /// The tickets that no project or injection needs any more.
    pub fn unneeded(&self) -> impl Iterator<Item = &TicketId> {
        let needed = self.index.needs(self.tickets.values().map(|it| &**it));
        self.tickets.keys().filter(move |id| !needed.contains(id))
    }

    /// What is at the head of the queue, and is finished.
    pub fn finished_injections(&self, load: &Load, policy: &Policy) -> Vec<Injection> {
        let ended = |it: Demand| matches!(it, Demand::Shipped | Demand::Abandoned);
        let is_finished = |injection: &&Injection| match injection {
            Injection::Item(id) => load.items.get(id).is_some_and(|work| ended(work.demand)),
            Injection::Ticket(id) => {
                let mut items = load.items.values().filter(|it| it.ticket.as_ref() == Some(id));
                let role = |it: &ProjectTicket| policy.roles.of_state(&it.state);
                items.any(|work| ended(work.demand))
                    || (self.tickets.get(id))
                        .is_none_or(|it| it.deleted || is_released(role(it), false, policy.release))
            }
        };
        self.index.injected.iter().filter(is_finished).cloned().collect()
    }

    /// Whether there is no project and nothing injected.
    pub fn is_empty(&self) -> bool {
        self.index.projects.is_empty() && self.index.injected.is_empty()
    }

    /// Whether this ticket is in one of the projects.
    pub fn has(&self, ticket: &TicketId) -> bool {
        self.tickets.get(ticket).is_some_and(|ticket| self.index.has(ticket))
    }

    /// Whether an earlier portfolio had each of its projects.
    pub(crate) fn adds_nothing_to(&self, earlier: &Self) -> bool {
        self.index.projects.keys().all(|id| earlier.index.projects.contains_key(id))
    }
}

impl Tracked {
    pub fn new(project: &Project) -> Self {
        Self {
            project: project.clone(),
            cursor: String::new(),
            missing: false,
            reviews: BTreeMap::new(),
            said: BTreeSet::new(),
            log: Vec::new(),
        }
    }
}

impl Index {
    /// Puts something at the head of the queue.
    pub fn inject(&mut self, injection: Injection) {
        self.eject(&injection);
        self.injected.insert(0, injection);
    }

    /// Takes it off again.
    pub fn eject(&mut self, injection: &Injection) {
        self.injected.retain(|other| other != injection);
    }

    /// Forgets a project.
    pub fn remove(&mut self, project: &ProjectId) {
        self.projects.remove(project);
    }

    /// The notice that tells of something, and the key of a comment that does, unless it has been said.
    pub fn unsaid(
        &self,
        project: &ProjectId,
        what: &Digest,
        kind: LogKind,
        message: &str,
    ) -> Option<(Notice, WriteKey)> {
        let name = &self.projects.get(project).filter(|it| !it.said.contains(what))?.project.name;
        let news = if kind == LogKind::Block { "escalation" } else { "project-complete" };
        let notice = Notice::new(news, &format!("{project} {what}"), &name.name, message);
        Some((notice.linking(Some(name.url.clone())), key::notice("project", &[what.as_str()])))
    }

    /// Adds a line to a project's log, unless it is something that is said `once` and has been.
    pub fn log(
        &mut self,
        project: &ProjectId,
        kind: LogKind,
        message: String,
        once: Option<&Digest>,
        at: Timestamp,
    ) {
        if let Some(tracked) = self.projects.get_mut(project)
            && once.is_none_or(|what| tracked.said.insert(what.clone()))
        {
            let (ticket_url, pr_url, ticket_role, pr_state) = Default::default();
            let entry = LogEntry { at, kind, ticket_url, pr_url, ticket_role, pr_state, message };
            tracked.log.push(entry.clone());
            tracked.log.drain(..tracked.log.len().saturating_sub(MAX_LOG));
            self.logged.push((tracked.project.name.name.clone(), entry));
        }
    }

    pub(super) fn has(&self, ticket: &ProjectTicket) -> bool {
        !ticket.deleted && ticket.project.as_ref().is_some_and(|id| self.projects.contains_key(id))
    }

    /// Whether workon is to work on it.
    pub(super) fn drives(&self, ticket: &ProjectTicket) -> bool {
        self.has(ticket) || self.place_of(&ticket.id).is_some()
    }

    pub(super) fn place_of(&self, ticket: &TicketId) -> Option<usize> {
        self.injected.iter().position(|it| matches!(it, Injection::Ticket(id) if id == ticket))
    }

    /// The tickets that are to be worked on, and those that these wait for.
    pub(super) fn needs<'t>(
        &self,
        tickets: impl Iterator<Item = &'t ProjectTicket>,
    ) -> HashSet<&'t TicketId> {
        let driven = tickets.filter(|ticket| self.drives(ticket));
        driven.flat_map(|ticket| ticket.awaited().chain([&ticket.id])).collect()
    }
}

impl ProjectTicket {
    /// Its blockers and its sub-issues.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &TicketId> {
        self.blockers.iter().chain(&self.children).map(|other| &other.id)
    }
}

impl ProjectName {
    /// Those of `all` that a person means by these names, ids or URLs. `place` says what `all` is.
    pub fn choose(
        all: &[Self],
        names: &[impl AsRef<str>],
        place: &str,
        redactor: &Redactor,
    ) -> Result<Vec<Self>, UnknownProject> {
        let mut chosen = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let why = match all.iter().filter(|it| it.answers_to(name)).collect::<Vec<_>>()[..] {
                [one] => {
                    chosen.extend((!chosen.contains(one)).then(|| one.clone()));
                    continue;
                }
                [] => words::unknown(name, place, all),
                ref several => words::ambiguous(name, several),
            };
            return Err(UnknownProject(markdown::plain(&redactor.redact(&why))));
        }
        Ok(chosen)
    }

    /// An address may go on to a tab, and may hold the project's former name.
    fn answers_to(&self, typed: &str) -> bool {
        let typed = typed.trim();
        let in_address =
            typed.split_once("/project/").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
        let slug = in_address.unwrap_or(typed).rsplit('-').next().unwrap_or_default();
        same_name(typed, &self.name)
            || typed.eq_ignore_ascii_case(self.id.as_str())
            || slug.eq_ignore_ascii_case(&self.slug)
    }
}
