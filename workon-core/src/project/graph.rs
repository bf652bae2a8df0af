//! The graph of one moment: what is released, what is ready, and what holds up the rest.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::{
    Load, Portfolio,
    dag::Dag,
    load::{Demand, ItemLoad},
    portfolio::Tracked,
    review::PastReviews,
};
use crate::{
    facts::{Health, Milestone, ProjectTicket, Role, TicketRef},
    id::{Digest, TicketId, TicketKey},
    policy::Policy,
    rules::{
        roles::is_released,
        routing::{self, Routing},
    },
};

/// In its [`Dag`]s the tickets are numbered first, and then the milestones.
pub(super) struct Graph<'a> {
    pub portfolio: &'a Portfolio,
    pub policy: &'a Policy,
    pub nodes: Vec<TicketNode<'a>>,
    pub groups: Vec<MilestoneGroup<'a>>,
    /// Blocks and milestone order, among what is unfinished.
    order: Vec<(usize, usize)>,
    /// The same, and each open sub-issue before its parent.
    pub waits: Dag,
    at: HashMap<&'a TicketId, usize>,
}

pub(super) struct TicketNode<'a> {
    pub ticket: &'a ProjectTicket,
    pub role: Option<Role>,
    pub released: bool,
    /// Whether it is workon's to start, rather than something outside that others wait for.
    pub driven: bool,
    pub project: Option<&'a Tracked>,
    pub group: Option<usize>,
    pub work: Option<&'a ItemLoad>,
}

/// A milestone with its tickets.
pub(super) struct MilestoneGroup<'a> {
    pub project: &'a Tracked,
    pub milestone: &'a Milestone,
    pub members: Vec<usize>,
    pub membership: Digest,
    pub gate: MilestoneGate,
    /// The nearest earlier milestone that holds this one up.
    pub behind: Option<usize>,
}

/// Where a milestone stands with its review.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MilestoneGate {
    /// It has no tickets, and holds nothing.
    Empty,
    /// Some of its tickets are not released.
    Open,
    /// Its review is due, or under way.
    Reviewing,
    /// Its review found it at risk.
    AtRisk,
    /// Its review passed.
    Passed,
    /// A person gave the go-ahead.
    Waived,
}

impl MilestoneGate {
    /// Whether later milestones may start.
    pub fn is_clear(self) -> bool {
        matches!(self, Self::Empty | Self::Passed | Self::Waived)
    }

    fn of(review: Option<&PastReviews>, membership: &Digest, all_released: bool) -> Self {
        let verdict = review.and_then(|review| review.verdict.as_ref());
        let current = verdict.filter(|verdict| verdict.membership == *membership);
        match (review, current) {
            (Some(review), _) if review.unposted.is_some() => Self::Reviewing,
            (Some(review), _) if review.waived.as_ref() == Some(membership) => Self::Waived,
            (_, Some(verdict)) if verdict.health == Health::OnTrack => Self::Passed,
            (_, None) if all_released => Self::Reviewing,
            _ if verdict.is_some_and(|it| it.health == Health::AtRisk) => Self::AtRisk,
            _ => Self::Open,
        }
    }
}

/// Why a ticket that is not released is not ready either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NotReady {
    /// It is an item already.
    Tracked,
    Outside,
    Archived,
    /// Its state is not an available one.
    State,
    Assigned,
    Cycle,
    Blockers,
    SubIssues,
    /// The review of this earlier milestone has not passed.
    Milestone(usize),
}

impl<'a> Graph<'a> {
    pub fn new(portfolio: &'a Portfolio, load: &'a Load, policy: &'a Policy) -> Self {
        let mut nodes = nodes(portfolio, load, policy);
        let groups = groups(portfolio, &mut nodes);
        let at: HashMap<_, _> = nodes.iter().map(|node| &node.ticket.id).zip(0..).collect();

        let (first_group, mut order, mut subs) = (nodes.len(), Vec::new(), Vec::new());
        let open = |it: &TicketRef| at.get(&it.id).copied().filter(|&at| !nodes[at].released);
        for (to, node) in nodes.iter().enumerate().filter(|(_, it)| it.driven && !it.released) {
            order.extend(node.ticket.blockers.iter().filter_map(open).map(|from| (from, to)));
            subs.extend(node.ticket.children.iter().filter_map(open).map(|from| (from, to)));
            if let Some(group) = node.group {
                order.extend(groups[group].behind.map(|earlier| (first_group + earlier, to)));
                order.extend((!groups[group].gate.is_clear()).then_some((to, first_group + group)));
            }
        }
        for (to, group) in groups.iter().enumerate().filter(|(_, it)| !it.gate.is_clear()) {
            order.extend(group.behind.map(|earlier| (first_group + earlier, first_group + to)));
        }
        let waits = Dag::new(first_group + groups.len(), &[&order[..], &subs].concat());
        Self { portfolio, policy, nodes, groups, order, waits, at }
    }

    pub fn find(&self, ticket: &TicketId) -> Option<usize> {
        self.at.get(ticket).copied()
    }

    /// Those of these that are not released. One that is not known counts among them.
    pub fn unreleased<'r>(
        &self,
        tickets: &'r [TicketRef],
    ) -> impl Iterator<Item = &'r TicketRef> + use<'r, '_, 'a> {
        tickets.iter().filter(|it| self.find(&it.id).is_none_or(|at| !self.nodes[at].released))
    }

    pub fn why_not_ready(&self, at: usize) -> Option<NotReady> {
        let TicketNode { ticket, role, driven, project, group, work, .. } = &self.nodes[at];
        Some(match () {
            () if work.is_some() => NotReady::Tracked,
            () if !driven || project.is_some_and(|it| it.missing) => NotReady::Outside,
            () if ticket.archived => NotReady::Archived,
            () if *role != Some(Role::Available) => NotReady::State,
            () if ticket.someone_elses => NotReady::Assigned,
            () if self.waits.is_in_cycle(at) => NotReady::Cycle,
            () if self.unreleased(&ticket.blockers).next().is_some() => NotReady::Blockers,
            () if self.unreleased(&ticket.children).next().is_some() => NotReady::SubIssues,
            () => NotReady::Milestone(self.groups[(*group)?].behind?),
        })
    }

    pub fn is_ready(&self, at: usize) -> bool {
        !self.nodes[at].released && self.why_not_ready(at).is_none()
    }

    /// The ready tickets in rank order, each with the number of its transitive dependents.
    pub fn ready(&self) -> Vec<(usize, usize)> {
        let ready: Vec<_> = (0..self.nodes.len()).filter(|&at| self.is_ready(at)).collect();
        let order = Dag::new(self.nodes.len() + self.groups.len(), &self.order);
        let dependents = order.reach(&ready, |at| at < self.nodes.len());
        let mut ready: Vec<_> = std::iter::zip(ready, dependents).collect();
        ready.sort_by_cached_key(|&(at, dependents)| {
            let ticket = self.nodes[at].ticket;
            let place = self.portfolio.index.place_of(&ticket.id).unwrap_or(usize::MAX);
            // No priority, which is 0, goes last.
            (place, ticket.priority.wrapping_sub(1), !dependents, by_number(&ticket.key))
        });
        ready
    }

    /// By team, or as for a named ticket where the config routes no team at all.
    pub fn route(&self, at: usize) -> Routing {
        let (ProjectTicket { key, labels, .. }, policy) = (self.nodes[at].ticket, self.policy);
        match policy.repos.iter().all(|repo| repo.teams.is_empty()) {
            true => routing::for_named(key, labels, policy),
            false => routing::by_team(key, labels, policy),
        }
    }

    /// The tickets of a project.
    pub fn members(&self, project: &'a Tracked) -> impl Iterator<Item = usize> + use<'_, 'a> {
        (0..self.nodes.len()).filter(move |&at| self.nodes[at].is_in(project))
    }

    pub fn groups_of(&self, project: &'a Tracked) -> impl Iterator<Item = &MilestoneGroup<'a>> {
        self.groups.iter().filter(move |group| std::ptr::eq(group.project, project))
    }

    /// What names the project's completion, if it is complete. New tickets make it another.
    pub fn completion(&self, project: &'a Tracked) -> Option<Digest> {
        let members: Vec<_> = self.members(project).map(|at| &self.nodes[at]).collect();
        let done = members.iter().all(|node| node.released)
            && self.groups_of(project).all(|group| group.gate.is_clear());
        (done && !members.is_empty() && !project.missing)
            .then(|| Digest::of(members.iter().map(|node| node.ticket.id.as_str())))
    }
}

impl TicketNode<'_> {
    pub fn is_in(&self, project: &Tracked) -> bool {
        self.project.is_some_and(|it| std::ptr::eq(it, project))
    }
}

/// Sorts ENG-9 before ENG-10.
pub(super) fn by_number(key: &TicketKey) -> (&str, usize, &str) {
    (key.team(), key.as_str().len(), key.as_str())
}

fn nodes<'a>(portfolio: &'a Portfolio, load: &'a Load, policy: &Policy) -> Vec<TicketNode<'a>> {
    let items = || load.items.values();
    let by_id: HashMap<_, _> = items().filter_map(|it| Some((it.ticket.as_ref()?, it))).collect();
    let by_key: HashMap<_, _> = items().filter_map(|it| Some((it.key()?, it))).collect();
    let shipped: HashSet<_> =
        by_id.iter().filter(|(_, it)| it.demand == Demand::Shipped).map(|it| *it.0).collect();
    let (index, mut roles) = (&portfolio.index, HashMap::new());
    let node = |ticket: &'a ProjectTicket| {
        let state = &ticket.state;
        let role =
            *roles.entry((&state.id, &state.name)).or_insert_with(|| policy.roles.of_state(state));
        let project = ticket.project.as_ref().filter(|_| !ticket.deleted);
        TicketNode {
            ticket,
            role,
            released: ticket.deleted
                || is_released(role, shipped.contains(&ticket.id), policy.release),
            driven: index.drives(ticket),
            project: project.and_then(|id| index.projects.get(id)),
            group: None,
            work: by_id.get(&ticket.id).or_else(|| by_key.get(&ticket.key)).copied(),
        }
    };
    portfolio.tickets.values().map(|ticket| &**ticket).map(node).collect()
}

fn groups<'a>(portfolio: &'a Portfolio, nodes: &mut [TicketNode<'a>]) -> Vec<MilestoneGroup<'a>> {
    let mut members = HashMap::<_, Vec<_>>::new();
    for (at, node) in nodes.iter().enumerate().filter(|(_, node)| node.project.is_some()) {
        let ticket = node.ticket;
        ticket.milestone.iter().for_each(|id| members.entry(id).or_default().push(at));
    }
    let mut groups = Vec::new();
    for project in portfolio.index.projects.values() {
        let mut behind = None;
        for milestone in &project.project.milestones {
            let members = members.remove(&milestone.id).unwrap_or_default();
            members.iter().for_each(|&at| nodes[at].group = Some(groups.len()));
            let membership = Digest::of(members.iter().map(|&at| nodes[at].ticket.id.as_str()));
            let all_released = members.iter().all(|&at| nodes[at].released);
            let gate = match members.is_empty() {
                true => MilestoneGate::Empty,
                false => {
                    MilestoneGate::of(project.reviews.get(&milestone.id), &membership, all_released)
                }
            };
            groups.push(MilestoneGroup { project, milestone, members, membership, gate, behind });
            behind = if gate.is_clear() { behind } else { Some(groups.len() - 1) };
        }
    }
    groups
}
