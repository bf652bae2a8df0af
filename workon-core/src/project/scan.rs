//! Bringing the stored graph in line with the tracker.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    Gate, Load, Portfolio,
    graph::{Graph, Hold},
    load::Activity,
    portfolio::{Injection, Tracked},
};
use crate::{
    Engine, Refusal,
    facts::{Cursor, Project, ProjectTicket, StatusUpdate},
    id::{ProjectId, TicketId},
    policy::Policy,
    ports::{Found, PortError, Projects, Wanted},
    rules::roles::is_released,
    text,
};

/// What to read from the tracker.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    /// Projects to scan, each from its cursor or from the start.
    pub scans: BTreeMap<ProjectId, Option<Cursor>>,
    pub wanted: Wanted,
    /// A ticket to put at the head of the queue.
    pub inject: Option<TicketId>,
}

/// Takes turns at what can change without moving any timestamp, one request's worth at a time.
#[derive(Debug, Default)]
pub(crate) struct Sweep {
    projects: usize,
    updates: usize,
    pressing: usize,
    others: usize,
}

impl Reading {
    /// What changed in each project, every blocked ticket, and a batch of the others.
    pub fn everything(portfolio: &Portfolio, load: &Load, policy: &Policy) -> Self {
        let (mut wanted, others) = doubts(&Graph::new(portfolio, load, policy));
        wanted.tickets.extend(others.into_iter().take(Wanted::TICKETS));
        wanted.projects.clear();
        let scans = portfolio.index.projects.iter().map(|(id, it)| (id.clone(), it.cursor()));
        Self { scans: scans.collect(), wanted, inject: None }
    }

    pub fn of(wanted: Wanted) -> Self {
        Self { wanted, ..Self::default() }
    }
}

impl Tracked {
    pub fn cursor(&self) -> Option<Cursor> {
        Some(Cursor(self.cursor.clone()))
    }
}

impl Sweep {
    pub fn next(&mut self, portfolio: &Portfolio, load: &Load, policy: &Policy) -> Wanted {
        let (all, others) = doubts(&Graph::new(portfolio, load, policy));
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
fn doubts(graph: &Graph<'_>) -> (Wanted, Vec<TicketId>) {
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
        match graph.hold(at) {
            Some(Hold::Cycle | Hold::Blockers | Hold::SubIssues) if !node.released => {
                pressing.insert(&ticket.id);
            }
            _ if node.released && ticket.project.as_ref().is_none_or(|it| !open.contains(it)) => {}
            hold => others.push((node.released, hold.is_some(), &ticket.id)),
        }
    }
    others.sort();
    let at_risk = graph.stages.iter().filter(|stage| stage.gate == Gate::AtRisk);
    let wanted = Wanted {
        projects: open.into_iter().cloned().collect(),
        tickets: pressing.into_iter().cloned().collect(),
        updates: at_risk.map(|stage| stage.milestone.id.clone()).collect(),
    };
    (wanted, others.into_iter().map(|(.., id)| id.clone()).collect())
}

/// What a reading found. `None` stands for what was asked for and is gone.
#[derive(Default)]
struct News {
    projects: BTreeMap<ProjectId, Option<Project>>,
    cursors: BTreeMap<ProjectId, Cursor>,
    tickets: BTreeMap<TicketId, Option<ProjectTicket>>,
    updates: Vec<StatusUpdate>,
}

impl Engine {
    pub(super) fn projects_port(&self) -> Result<&dyn Projects, PortError> {
        let none = || PortError::misconfigured("this ticket tracker has no projects");
        self.ports().tracker.projects().ok_or_else(none)
    }

    /// Reads the tracker and stores what changed. Gives the status updates that were asked for.
    pub(crate) async fn sync(
        &self,
        portfolio: &mut Portfolio,
        reading: Reading,
    ) -> Result<Vec<StatusUpdate>, Refusal> {
        if reading.scans.is_empty() && reading.wanted.is_empty() {
            self.catch_up(portfolio).await?;
            return Ok(Vec::new());
        }
        // One reader at a time, or an older answer could be stored over a newer one.
        let name = format!("project-scan/{}", self.owner_name());
        let lock = self.unless_stopped(async { Ok(self.claim_patiently(&name).await?) }).await?;
        let work = async {
            self.catch_up(portfolio).await?;
            let news = self.gather(portfolio, &reading).await?;
            self.keep(portfolio, &reading, &news).await?;
            self.catch_up(portfolio).await?;
            self.hear_go_aheads(portfolio, &news.updates).await?;
            Ok(news.updates)
        };
        self.keeping(&[lock], work).await
    }

    async fn gather(&self, portfolio: &Portfolio, reading: &Reading) -> Result<News, Refusal> {
        let mut news = News::default();
        for (id, cursor) in &reading.scans {
            let scan = self.projects_port()?.scan(id, cursor.as_ref()).await?;
            if cursor.is_none() {
                let old = portfolio.tickets.values().filter(|it| it.project.as_ref() == Some(id));
                old.for_each(|old| _ = news.tickets.entry(old.id.clone()).or_default());
            }
            news.projects.insert(id.clone(), None);
            news.cursors.insert(id.clone(), scan.cursor);
            let (projects, tickets) = (Vec::from_iter(scan.project), scan.tickets);
            news.add(self, Found { projects, tickets, updates: Vec::new() });
        }

        let mut wanted = reading.wanted.clone();
        wanted.tickets.retain(|id| news.tickets.get(id).is_none_or(Option::is_none));
        self.ask(&wanted, &mut news).await?;

        // What changed tickets wait for is read if it is new, or if a full scan did not list it.
        let changed = news.tickets.values().flatten().filter(|ticket| {
            let whole = ticket.project.as_ref().and_then(|id| reading.scans.get(id)) == Some(&None);
            whole
                || reading.inject.as_ref() == Some(&ticket.id)
                || portfolio.index.drives(ticket)
                    && portfolio.tickets.get(&ticket.id).is_none_or(|old| **old != **ticket)
        });
        let asked: HashSet<_> = wanted.tickets.iter().collect();
        let unread =
            changed.flat_map(ProjectTicket::awaited).filter(|id| match news.tickets.get(*id) {
                Some(found) => found.is_none() && !asked.contains(id),
                None => !portfolio.has(id),
            });
        let tickets = unread.collect::<BTreeSet<_>>().into_iter().cloned().collect();
        self.ask(&Wanted { tickets, ..Wanted::default() }, &mut news).await?;
        Ok(news)
    }

    async fn ask(&self, wanted: &Wanted, news: &mut News) -> Result<(), Refusal> {
        if !wanted.is_empty() {
            let found = self.projects_port()?.read(wanted).await?;
            news.tickets.extend(wanted.tickets.iter().map(|id| (id.clone(), None)));
            news.projects.extend(wanted.projects.iter().map(|id| (id.clone(), None)));
            news.add(self, found);
        }
        Ok(())
    }

    async fn keep(&self, old: &Portfolio, reading: &Reading, news: &News) -> Result<(), Refusal> {
        let update = |index: &mut super::portfolio::Index| {
            for (id, found) in &news.projects {
                if let (Some(project), Some(None)) = (found, reading.scans.get(id)) {
                    index.projects.entry(id.clone()).or_insert_with(|| Tracked::new(project));
                }
                let Some(tracked) = index.projects.get_mut(id) else { continue };
                tracked.missing = found.is_none();
                found.iter().for_each(|project| tracked.project = project.clone());
                news.cursors.get(id).inspect(|cursor| tracked.cursor.clone_from(&cursor.0));
            }
            reading.inject.iter().for_each(|id| index.inject(Injection::Ticket(id.clone())));
        };
        let mut index = (*old.index).clone();
        update(&mut index);

        let kept = old.tickets.values().filter(|it| !news.tickets.contains_key(&it.id));
        let needed = index.needs(kept.map(|it| &**it).chain(news.tickets.values().flatten()));
        let unneeded = old.tickets.keys().filter(|id| !needed.contains(id)).map(|id| (id, None));
        let read = news.tickets.iter().filter(|(id, _)| needed.contains(id));
        let changed = read.map(|(id, new)| (id, new.as_ref()));
        let changed = changed.filter(|(id, new)| old.tickets.get(*id).map(|it| &**it) != *new);
        self.put_tickets(&changed.chain(unneeded).collect::<Vec<_>>()).await?;
        if index != *old.index {
            self.edit_index(update).await?;
        }
        Ok(())
    }

    /// Takes what is finished off the head of the queue.
    pub(crate) async fn drop_finished_injections(
        &self,
        portfolio: &mut Portfolio,
        load: &Load,
    ) -> Result<(), Refusal> {
        let policy = self.policy();
        let ended = |it: Activity| matches!(it, Activity::Shipped | Activity::Abandoned);
        let is_finished = |injection: &&Injection| match injection {
            Injection::Item(id) => load.items.get(id).is_some_and(|work| ended(work.activity)),
            Injection::Ticket(id) => {
                let mut items = load.items.values().filter(|it| it.ticket.as_ref() == Some(id));
                let role = |it: &ProjectTicket| policy.roles.of_state(&it.state);
                items.any(|work| ended(work.activity))
                    || (portfolio.tickets.get(id))
                        .is_none_or(|it| it.deleted || is_released(role(it), false, policy.release))
            }
        };
        let finished: Vec<_> =
            portfolio.index.injected.iter().filter(is_finished).cloned().collect();
        if !finished.is_empty() {
            self.edit_index(|index| index.injected.retain(|it| !finished.contains(it))).await?;
            self.catch_up(portfolio).await?;
        }
        Ok(())
    }
}

impl News {
    /// Names and titles become one line, and nothing shaped like a secret is kept.
    fn add(&mut self, engine: &Engine, found: Found) {
        let tidy = |words: &mut String| *words = text::line(&engine.redact(words));
        for mut project in found.projects {
            tidy(&mut project.name.name);
            for milestone in &mut project.milestones {
                tidy(&mut milestone.name);
                milestone.goal = text::prompt::excerpt(&engine.redact(&milestone.goal));
            }
            self.projects.insert(project.name.id.clone(), Some(project));
        }
        for mut ticket in found.tickets {
            [&mut ticket.title, &mut ticket.state.name].into_iter().for_each(tidy);
            self.tickets.insert(ticket.id.clone(), Some(ticket));
        }
        self.updates.extend(found.updates);
    }
}
