//! Bringing the stored graph in line with the tracker.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    Load, MilestoneGate, Portfolio,
    graph::{Graph, NotReady},
    portfolio::{Index, Injection, Tracked},
};
use crate::{
    Settings,
    facts::{Cursor, Project, ProjectScan, ProjectTicket, StatusUpdate},
    id::{MilestoneId, ProjectId, TicketId},
    policy::Policy,
    ports::{Found, Wanted},
    text,
};

/// What to read from the tracker, and what has been found so far.
///
/// Scan its `projects`, read what is [`wanted`](Self::wanted) and then what is
/// [`awaited`](Self::awaited), and store its [`tickets`](Self::tickets) before its index.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Projects to scan, each from its cursor or from the start.
    pub projects: BTreeMap<ProjectId, Option<Cursor>>,
    /// The status updates that were found.
    pub updates: Vec<StatusUpdate>,
    pub(crate) wanted: Wanted,
    /// A ticket to put at the head of the queue.
    inject: Option<TicketId>,
    /// In these, `None` stands for what was asked for and is gone.
    found_projects: BTreeMap<ProjectId, Option<Project>>,
    found_tickets: BTreeMap<TicketId, Option<ProjectTicket>>,
    cursors: BTreeMap<ProjectId, Cursor>,
}

/// Takes turns at what can change without moving any timestamp, one request's worth at a time.
#[derive(Debug, Default)]
pub(crate) struct Sweep {
    projects: usize,
    updates: usize,
    pressing: usize,
    others: usize,
}

impl Scan {
    /// What changed in each project, every blocked ticket, and a batch of the others.
    pub fn everything(portfolio: &Portfolio, load: &Load, policy: &Policy) -> Self {
        let (mut wanted, others) = may_change_silently(&Graph::new(portfolio, load, policy));
        wanted.tickets.extend(others.into_iter().take(Wanted::TICKETS));
        wanted.projects.clear();
        Self { wanted, ..Self::of_projects(portfolio, portfolio.index.projects.keys()) }
    }

    /// What changed in these projects, and all of those that are new.
    pub fn of_projects<'a>(
        portfolio: &Portfolio,
        ids: impl IntoIterator<Item = &'a ProjectId>,
    ) -> Self {
        let cursor = |id| Some(Cursor(portfolio.index.projects.get(id)?.cursor.clone()));
        Self {
            projects: ids.into_iter().map(|id| (id.clone(), cursor(id))).collect(),
            ..Self::default()
        }
    }

    /// These tickets.
    pub fn of_tickets(tickets: Vec<TicketId>) -> Self {
        Self { wanted: Wanted { tickets, ..Wanted::default() }, ..Self::default() }
    }

    /// A ticket, which is then put at the head of the queue.
    pub fn injecting(ticket: TicketId) -> Self {
        Self { inject: Some(ticket.clone()), ..Self::of_tickets(vec![ticket]) }
    }

    /// A ticket and all that it waits for, since a changed relation moves no timestamp.
    pub fn before_starting(portfolio: &Portfolio, id: &TicketId) -> Option<Self> {
        let ticket = portfolio.tickets.get(id)?;
        let mut scan = Self::of_tickets(ticket.awaited().chain([id]).cloned().collect());
        scan.wanted.projects.extend(ticket.project.clone());
        Some(scan)
    }

    /// A milestone's project, tickets and status update.
    pub fn before_review(
        portfolio: &Portfolio,
        project: &ProjectId,
        id: &MilestoneId,
    ) -> Option<Self> {
        portfolio.index.projects.get(project)?;
        let members = portfolio.tickets.values().filter(|it| it.milestone.as_ref() == Some(id));
        let tickets = members.map(|ticket| ticket.id.clone()).collect();
        let wanted = Wanted { tickets, updates: vec![id.clone()], projects: Vec::new() };
        Some(Self { wanted, ..Self::of_projects(portfolio, [project]) })
    }

    /// Whether it reads nothing.
    pub fn is_empty(&self) -> bool {
        self.projects.is_empty() && self.wanted.is_empty()
    }

    /// Takes in the scan of one of its projects.
    pub fn scanned(
        &mut self,
        old: &Portfolio,
        id: &ProjectId,
        scan: ProjectScan,
        settings: &Settings,
    ) {
        let listed = old.tickets.values().filter(|it| it.project.as_ref() == Some(id));
        if self.is_whole(id) {
            listed.for_each(|old| _ = self.found_tickets.entry(old.id.clone()).or_default());
        }
        self.cursors.insert(id.clone(), scan.cursor);
        let asked = Wanted { projects: vec![id.clone()], ..Wanted::default() };
        let (projects, tickets) = (Vec::from_iter(scan.project), scan.tickets);
        self.found(&asked, Found { projects, tickets, updates: Vec::new() }, settings);
        self.wanted.tickets.retain(|id| self.found_tickets.get(id).is_none_or(Option::is_none));
    }

    /// What to read by id, less what the projects' scans have found.
    pub fn wanted(&self) -> Wanted {
        self.wanted.clone()
    }

    /// Takes in what a read found. Names and titles become one line, and no secret is kept.
    pub fn found(&mut self, asked: &Wanted, found: Found, settings: &Settings) {
        self.found_tickets.extend(asked.tickets.iter().map(|id| (id.clone(), None)));
        self.found_projects.extend(asked.projects.iter().map(|id| (id.clone(), None)));
        let tidy = |words: &mut String| *words = settings.line(words);
        for mut project in found.projects {
            tidy(&mut project.name.name);
            for milestone in &mut project.milestones {
                tidy(&mut milestone.name);
                milestone.goal = text::prompt::excerpt(&settings.redactor.redact(&milestone.goal));
            }
            self.found_projects.insert(project.name.id.clone(), Some(project));
        }
        for mut ticket in found.tickets {
            [&mut ticket.title, &mut ticket.state.name].into_iter().for_each(tidy);
            self.found_tickets.insert(ticket.id.clone(), Some(ticket));
        }
        self.updates.extend(found.updates);
    }

    /// What the changed tickets wait for, where that is new or a full scan did not list it.
    pub fn awaited(&self, old: &Portfolio) -> Wanted {
        let changed = self.found_tickets.values().flatten().filter(|ticket| {
            ticket.project.as_ref().is_some_and(|id| self.is_whole(id))
                || self.inject.as_ref() == Some(&ticket.id)
                || old.index.drives(ticket)
                    && old.tickets.get(&ticket.id).is_none_or(|old| **old != **ticket)
        });
        let asked: HashSet<_> = self.wanted.tickets.iter().collect();
        let unread = changed.flat_map(ProjectTicket::awaited).filter(|id| {
            match self.found_tickets.get(*id) {
                Some(found) => found.is_none() && !asked.contains(id),
                None => !old.has(id),
            }
        });
        let tickets = unread.collect::<BTreeSet<_>>().into_iter().cloned().collect();
        Wanted { tickets, ..Wanted::default() }
    }

    /// The tickets to store, or with `None` to remove.
    pub fn tickets<'a>(
        &'a self,
        old: &'a Portfolio,
    ) -> Vec<(&'a TicketId, Option<&'a ProjectTicket>)> {
        let (mut index, found) = ((*old.index).clone(), &self.found_tickets);
        self.update(&mut index);
        let kept = old.tickets.values().filter(|it| !found.contains_key(&it.id));
        let needed = index.needs(kept.map(|it| &**it).chain(found.values().flatten()));
        let unneeded = old.tickets.keys().filter(|id| !needed.contains(id)).map(|id| (id, None));
        let read = found.iter().filter(|(id, _)| needed.contains(id));
        let changed = read.map(|(id, new)| (id, new.as_ref()));
        let changed = changed.filter(|(id, new)| old.tickets.get(*id).map(|it| &**it) != *new);
        changed.chain(unneeded).collect()
    }

    /// Puts what it has found in the index.
    pub fn update(&self, index: &mut Index) {
        for (id, found) in &self.found_projects {
            if let Some(project) = found.as_ref().filter(|_| self.is_whole(id)) {
                index.projects.entry(id.clone()).or_insert_with(|| Tracked::new(project));
            }
            let Some(tracked) = index.projects.get_mut(id) else { continue };
            tracked.missing = found.is_none();
            found.iter().for_each(|project| tracked.project = project.clone());
            self.cursors.get(id).inspect(|cursor| tracked.cursor.clone_from(&cursor.0));
        }
        self.inject.iter().for_each(|id| index.inject(Injection::Ticket(id.clone())));
    }

    fn is_whole(&self, project: &ProjectId) -> bool {
        self.projects.get(project) == Some(&None)
    }
}

impl Sweep {
    pub fn next(&mut self, portfolio: &Portfolio, load: &Load, policy: &Policy) -> Wanted {
        let (all, others) = may_change_silently(&Graph::new(portfolio, load, policy));
        let share = Wanted::TICKETS - others.len().min(Wanted::TICKETS / 4);
        let mut tickets = turn(&all.tickets, &mut self.pressing, share);
        tickets.extend(turn(&others, &mut self.others, Wanted::TICKETS - tickets.len()));
        Wanted {
            projects: turn(&all.projects, &mut self.projects, Wanted::PROJECTS),
            updates: turn(&all.updates, &mut self.updates, Wanted::UPDATES),
            tickets,
        }
    }
}

fn turn<T: Clone>(all: &[T], at: &mut usize, most: usize) -> Vec<T> {
    let (start, count) = (*at % all.len().max(1), most.min(all.len()));
    *at = start + count;
    all.iter().cycle().skip(start).take(count).cloned().collect()
}

/// What a silent change could set going; and the other tickets of unfinished work, ready ones first.
fn may_change_silently(graph: &Graph<'_>) -> (Wanted, Vec<TicketId>) {
    let projects = &graph.portfolio.index.projects;
    let open = projects.iter().filter(|(_, project)| graph.completion(project).is_none());
    let open: BTreeSet<_> = open.map(|(id, _)| id).collect();
    let (mut pressing, mut others) = (BTreeSet::new(), Vec::new());
    for (at, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.driven) {
        let ticket = node.ticket;
        if !node.released {
            let outside = |id: &&TicketId| graph.find(id).is_none_or(|at| !graph.nodes[at].driven);
            pressing.extend(ticket.awaited().filter(outside));
        }
        match graph.why_not_ready(at) {
            Some(NotReady::Cycle | NotReady::Blockers | NotReady::SubIssues) if !node.released => {
                pressing.insert(&ticket.id);
            }
            _ if node.released && ticket.project.as_ref().is_none_or(|it| !open.contains(it)) => {}
            why => others.push((node.released, why.is_some(), &ticket.id)),
        }
    }
    others.sort();
    let at_risk = graph.groups.iter().filter(|group| group.gate == MilestoneGate::AtRisk);
    let wanted = Wanted {
        projects: open.into_iter().cloned().collect(),
        tickets: pressing.into_iter().cloned().collect(),
        updates: at_risk.map(|group| group.milestone.id.clone()).collect(),
    };
    (wanted, others.into_iter().map(|(.., id)| id.clone()).collect())
}
