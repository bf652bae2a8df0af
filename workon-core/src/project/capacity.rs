//! Whether a repository has room for one more ticket. Intake and projects both ask here.

use std::collections::HashMap;

use crate::rules::routing::Routing;
use crate::{
    id::{RepoSlug, TicketKey},
    policy::{Policy, RepoPolicy},
    text::{self, count},
};

/// How much of each repository's caps is in use.
#[derive(Debug, Default)]
pub(crate) struct Room(HashMap<RepoSlug, Used>);

#[derive(Clone, Copy, Debug, Default)]
struct Used {
    prs: usize,
    builds: usize,
    paused: bool,
}

impl Room {
    pub fn count(&mut self, repo: &RepoSlug, pr: bool, build: bool) {
        let used = self.0.entry(repo.clone()).or_default();
        used.prs += usize::from(pr);
        used.builds += usize::from(build);
    }

    /// Lets no ticket into a repository.
    pub fn pause(&mut self, repo: &RepoSlug) {
        self.0.entry(repo.clone()).or_default().paused = true;
    }

    /// Makes room for a ticket and says where, or why it waits.
    ///
    /// A tie goes nowhere yet: its setup asks a person.
    pub fn route(
        &mut self,
        route: Routing,
        ticket: &TicketKey,
        policy: &Policy,
    ) -> Result<Option<RepoSlug>, String> {
        let repo = match route {
            Routing::To(slug) => policy.repo(&slug),
            Routing::Tie(_) => return Ok(None),
            Routing::Nowhere => None,
        };
        let repo = repo.ok_or_else(|| text::project::no_repo(ticket.team()))?;
        self.admit(&repo).map(|()| Some(repo.slug))
    }

    /// A new ticket will be both a pull request and a build.
    fn admit(&mut self, repo: &RepoPolicy) -> Result<(), String> {
        let (slug, Used { prs, builds, paused }) =
            (&repo.slug, self.0.get(&repo.slug).copied().unwrap_or_default());
        if paused {
            Err(text::ticket::intake_paused(slug))
        } else if prs >= repo.max_open_prs {
            Err(format!("{slug} has {} open or under way (max_open_prs)", count(prs, "PR")))
        } else if builds >= repo.max_builds {
            Err(format!("{slug} has {} running or to come (max_builds)", count(builds, "build")))
        } else {
            self.count(slug, true, true);
            Ok(())
        }
    }
}
