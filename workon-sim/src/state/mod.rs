//! The model: plain data, and the services' rules for changing it. Every face goes through here.

mod checks;
mod commits;
mod conversation;
mod disk;
mod job;
mod landing;
mod pr;
mod projects;
mod repo;
mod tickets;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

pub use checks::RerunRecord;
pub(crate) use checks::*;
use chrono::SubsecRound;
pub(crate) use commits::*;
pub(crate) use conversation::*;
pub(crate) use disk::*;
pub use job::{Build, Job};
pub(crate) use job::{CiScript, Reporter};
pub(crate) use pr::*;
pub(crate) use projects::*;
pub use repo::PushRecord;
pub(crate) use repo::*;
pub(crate) use tickets::*;
pub(crate) use tree::*;
use workon_core::{
    Timestamp,
    facts::{Author, Signal},
};

use crate::{GHOST, ROBOT};

pub(crate) struct State {
    pub now: Timestamp,
    pub commits: Commits,
    pub repos: Vec<RepoState>,
    pub teams: BTreeMap<String, Team>,
    pub tickets: Vec<TicketState>,
    pub projects: Vec<ProjectState>,
    pub members: BTreeSet<String>,
    pub disk: Disk,
    pub signals: Vec<Signal>,
    /// How many of those the story has taken.
    pub signals_taken: usize,
    /// Jobs that will end by themselves, by when.
    endings: BTreeMap<(Timestamp, u64), Ending>,
    last_ids: BTreeMap<Series, u64>,
}

/// Each kind of id counts by itself from the same start, so ids of different kinds collide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    Comment,
    ThreadComment,
    Review,
    Check,
    Run,
    Tracker,
}

const STAFF: [&str; 3] = ["ana", "bo", ROBOT];

impl State {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            commits: Commits::default(),
            repos: Vec::new(),
            teams: BTreeMap::new(),
            tickets: Vec::new(),
            projects: Vec::new(),
            members: STAFF.map(String::from).into(),
            disk: Disk::default(),
            signals: Vec::new(),
            signals_taken: 0,
            endings: BTreeMap::new(),
            last_ids: BTreeMap::new(),
        }
    }

    /// Moves to `now`, ending on the way each job whose time has come.
    pub fn catch_up(&mut self, now: Timestamp) {
        while let Some(entry) = self.endings.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((at, _), ending) = entry.remove_entry();
            self.now = at;
            self.end_job(ending);
        }
        self.now = now;
    }

    /// The time as the tracker records it.
    pub fn millisecond(&self) -> Timestamp {
        self.now.trunc_subsecs(3)
    }

    /// The time as the forge records it.
    pub fn second(&self) -> Timestamp {
        self.now.trunc_subsecs(0)
    }

    /// Real ids no longer fit in 32 bits.
    fn next_id(&mut self, series: Series) -> u64 {
        let last = self.last_ids.entry(series).or_insert(5_000_000_000);
        *last += 1;
        *last
    }
}

/// The account that a story means by this login.
pub(crate) fn account(login: &str) -> Option<Author> {
    match login.strip_suffix("[bot]") {
        Some(bot) => Some(Author::bot(bot)),
        None => (login != GHOST).then(|| Author::person(login)),
    }
}
