//! One owner's projects and their graph, as the store keeps them.
//!
//! One document is the index, and each ticket is a document of its own, so that a change costs one
//! small write and a reader catches up by revision.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::review::Review;
use crate::{
    Engine,
    facts::{Project, ProjectTicket},
    id::{Digest, ItemId, MilestoneId, Owner, ProjectId, TicketId},
    log::LogEntry,
    ports::{Document, DocumentWrite, Expect, PortError, PortResult, Revision},
};

const INDEX: &str = "projects";
pub(super) const PAGE: usize = 500;

/// The projects that were handed to workon, with every ticket that they depend on. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Portfolio {
    pub(super) index: Arc<Index>,
    pub(super) tickets: Arc<BTreeMap<TicketId, Arc<ProjectTicket>>>,
    /// The revisions of the index and of the newest ticket.
    pub(crate) version: (Revision, Revision),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Index {
    pub projects: BTreeMap<ProjectId, Tracked>,
    /// The head of the queue, first first.
    pub injected: Vec<Injection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tracked {
    pub project: Project,
    pub cursor: String,
    /// The tracker no longer has it.
    pub missing: bool,
    pub reviews: BTreeMap<MilestoneId, Review>,
    /// What is said only once, and has been.
    pub said: BTreeSet<Digest>,
    /// The newest entries, oldest first.
    pub log: Vec<LogEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Injection {
    Ticket(TicketId),
    Item(ItemId),
}

impl Portfolio {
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
    pub fn inject(&mut self, injection: Injection) {
        self.injected.retain(|other| *other != injection);
        self.injected.insert(0, injection);
    }

    pub fn has(&self, ticket: &ProjectTicket) -> bool {
        !ticket.deleted && ticket.project.as_ref().is_some_and(|id| self.projects.contains_key(id))
    }

    /// Whether workon is to work on it.
    pub fn drives(&self, ticket: &ProjectTicket) -> bool {
        self.has(ticket) || self.place_of(&ticket.id).is_some()
    }

    pub fn place_of(&self, ticket: &TicketId) -> Option<usize> {
        self.injected.iter().position(|it| matches!(it, Injection::Ticket(id) if id == ticket))
    }

    /// The tickets that are to be worked on, and those that these wait for.
    pub fn needs<'t>(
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

impl Engine {
    /// The stored projects of this engine's owner. It reads the store only.
    pub async fn portfolio(&self) -> PortResult<Portfolio> {
        let mut portfolio = Portfolio::default();
        self.catch_up(&mut portfolio).await.map(|()| portfolio)
    }

    /// The index is written last and read first, so that no project is seen without its tickets.
    pub(crate) async fn catch_up(&self, portfolio: &mut Portfolio) -> PortResult<()> {
        let store = &self.ports().store;
        let Some(index) = store.document(INDEX, self.owner_name()).await? else { return Ok(()) };
        let kind = self.tickets_kind();
        loop {
            let page = store.documents(&kind, portfolio.version.1, PAGE).await?;
            let Some(last) = page.last() else { break };
            let tickets = Arc::make_mut(&mut portfolio.tickets);
            for document in &page {
                match parse::<Option<ProjectTicket>>(document)? {
                    Some(ticket) => tickets.insert(ticket.id.clone(), Arc::new(ticket)),
                    None => tickets.remove(&TicketId::new(&document.key)),
                };
            }
            portfolio.version.1 = last.revision;
        }
        if index.revision != portfolio.version.0 {
            (portfolio.index, portfolio.version.0) = (Arc::new(parse(&index)?), index.revision);
        }
        Ok(())
    }

    /// Changes the index. `change` runs again if another process wrote first.
    pub(super) async fn edit_index<T>(&self, change: impl Fn(&mut Index) -> T) -> PortResult<T> {
        self.edit_document(INDEX, self.owner_name(), change).await
    }

    /// Changes one project, unless it has been removed.
    pub(super) async fn edit_project<T>(
        &self,
        project: &ProjectId,
        change: impl Fn(&mut Tracked) -> T,
    ) -> PortResult<Option<T>> {
        self.edit_index(|index| index.projects.get_mut(project).map(&change)).await
    }

    pub(super) async fn edit_document<D, T>(
        &self,
        kind: &str,
        key: &str,
        change: impl Fn(&mut D) -> T,
    ) -> PortResult<T>
    where
        D: Default + Serialize + DeserializeOwned,
    {
        let store = &self.ports().store;
        loop {
            let stored = store.document(kind, key).await?;
            let mut value = stored.as_ref().map(parse).transpose()?.unwrap_or_default();
            let result = change(&mut value);
            let body = serde_json::json!(value).to_string();
            let expect = stored.as_ref().map_or(Expect::Absent, |it| Expect::At(it.revision));
            let same = stored.is_some_and(|stored| stored.body == body);
            let write = DocumentWrite { key: key.to_owned(), body: Some(body), expect };
            if same || store.put_documents(kind, &[write]).await? {
                return Ok(result);
            }
        }
    }

    /// A ticket that is gone is stored as `null`, since nothing tells a reader of a removal.
    pub(super) async fn put_tickets(
        &self,
        tickets: &[(&TicketId, Option<&ProjectTicket>)],
    ) -> PortResult<()> {
        for page in tickets.chunks(PAGE) {
            let write = |(id, ticket): &(&TicketId, _)| DocumentWrite {
                key: id.to_string(),
                body: Some(serde_json::json!(ticket).to_string()),
                expect: Expect::Any,
            };
            let writes: Vec<_> = page.iter().map(write).collect();
            self.ports().store.put_documents(&self.tickets_kind(), &writes).await?;
        }
        Ok(())
    }

    pub(super) fn owner_name(&self) -> &str {
        self.policy().owner.as_ref().map_or("", Owner::as_str)
    }

    fn tickets_kind(&self) -> String {
        format!("project-tickets/{}", self.owner_name())
    }
}

pub(super) fn parse<T: DeserializeOwned>(document: &Document) -> PortResult<T> {
    serde_json::from_str(&document.body).map_err(|error| {
        let key = &document.key;
        PortError::misconfigured(format!(
            "the stored project data {key:?} cannot be read ({error}); use the workon that wrote it"
        ))
    })
}
