//! Where each project stands, and what is next, for a person.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{
    Load, MilestoneGate, Portfolio,
    graph::{Graph, NotReady, by_number},
    load::Demand,
    portfolio::Tracked,
};
use crate::{
    Timestamp,
    facts::{Role, TicketRef},
    id::{ProjectId, RepoSlug, TicketId, TicketKey},
    log::LogEntry,
    policy::Policy,
    text::project::keys,
};

/// One entry of `workon project status`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProjectStatus {
    /// The project's id.
    pub id: ProjectId,
    /// Its name.
    pub name: String,
    /// Its page.
    pub url: String,
    /// Whether every ticket is released and every milestone has passed.
    pub complete: bool,
    /// How many tickets it has.
    pub total: usize,
    /// How many of them are released.
    pub released: usize,
    /// Its milestones, in order.
    pub milestones: Vec<MilestoneStatus>,
    /// The longest run of unfinished tickets that must follow one another.
    pub critical_path: Vec<TicketKey>,
    /// What only a person can mend, such as a cycle.
    pub problems: Vec<String>,
    /// Its tickets and the outside ones that they wait for, by id.
    pub tickets: Vec<TicketStatus>,
    /// Its newest log entries, oldest first.
    pub log: Vec<LogEntry>,
}

/// How far a milestone has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MilestoneStatus {
    /// Its name.
    pub name: String,
    /// How many tickets it has.
    pub total: usize,
    /// How many of them are released.
    pub released: usize,
    /// Where it stands with its review.
    pub review: MilestoneGate,
}

/// Where one ticket stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TicketStatus {
    /// The ticket.
    pub ticket_id: TicketKey,
    /// Its title.
    pub title: String,
    /// Its page.
    pub url: String,
    /// The name of its state.
    pub state: String,
    /// Its milestone's place among the project's, from 0.
    pub milestone: Option<usize>,
    /// Whether it is not the project's own, and only holds up one that is.
    pub outside: bool,
    /// Where it stands.
    pub standing: TicketStanding,
    /// Why, as a sentence. Empty once it is released.
    pub waiting_on: String,
    /// Every ticket that blocks it, and its sub-issues.
    pub after: Vec<TicketKey>,
    /// How many unfinished tickets and reviews must come before it, one after another.
    pub depth: usize,
    /// Whether it is on the critical path.
    pub critical: bool,
}

/// The sorts of place that a ticket can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TicketStanding {
    /// It blocks nothing any more.
    Released,
    /// workon is on it.
    Working,
    /// It is in the queue.
    Ready,
    /// It waits for other work.
    Waiting,
    /// It goes nowhere until a person acts, such as by an answer, a review or a merge.
    NeedsPerson,
}

/// One entry of `workon project queue`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Queued {
    /// The ticket.
    pub ticket_id: TicketKey,
    /// Its title.
    pub title: String,
    /// Its page.
    pub url: String,
    /// The name of its project. An injected ticket may have none.
    pub project: Option<String>,
    /// The repository that has room for it.
    pub repo_slug: Option<RepoSlug>,
    /// Whether a person put it at the head of the queue.
    pub injected: bool,
    /// 1 is urgent, 4 is low, and 0 is none.
    pub priority: u8,
    /// How many tickets wait for it, directly or not.
    pub dependents: usize,
    /// Why no repository has room for it, once those before it have started.
    pub held_by: Option<String>,
}

/// The ready tickets, in rank order.
pub fn queue(portfolio: &Portfolio, load: &Load, policy: &Policy, now: Timestamp) -> Vec<Queued> {
    Graph::new(portfolio, load, policy).queue(load, now)
}

/// Where each project stands, by name. `notes` say what tracked tickets wait for.
pub fn statuses(
    portfolio: &Portfolio,
    load: &Load,
    notes: &HashMap<TicketKey, String>,
    policy: &Policy,
    now: Timestamp,
) -> Vec<ProjectStatus> {
    let graph = Graph::new(portfolio, load, policy);
    let queue = graph.queue(load, now).into_iter().zip(1..);
    let places = queue.map(|(Queued { ticket_id, held_by, .. }, place)| {
        let held_by = held_by.map(|why| format!("; {why}")).unwrap_or_default();
        (ticket_id, format!("number {place} in the queue{held_by}"))
    });
    let notes = places.chain(notes.clone()).collect();
    let paths = graph.waits.longest_paths();
    let projects = portfolio.index.projects.values();
    let mut all: Vec<_> = projects.map(|it| graph.status(it, &paths, &notes)).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

impl Portfolio {
    /// Whether a ticket is unfinished, and if so why it cannot start, unless it can or has.
    pub fn waiting_on(
        &self,
        ticket: &TicketId,
        load: &Load,
        policy: &Policy,
    ) -> Option<Option<String>> {
        let graph = Graph::new(self, load, policy);
        let at = graph.find(ticket).filter(|&at| !graph.nodes[at].released)?;
        let waits = !graph.is_ready(at) && graph.nodes[at].work.is_none();
        Some(waits.then(|| graph.standing(at, &HashMap::new()).1))
    }

    /// A ticket's key if it is ready, and has not changed since an `earlier` portfolio.
    ///
    /// One that has changed may rank lower or go elsewhere, which the next schedule decides.
    pub fn still_ready(
        &self,
        id: &TicketId,
        earlier: &Self,
        load: &Load,
        policy: &Policy,
    ) -> Option<TicketKey> {
        let (graph, ticket) = (Graph::new(self, load, policy), self.tickets.get(id)?);
        let is_same = earlier.tickets.get(id) == Some(ticket);
        (is_same && graph.is_ready(graph.find(id)?)).then(|| ticket.key.clone())
    }
}

impl<'a> Graph<'a> {
    fn queue(&self, load: &Load, now: Timestamp) -> Vec<Queued> {
        let mut room = load.room(now);
        let entry = |(at, dependents): (usize, usize)| {
            let (node, admitted) = (&self.nodes[at], self.admit(at, &mut room));
            Queued {
                ticket_id: node.ticket.key.clone(),
                title: node.ticket.title.clone(),
                url: node.ticket.url.clone(),
                project: node.project.map(|it| it.project.name.name.clone()),
                repo_slug: admitted.clone().ok().flatten(),
                injected: self.portfolio.index.place_of(&node.ticket.id).is_some(),
                priority: node.ticket.priority,
                dependents,
                held_by: admitted.err(),
            }
        };
        self.ready().into_iter().map(entry).collect()
    }

    fn status(
        &self,
        tracked: &'a Tracked,
        paths: &[(usize, Option<usize>)],
        notes: &HashMap<TicketKey, String>,
    ) -> ProjectStatus {
        let members: Vec<_> = self.members(tracked).collect();
        let released = |all: &[usize]| all.iter().filter(|&&at| self.nodes[at].released).count();
        let open = || members.iter().copied().filter(|&at| !self.nodes[at].released);
        let by_id = |&at: &usize| by_number(&self.nodes[at].ticket.key);

        let last = open().min_by_key(|at| (!paths[*at].0, by_id(at)));
        let path = std::iter::successors(last, |&at| paths[at].1);
        let path: Vec<_> = path.filter(|&at| at < self.nodes.len()).collect();
        let critical = BTreeSet::from_iter(&path);

        let awaited = open().flat_map(|at| self.nodes[at].ticket.awaited());
        let shown = awaited.filter_map(|id| self.find(id)).chain(members.iter().copied());
        let mut shown = Vec::from_iter(shown.collect::<BTreeSet<_>>());
        shown.sort_by_key(by_id);
        let first_group = self.groups.iter().position(|it| std::ptr::eq(it.project, tracked));
        let ticket = |at: usize| {
            let (node, (standing, waiting_on)) = (&self.nodes[at], self.standing(at, notes));
            let (ticket, outside) = (node.ticket, !node.is_in(tracked));
            let after = ticket.blockers.iter().chain(&ticket.children).filter(|_| !outside);
            TicketStatus {
                ticket_id: ticket.key.clone(),
                title: ticket.title.clone(),
                url: ticket.url.clone(),
                state: ticket.state.name.clone(),
                milestone: node.group.zip(first_group).filter(|_| !outside).map(|(a, b)| a - b),
                outside,
                standing,
                waiting_on,
                after: after.map(|it| self.key_of(it).clone()).collect(),
                depth: paths[at].0,
                critical: critical.contains(&at),
            }
        };
        let milestones = self.groups_of(tracked).map(|group| MilestoneStatus {
            name: group.milestone.name.clone(),
            total: group.members.len(),
            released: released(&group.members),
            review: group.gate,
        });
        let name = &tracked.project.name;
        ProjectStatus {
            id: name.id.clone(),
            name: name.name.clone(),
            url: name.url.clone(),
            complete: self.completion(tracked).is_some(),
            total: members.len(),
            released: released(&members),
            milestones: milestones.collect(),
            critical_path: path.iter().rev().map(|&at| self.nodes[at].ticket.key.clone()).collect(),
            problems: self.problems(tracked).into_iter().map(|it| it.message).collect(),
            tickets: shown.into_iter().map(ticket).collect(),
            log: tracked.log.clone(),
        }
    }

    /// What a ticket is called now, which a move to another team changes.
    fn key_of<'r>(&'r self, ticket: &'r TicketRef) -> &'r TicketKey {
        self.find(&ticket.id).map_or(&ticket.key, |at| &self.nodes[at].ticket.key)
    }

    pub fn standing(
        &self,
        at: usize,
        notes: &HashMap<TicketKey, String>,
    ) -> (TicketStanding, String) {
        use TicketStanding::{NeedsPerson, Ready, Released, Waiting, Working};
        let (node, ticket) = (&self.nodes[at], self.nodes[at].ticket);
        let (state, key) = (&ticket.state.name, node.work.and_then(|it| it.key()));
        let note = || notes.get(key.unwrap_or(&ticket.key)).cloned().unwrap_or_default();
        let open = |all| keys(&Vec::from_iter(self.unreleased(all).map(|it| self.key_of(it))));
        if node.released {
            return (Released, String::new());
        }
        let Some(why) = self.why_not_ready(at) else { return (Ready, note()) };
        match why {
            NotReady::Tracked => match node.work.map(|work| (work.demand, work.needs_person)) {
                Some((Demand::Shipped, _)) => (NeedsPerson, "merged, and not verified".into()),
                Some((Demand::Abandoned, _)) => {
                    (NeedsPerson, "its PR ended without finishing it".into())
                }
                Some((_, true)) => (NeedsPerson, note()),
                _ => (Working, note()),
            },
            NotReady::Outside => (Waiting, format!("it is {state}, outside workon's projects")),
            NotReady::Archived => (NeedsPerson, format!("it is {state}, and archived")),
            NotReady::State => match node.role {
                None => (NeedsPerson, format!("it is {state}, a state with no role")),
                Some(Role::Backlog) => (NeedsPerson, format!("it is in the backlog ({state})")),
                Some(Role::Delivered) => (NeedsPerson, format!("it is {state}, and not verified")),
                Some(Role::Paused | Role::AwaitingExternal) => {
                    (NeedsPerson, format!("it is set aside in {state}"))
                }
                Some(_) if ticket.someone_elses => {
                    (Waiting, format!("it is {state} with someone else"))
                }
                Some(_) => (Waiting, format!("it is {state}, and workon is not tracking it")),
            },
            NotReady::Assigned => (Waiting, "it is assigned to someone else".into()),
            NotReady::Cycle => (NeedsPerson, "it is in a cycle".into()),
            NotReady::Blockers => (Waiting, format!("it is blocked by {}", open(&ticket.blockers))),
            NotReady::SubIssues => {
                (Waiting, format!("it has open sub-issues: {}", open(&ticket.children)))
            }
            NotReady::Milestone(group) => {
                let name = &self.groups[group].milestone.name;
                (Waiting, format!("the milestone {name} has not passed its review"))
            }
        }
    }
}

impl TicketStanding {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Working => "working",
            Self::Ready => "ready",
            Self::Waiting => "waiting",
            Self::NeedsPerson => "needs-person",
        }
    }
}

impl MilestoneStatus {
    /// How far it has come, in a few words.
    pub fn progress(&self) -> String {
        let review = match self.review {
            MilestoneGate::Empty => return "no tickets".into(),
            MilestoneGate::Open => "",
            MilestoneGate::Reviewing => ", review due",
            MilestoneGate::AtRisk => ", at risk",
            MilestoneGate::Passed => ", review passed",
            MilestoneGate::Waived => ", given the go-ahead",
        };
        format!("{} of {} released{review}", self.released, self.total)
    }
}
