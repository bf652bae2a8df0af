//! How the pages put things.

use std::fmt::Display;

use url::Url;
use workon_core::{
    event::EventType,
    item::{Cause, Party, Status},
    log::PrStatus,
};

/// An item's condition at a glance, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mood {
    Blocked,
    Orphan,
    Asking,
    Stopped,
    Working,
    Building,
    Queued,
    Resting,
    Theirs,
    Over,
}

impl Mood {
    pub fn of(status: &Status, party: Party) -> Self {
        match party {
            Party::Nobody => Self::Over,
            _ if status.stopped => Self::Stopped,
            _ if status.orphan => Self::Orphan,
            Party::Person if status.blocked.is_some() => Self::Blocked,
            Party::Person => Self::Asking,
            Party::Agent | Party::Workon => Self::Working,
            Party::Ci => Self::Building,
            Party::Queue => Self::Queued,
            Party::Author => Self::Theirs,
            _ => Self::Resting,
        }
    }

    /// The filter that finds it.
    pub fn filter(self) -> &'static str {
        match self {
            Self::Blocked | Self::Orphan | Self::Asking | Self::Stopped => "person",
            Self::Working => "working",
            Self::Building => "ci",
            Self::Queued | Self::Resting | Self::Theirs => "waiting",
            Self::Over => "done",
        }
    }

    /// Its colour, as a class.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Blocked | Self::Orphan => "alarm",
            Self::Stopped => "stopped",
            _ => self.filter(),
        }
    }

    pub fn label(self, status: &Status) -> &'static str {
        match self {
            Self::Blocked => status.blocked.map_or("Blocked", cause),
            Self::Orphan => "No driver",
            Self::Asking => "Your move",
            Self::Stopped => "Stopped",
            Self::Working => "Working",
            Self::Building => "On CI",
            Self::Queued => "Queued",
            Self::Resting => "Waiting",
            Self::Theirs => "Watching",
            Self::Over if status.pr_state == Some(PrStatus::Shipped) => "Shipped",
            Self::Over => "Closed",
        }
    }
}

pub(super) fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Setup => "Question",
        Cause::Scope => "Too large",
        Cause::Reviews => "Feedback",
        Cause::Conflict => "Conflict",
        Cause::Ci => "CI is red",
        Cause::Merge => "Cannot merge",
        Cause::Spending => "Budget",
        _ => "Failing",
    }
}

/// What it waits for, less what its label says already.
pub(super) fn waiting(status: &Status, party: Party, work: Option<EventType>) -> &str {
    match work.filter(|_| party == Party::Agent) {
        Some(EventType::TicketReady) => "the agent is implementing the ticket",
        Some(EventType::PrComment) => "the agent is addressing feedback",
        Some(EventType::PrCiFailure) => "the agent is fixing CI",
        Some(EventType::PrBaseAdvanced) => "the base is being merged in",
        _ => &status.reason,
    }
}

/// `acme/shop#7`, or as much of that as there is.
pub(super) fn pr(status: &Status) -> String {
    let repo = status.repo_slug.iter().map(ToString::to_string);
    repo.chain(status.pr_number.map(|number| format!("#{number}"))).collect()
}

/// A name such as `ready_for_merge` or `fix-ci`, as a heading.
pub(super) fn spaced(name: &dyn Display) -> String {
    let name = name.to_string().to_ascii_lowercase();
    let words = name.split(['_', '-']).map(|word| if word == "ci" { "CI" } else { word });
    let mut text = words.collect::<Vec<_>>().join(" ");
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

/// The address, if it is one that is safe to link to.
pub(super) fn link(url: &Option<String>) -> Option<Url> {
    Url::parse(url.as_ref()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub(super) fn dollars(usd: &f64, is_estimated: &bool) -> String {
    workon_core::report::dollars(*usd, *is_estimated)
}

/// A count in a few characters.
pub(super) fn short(count: &u64) -> String {
    match *count as f64 {
        count if count >= 1e6 => format!("{:.1}M", count / 1e6),
        count if count >= 1e4 => format!("{:.0}k", count / 1e3),
        count => count.to_string(),
    }
}
