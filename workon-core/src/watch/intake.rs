//! Which labelled tickets to start, and why the others wait.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Order, Plan};
use crate::{
    Refusal, Timestamp,
    facts::{Candidate, TicketPulse},
    id::{RepoSlug, TicketId, TicketKey},
    rules::{
        roles::is_released,
        routing::{Route, by_team},
    },
    text::{self, count},
};

const RETRY: Duration = Duration::from_secs(55);

/// A ticket that carries the intake label and has not been started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    /// The ticket.
    pub ticket: TicketKey,
    /// What it waits for.
    pub reason: String,
}

#[derive(Debug, Default)]
pub(super) struct IntakeDesk {
    chosen: Vec<Order>,
    /// Tickets that are being taken in, with where they go.
    under_way: HashMap<TicketId, Option<RepoSlug>>,
    failed: HashMap<TicketId, (Timestamp, String)>,
    skipped: Vec<Skipped>,
}

impl IntakeDesk {
    pub fn orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.chosen)
    }
}

impl Plan {
    /// The tickets that the last poll did not start.
    pub fn skipped(&self) -> &[Skipped] {
        &self.intake.skipped
    }

    pub(super) fn consider(&mut self, mut candidates: Vec<Candidate>, now: Timestamp) {
        self.intake.skipped.clear();
        self.intake.failed.retain(|_, (until, _)| *until > now);
        if candidates.is_empty() {
            return;
        }
        let tickets = self.entries.values().filter_map(|entry| Some(&entry.ticket.as_ref()?.0));
        let known: HashSet<_> =
            tickets.chain(&self.shipped).chain(self.intake.under_way.keys()).collect();
        candidates.retain(|candidate| !known.contains(&candidate.ticket.id));
        // Urgent first and no priority last, then ENG-9 before ENG-10.
        candidates.sort_by_cached_key(|it| {
            (it.priority.wrapping_sub(1), it.ticket.key.as_str().len(), it.ticket.key.clone())
        });

        let mut open = HashMap::<RepoSlug, usize>::new();
        let places = self.entries.values().filter_map(|entry| entry.takes_room_in.as_ref());
        places
            .chain(self.intake.under_way.values().flatten())
            .for_each(|it| *open.entry(it.clone()).or_default() += 1);
        for candidate in candidates {
            let admitted = self.admit(&candidate, &open, now);
            let TicketPulse { id, key, .. } = candidate.ticket;
            match admitted {
                Err(reason) => {
                    self.intake.skipped.push(Skipped { ticket: key, reason: text::line(&reason) })
                }
                Ok(repo) => {
                    repo.iter().for_each(|repo| *open.entry(repo.clone()).or_default() += 1);
                    self.intake.under_way.insert(id.clone(), repo);
                    self.intake.chosen.push(Order::Take { ticket: id, key });
                }
            }
        }
    }

    /// Where a ticket goes, or why it waits. A tie goes nowhere yet: its setup asks a person.
    fn admit(
        &self,
        candidate: &Candidate,
        open: &HashMap<RepoSlug, usize>,
        now: Timestamp,
    ) -> Result<Option<RepoSlug>, String> {
        let (policy, ticket) = (&self.policy, &candidate.ticket);
        if let Some((_, why)) = self.intake.failed.get(&ticket.id) {
            return Err(why.clone());
        }
        let blockers = candidate.blockers.iter().filter(|blocker| {
            !is_released(
                policy.roles.of_state(&blocker.state),
                self.shipped.contains(&blocker.id),
                policy.release,
            )
        });
        let blockers: Vec<_> = blockers.map(|blocker| blocker.key.as_str()).collect();
        if !blockers.is_empty() {
            return Err(format!("it is blocked by {}", text::names(&blockers)));
        }
        let repo = match by_team(&ticket.key, &candidate.labels, policy) {
            Route::To(slug) => policy.repo(&slug),
            Route::Tie(_) => return Ok(None),
            Route::Nowhere => None,
        };
        let repo = repo.ok_or_else(|| {
            format!("no [[repo]] in the config has {:?} in its teams", ticket.key.team())
        })?;
        let builds = self
            .repos
            .values()
            .filter(|it| it.is(&repo.slug))
            .map(|it| it.builds(&self.entries, now));
        let (open, builds) = (open.get(&repo.slug).copied().unwrap_or(0), builds.sum::<usize>());
        if open >= repo.max_open_prs {
            Err(format!("{} has {} open or under way (max_open_prs)", repo.slug, count(open, "PR")))
        } else if builds >= repo.max_builds {
            Err(format!("{} has {} running (max_builds)", repo.slug, count(builds, "build")))
        } else {
            Ok(Some(repo.slug))
        }
    }

    pub(super) fn taken(&mut self, ticket: &TicketId, result: Result<(), Refusal>, now: Timestamp) {
        self.intake.under_way.remove(ticket);
        if let Err(refusal) = result {
            self.intake.failed.insert(ticket.clone(), (now + RETRY, refusal.to_string()));
        }
    }
}
