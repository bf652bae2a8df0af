//! From the graph and the running work to work orders.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    Load, MilestoneGate, Portfolio,
    graph::{Graph, by_number},
    load::Demand,
    portfolio::{Injection, Tracked},
};
use crate::{
    Timestamp,
    id::{Digest, ItemId, MilestoneId, ProjectId, RepoSlug, TicketId, TicketKey},
    policy::Policy,
    project::capacity::Room,
    rules::routing::Routing,
    text::project as words,
};

/// One thing to do for the projects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the fields name what each variant's line speaks of")]
pub enum WorkOrder {
    /// Start a ready ticket. It has no repository yet if several tie, which its setup asks about.
    DispatchTicket { ticket: TicketId, key: TicketKey, repo: Option<RepoSlug> },
    /// Give a tick to a tracked item that waits for an agent.
    DispatchPr { item: ItemId },
    /// Review a milestone whose tickets are all released, or finish posting its review.
    PerformMilestoneReview { project: ProjectId, milestone: MilestoneId },
    /// Move a ticket that waits for a person's answer aside.
    ParkHumanBlocked { key: TicketKey },
    /// Tell a person, once for each `problem`: in the log, and on the ticket if there is one.
    AlertFailure { project: ProjectId, problem: Digest, ticket: Option<TicketId>, message: String },
    /// Announce, once for each `completion`, that nothing is left.
    ProjectComplete { project: ProjectId, completion: Digest, message: String },
}

/// What came of a [`WorkOrder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carried {
    /// It is done, or turned out not to be needed.
    Done,
    /// Someone else has claimed it, or no agent can run now.
    NotNow,
}

impl WorkOrder {
    /// The name under which it is claimed in the store.
    pub fn key(&self) -> String {
        match self {
            Self::DispatchTicket { ticket, .. } => format!("order/ticket/{ticket}"),
            Self::DispatchPr { item } => format!("order/item/{item}"),
            Self::PerformMilestoneReview { milestone, .. } => format!("order/review/{milestone}"),
            Self::ParkHumanBlocked { key } => format!("order/park/{key}"),
            Self::AlertFailure { project, problem: what, .. }
            | Self::ProjectComplete { project, completion: what, .. } => {
                format!("order/say/{project}/{what}")
            }
        }
    }
}

/// What to do now. The orders that need an agent come first, in rank order, and fit every cap.
pub fn schedule(
    portfolio: &Portfolio,
    load: &Load,
    policy: &Policy,
    now: Timestamp,
) -> Vec<WorkOrder> {
    let graph = Graph::new(portfolio, load, policy);
    let is_due = |order: &WorkOrder| !load.deferred.contains(&order.key());
    let (mut free, mut room, mut orders) = (load.free_slots(policy), load.room(now), Vec::new());
    for (injected, contender) in contenders(&graph, load) {
        if free == 0 && !(injected && load.keeps_a_line && !load.paused) {
            break;
        }
        let order = match contender {
            Contender::Order(order) => Some(order).filter(is_due),
            Contender::Ticket(at) => {
                let ticket = graph.nodes[at].ticket;
                let (ticket, key) = (ticket.id.clone(), ticket.key.clone());
                let order = |repo| WorkOrder::DispatchTicket { ticket, key, repo };
                let repo = is_due(&order.clone()(None)).then(|| graph.admit(at, &mut room));
                repo.and_then(Result::ok).map(order)
            }
        };
        free = free.saturating_sub(order.iter().len());
        orders.extend(order);
    }

    let to_set_aside =
        graph.nodes.iter().filter(|it| it.driven && it.work.is_some_and(|it| it.to_set_aside));
    let to_set_aside = to_set_aside.filter_map(|node| node.work?.key().cloned());
    orders.extend(to_set_aside.map(|key| WorkOrder::ParkHumanBlocked { key }).filter(is_due));
    for project in portfolio.index.projects.values() {
        orders.extend(news(&graph, project).filter(is_due));
    }
    orders
}

/// Something that needs an agent slot.
enum Contender {
    Order(WorkOrder),
    Ticket(usize),
}

/// Injected work, then work that has begun, then reviews, then new tickets; and which are injected.
fn contenders(graph: &Graph<'_>, load: &Load) -> impl Iterator<Item = (bool, Contender)> {
    let index = &graph.portfolio.index;
    let mut queued: Vec<_> =
        load.items.iter().filter(|(_, work)| work.demand == Demand::Queued).collect();
    queued.sort_by_cached_key(|&(id, work)| {
        let node = work.ticket.as_ref().and_then(|ticket| graph.find(ticket));
        let priority = node.map_or(0, |at| graph.nodes[at].ticket.priority);
        (!work.has_pr, priority.wrapping_sub(1), work.key().map(by_number), id)
    });
    let begun = queued.into_iter().map(|(id, work)| {
        let place = index.injected.iter().position(|injection| match injection {
            Injection::Item(item) => item == id,
            Injection::Ticket(ticket) => work.ticket.as_ref() == Some(ticket),
        });
        (place, Contender::Order(WorkOrder::DispatchPr { item: id.clone() }))
    });
    let due =
        graph.groups.iter().filter(|it| it.gate == MilestoneGate::Reviewing && !it.project.missing);
    let reviews = due.map(|group| {
        let (project, milestone) =
            (group.project.project.name.id.clone(), group.milestone.id.clone());
        (None, Contender::Order(WorkOrder::PerformMilestoneReview { project, milestone }))
    });
    let ready = graph.ready().into_iter().map(|(at, _)| (at, &graph.nodes[at].ticket.id));
    let new = ready.filter(|(_, id)| !load.starting.contains_key(*id));
    let new = new.map(|(at, id)| (index.place_of(id), Contender::Ticket(at)));

    let mut turns: Vec<_> = begun.chain(reviews).chain(new).collect();
    turns.sort_by_key(|(place, _)| place.unwrap_or(usize::MAX));
    turns.into_iter().map(|(place, contender)| (place.is_some(), contender))
}

/// What there is to say about a project that has not been said.
fn news<'a>(graph: &Graph<'a>, tracked: &'a Tracked) -> impl Iterator<Item = WorkOrder> {
    let name = &tracked.project.name;
    let problems = graph.problems(tracked).into_iter().filter(|it| !tracked.said.contains(&it.id));
    let alerts = problems.map(|Problem { id, ticket, message }| WorkOrder::AlertFailure {
        project: name.id.clone(),
        problem: id,
        ticket,
        message,
    });
    let completion = graph.completion(tracked).filter(|it| !tracked.said.contains(it));
    alerts.chain(completion.map(|completion| WorkOrder::ProjectComplete {
        project: name.id.clone(),
        completion,
        message: words::complete(name, graph.members(tracked).count()),
    }))
}

/// Something that only a person can mend.
pub(super) struct Problem {
    id: Digest,
    /// Where to say it, besides the log.
    ticket: Option<TicketId>,
    pub message: String,
}

impl<'a> Graph<'a> {
    /// Makes room for a ready ticket and says where, or says why there is none.
    pub fn admit(&self, at: usize, room: &mut Room) -> Result<Option<RepoSlug>, String> {
        room.route(self.route(at), &self.nodes[at].ticket.key, self.policy)
    }

    pub fn problems(&self, project: &'a Tracked) -> Vec<Problem> {
        let problem =
            |facts: &[&str], message| Problem { id: Digest::of(facts), ticket: None, message };
        if project.missing {
            return vec![problem(&["missing"], words::missing(&project.project.name))];
        }
        let mut problems = Vec::new();
        for cycle in self.waits.cycles() {
            let nodes: Vec<_> = cycle.iter().filter_map(|&at| self.nodes.get(at)).collect();
            if nodes.iter().any(|node| node.is_in(project)) {
                let ids: BTreeSet<_> = nodes.iter().map(|it| it.ticket.id.as_str()).collect();
                let mut keys: Vec<_> = nodes.iter().map(|node| &node.ticket.key).collect();
                keys.sort_by_key(|key| by_number(key));
                let message = words::cycle(&keys, nodes.len() < cycle.len());
                problems.push(problem(&Vec::from_iter(ids), message));
            }
        }

        let (mut roleless, mut unread) =
            (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        let mut unrouted = BTreeSet::new();
        let mut open: Vec<_> =
            self.members(project).filter(|&at| !self.nodes[at].released).collect();
        open.sort_by_key(|&at| by_number(&self.nodes[at].ticket.key));
        for at in open {
            let (node, ticket) = (&self.nodes[at], self.nodes[at].ticket);
            for other in ticket.blockers.iter().filter(|it| self.find(&it.id).is_none()) {
                unread.entry(&other.key).or_default().push(&ticket.key);
            }
            match node.work {
                None if node.role.is_none() => {
                    roleless.entry(&ticket.state.name).or_default().push(&ticket.key);
                }
                None if self.is_ready(at) && self.route(at) == Routing::Nowhere => {
                    unrouted.insert(ticket.key.team());
                }
                Some(work) if work.mine && work.demand == Demand::Abandoned => {
                    let closed =
                        problem(&["closed", ticket.id.as_str()], words::closed(&ticket.key));
                    problems.push(Problem { ticket: Some(ticket.id.clone()), ..closed });
                }
                _ => {}
            }
        }
        for (state, keys) in roleless {
            problems.push(problem(
                &["no role", state],
                words::no_role(state, &keys, self.policy.roles.setting),
            ));
        }
        for (blocker, keys) in unread {
            problems.push(problem(&["unread", blocker.as_str()], words::unread(blocker, &keys)));
        }
        for team in unrouted {
            problems.push(problem(&["no repo", team], words::no_repo(team)));
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture::{at, snapshot},
        item::{Alias, Control, Item, WaitsFor},
        ports::{Record, Revision},
    };

    #[test]
    fn work_on_a_pull_request_goes_before_a_ticket_that_has_none() {
        let policy = Policy { max_parallel: 3, ..Policy::default() };
        let mut load = Load::default();
        let queued = [("ENG-10", false), ("ENG-9", false), ("ENG-11", true)];
        let [ten, nine, with_pr] = queued.map(|(key, has_pr)| {
            let key: TicketKey = key.parse().unwrap();
            let mut item = Item::new(&Alias::TicketKey(key.clone()));
            item.name_ticket(&key);
            if has_pr {
                item.see_pr(&snapshot(), String::new(), at(0));
            }
            item.attention.wait = WaitsFor::AgentSlot;
            let order = WorkOrder::DispatchPr { item: item.id().clone() };
            let control = Control::new(policy.owner.clone().unwrap());
            load.update(&Record { item, control, revision: Revision::default() }, &policy);
            order
        });
        assert_eq!(schedule(&Portfolio::default(), &load, &policy, at(0)), [with_pr, nine, ten]);
    }
}
