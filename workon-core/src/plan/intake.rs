//! Which labelled or delegated tickets to start, and why the others wait.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Order, Plan};
use crate::{
    Notice, Timestamp,
    facts::{Candidate, Delegate, Identity, Role, TicketOutline},
    id::{RepoSlug, TicketId, TicketKey},
    item::WaitsFor,
    project::capacity::Room,
    rules::{
        roles::is_released,
        routing::{Routing, by_team},
    },
    text,
};

const RETRY: Duration = Duration::from_secs(55);

/// A ticket that is up for intake and has not been started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// The ticket.
    pub ticket: TicketKey,
    /// What it waits for.
    pub reason: String,
}

/// Why a ticket does not start.
#[derive(Clone, Debug)]
pub(super) enum Obstacle {
    /// By these tickets.
    Blocked(String),
    /// For this team.
    NoRepo(String),
    NoRoom(String),
    Delegated,
    Other(String),
}

impl Obstacle {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Blocked(_) => "blocked",
            Self::NoRepo(_) => "no repository",
            Self::NoRoom(_) => "no room",
            Self::Delegated | Self::Other(_) => "other",
        }
    }

    /// For someone who reads it on the ticket, and cannot change workon's config.
    pub fn explain(&self) -> String {
        let (because, then) = match self {
            Self::Blocked(_) => (self.to_string(), "It starts by itself once nothing blocks it."),
            Self::NoRepo(team) => (
                format!("it does not know which repository the tickets of the team {team} are for"),
                "Ask whoever runs workon to add the team to its configuration.",
            ),
            Self::NoRoom(_) => (
                "it is busy with as many tickets as it may have at once".into(),
                "This one waits in the queue, and starts by itself.",
            ),
            Self::Delegated => (self.to_string(), "Delegate it to workon instead, and it starts."),
            Self::Other(why) => (why.clone(), ""),
        };
        text::session::not_started(&because, then)
    }
}

/// For the operator.
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked(by) => write!(f, "it is blocked by {by}"),
            Self::NoRepo(team) => f.write_str(&text::project::no_repo(team)),
            Self::Delegated => f.write_str("it is delegated to another agent"),
            Self::NoRoom(why) | Self::Other(why) => f.write_str(why),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct IntakeWatch {
    failed: HashMap<TicketId, (Timestamp, String)>,
    skipped: Vec<Skipped>,
    /// The repositories whose pause has been reported.
    paused: HashSet<RepoSlug>,
    /// The delegated tickets that the last poll listed and that were not under way.
    delegated: Vec<TicketId>,
    /// The tickets that the poll under way was asked to list again.
    asked_about: HashSet<TicketId>,
}

impl Plan {
    /// The tickets that the last poll did not start.
    pub fn skipped(&self) -> &[Skipped] {
        &self.intake.skipped
    }

    /// The delegated tickets that the next poll must list, even if they have not changed.
    pub(super) fn ask_about(&mut self) -> Vec<TicketId> {
        let all =
            self.intake.delegated.iter().chain(self.calls.open.keys()).chain(&self.left_available);
        let is_app = self.calls.identity != Identity::Person;
        self.intake.asked_about = all.filter(|_| is_app).cloned().collect();
        let mut tickets = Vec::from_iter(self.intake.asked_about.iter().cloned());
        tickets.sort();
        tickets
    }

    pub(super) fn consider(&mut self, mut candidates: Vec<Candidate>, now: Timestamp) {
        self.intake.skipped.clear();
        self.intake.delegated.clear();
        self.intake.failed.retain(|_, (until, _)| *until > now);
        self.report_pauses();
        let listed: HashSet<_> = candidates.iter().map(|it| &it.ticket.id).collect();
        let (asked_about, is_app) =
            (&self.intake.asked_about, self.calls.identity != Identity::Person);
        self.left_available.retain(|it| listed.contains(it) || is_app && !asked_about.contains(it));
        for Candidate { ticket, .. } in &candidates {
            if self.policy.roles.of_state(&ticket.state) != Some(Role::Available) {
                self.left_available.remove(&ticket.id);
            }
            // The read with which its item began may have lagged behind the delegation.
            if ticket.delegate == Delegate::Us {
                self.ticket_changed(&ticket.id, Some(ticket.updated_at), now);
            }
        }
        let mut waiting = self.waiting_for_agents(&candidates);
        if candidates.is_empty() {
            return self.explain(&waiting, now);
        }
        let under_way = self.entries.values().filter(|entry| !entry.torn_down);
        let under_way: HashSet<_> =
            under_way.filter_map(|entry| Some(&entry.ticket.as_ref()?.id)).collect();
        candidates.retain(|it| !under_way.contains(&it.ticket.id) && self.is_wanted(it));
        let delegated = candidates.iter().filter(|it| it.ticket.delegate == Delegate::Us);
        self.intake.delegated = delegated.map(|it| it.ticket.id.clone()).collect();
        candidates.retain(|it| !self.projects.load.starting.contains_key(&it.ticket.id));
        // Urgent first and no priority last, then ENG-9 before ENG-10.
        candidates.sort_by_cached_key(|it| {
            (it.priority.wrapping_sub(1), it.ticket.key.as_str().len(), it.ticket.key.clone())
        });

        let (mut room, shipped) = (self.projects.load.room(now), self.projects.load.shipped());
        for candidate in candidates {
            // Nobody has moved it back, so starting again would override whoever ended the pull request.
            let admitted = match &candidate.ticket {
                ticket if self.left_available.contains(&ticket.id) => Err(Obstacle::Other(
                    format!("its PR has ended; `workon watch {}` starts a new one", ticket.key),
                )),
                _ => self.admit(&candidate, &shipped, &mut room),
            };
            let (id, key) = (candidate.ticket.id.clone(), candidate.ticket.key.clone());
            match admitted {
                Err(obstacle) => {
                    let reason = text::line(&obstacle.to_string());
                    self.intake.skipped.push(Skipped { ticket: key, reason });
                    waiting.push((candidate.ticket, obstacle));
                }
                Ok(repo) => {
                    self.projects.load.starting.insert(id.clone(), repo);
                    self.ready.push(Order::Take { ticket: id, key });
                }
            }
        }
        self.explain(&waiting, now);
    }

    /// A label counts outside projects. A delegation counts anywhere, but outlasts its pull request.
    fn is_wanted(&self, Candidate { ticket, .. }: &Candidate) -> bool {
        match self.policy.roles.of_state(&ticket.state) {
            _ if self.forgotten.contains(&ticket.id) => false,
            _ if ticket.delegate != Delegate::Us => !self.projects.claims(&ticket.id),
            Some(Role::Available) => true,
            Some(role) if role.is_closed() => false,
            _ => !self.ended.contains_key(&ticket.id) || self.calls.open.contains_key(&ticket.id),
        }
    }

    /// The candidates that are tracked, and only lack an agent. In a session, their looks say that.
    fn waiting_for_agents(&self, candidates: &[Candidate]) -> Vec<(TicketOutline, Obstacle)> {
        let waits = |Candidate { ticket, .. }: &&Candidate| {
            let entry = self.tickets.items.get(&ticket.id).and_then(|id| self.entries.get(id));
            self.calls.identity != Identity::AppWithSessions
                && entry.is_some_and(|it| it.wait == WaitsFor::AgentSlot && it.pr.is_none())
        };
        let no_room = || Obstacle::NoRoom("every agent is busy".into());
        candidates.iter().filter(waits).map(|it| (it.ticket.clone(), no_room())).collect()
    }

    fn report_pauses(&mut self) {
        let paused = self.projects.load.streaks.paused();
        let paused: HashMap<_, _> = paused.map(|(repo, since)| (repo.clone(), since)).collect();
        for (repo, since) in paused.iter().filter(|(repo, _)| !self.intake.paused.contains(*repo)) {
            let (key, message) = (format!("{repo} {since}"), text::ticket::intake_paused(repo));
            let notice = Notice::new("intake-paused", &key, repo.as_str(), &message);
            self.ready.push(Order::Notify(Box::new(notice)));
        }
        self.intake.paused = paused.into_keys().collect();
    }

    /// Where a ticket goes, or why it waits.
    fn admit(
        &self,
        candidate: &Candidate,
        shipped: &HashSet<TicketId>,
        room: &mut Room,
    ) -> Result<Option<RepoSlug>, Obstacle> {
        let (policy, ticket) = (&self.policy, &candidate.ticket);
        if let Some((_, why)) = self.intake.failed.get(&ticket.id) {
            return Err(Obstacle::Other(why.clone()));
        }
        if candidate.has_open_children {
            return Err(Obstacle::Other("it has open sub-issues".into()));
        }
        if ticket.delegate == Delegate::Another {
            return Err(Obstacle::Delegated);
        }
        let blockers = candidate.blockers.iter().filter(|blocker| {
            !is_released(
                policy.roles.of_state(&blocker.state),
                shipped.contains(&blocker.id),
                policy.release,
            )
        });
        let blockers: Vec<_> = blockers.map(|blocker| blocker.key.as_str()).collect();
        if !blockers.is_empty() {
            return Err(Obstacle::Blocked(text::names(&blockers)));
        }
        let route = by_team(&ticket.key, &candidate.labels, policy);
        let obstacle = match &route {
            Routing::Nowhere => return Err(Obstacle::NoRepo(ticket.key.team().into())),
            Routing::To(repo) if self.intake.paused.contains(repo) => Obstacle::Other,
            Routing::To(_) | Routing::Tie(_) => Obstacle::NoRoom,
        };
        room.route(route, &ticket.key, policy).map_err(obstacle)
    }

    pub(super) fn taken(&mut self, ticket: &TicketId, result: Result<(), String>, now: Timestamp) {
        self.projects.load.starting.remove(ticket);
        match result {
            Ok(()) => _ = self.calls.open.remove(ticket),
            Err(why) => _ = self.intake.failed.insert(ticket.clone(), (now + RETRY, why)),
        }
    }
}
