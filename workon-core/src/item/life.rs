//! An item's life: before its pull request, while that is open, and after it has ended.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Pr;
use crate::{
    Timestamp,
    facts::{Author, PrState, Repo, Role},
    id::{Branch, Digest, FeedbackKey, PrNumber, PrRef},
    rules::{review_record::HoldRequest, watermark::Watermark},
};

/// Where an item is in its life. `ARCHITECTURE.md` has the diagram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Life {
    /// It has no pull request yet.
    Starting(Box<Start>),
    /// Another tool handed it over with a pull request, which workon has not read yet.
    Imported(Box<ImportedPr>),
    Open(Box<Pr>),
    Ended(Box<Pr>, Teardown),
}

/// The way from a ticket to its pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Start {
    pub repo: Option<Repo>,
    /// The account that workon acts as there.
    pub account: Option<Author>,
    pub branch: Option<Branch>,
    pub base: Option<Branch>,
    /// What the pull request will say, once its branch is pushed.
    pub proposal: Option<Proposal>,
    /// What was asked on the ticket about the merge of a pull request that this one replaces.
    pub hold_requests: BTreeMap<FeedbackKey, HoldRequest>,
    /// When it was last blocked. Several blocked tickets in a row pause intake.
    pub blocked_at: Option<Timestamp>,
    /// The pull request that this one follows.
    pub earlier: Option<Earlier>,
    /// What the agent's run is for, and the state of the conversation when it began.
    pub asked: Option<(Prose, Digest)>,
    pub posted: Option<Posted>,
}

/// A pull request that has ended without finishing its ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Earlier {
    pub number: PrNumber,
    pub title: String,
    pub branch: Branch,
    pub merged: bool,
    pub remaining: Option<String>,
    /// The last things that trusted people said on it, as (author, text).
    pub said: Vec<(String, String)>,
}

/// What the agent can give a ticket in place of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Prose {
    Plan,
    Answer,
}

/// The last plan or answer on the ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Posted {
    pub words: Prose,
    /// The state of the conversation that it replies to.
    pub about: Digest,
    pub text: String,
    /// By the tracker's clock.
    pub at: Timestamp,
    /// Whether a person has given the plan a go-ahead.
    pub agreed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub title: String,
    pub body: String,
    /// What of the ticket the agent left undone.
    pub remaining: Option<String>,
}

/// What an import says of a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ImportedPr {
    pub at: PrRef,
    pub branch: Option<Branch>,
    pub base: Option<Branch>,
    pub setup: BTreeSet<SetupStep>,
    pub converged: bool,
    pub watermark: Watermark,
    pub teardown: Option<Teardown>,
}

/// One of the things that follow the opening of a ticket's pull request, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupStep {
    /// Attaching it to the ticket.
    Attach,
    /// Giving it its label and its assignee.
    Label,
    /// Inviting the review bots.
    Invite,
    /// Moving the ticket to in-review.
    InReview,
}

impl SetupStep {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Attach, Self::Label, Self::Invite, Self::InReview];
}

/// How far the clearing up after a pull request has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Teardown {
    /// The ending that it is for. An import does not say.
    pub ending: Option<PrState>,
    /// The ticket's role while the pull request was last known to be open.
    pub role_before: Option<Role>,
    /// Whether a person had already moved the ticket back, which asks for a new pull request.
    pub asked_again: bool,
    /// Whether it was closed with all of its changes in the base.
    pub absorbed: bool,
    pub announced: bool,
    pub finished: bool,
}

/// Where an item is in its life, as `status` and `state show` give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PhaseName {
    /// Its pull request is being made.
    Setup,
    /// Its pull request is open.
    Watch,
    /// Its pull request has ended.
    Teardown,
}

display_as_serialized!(PhaseName);

impl Default for Life {
    fn default() -> Self {
        Self::Starting(Box::default())
    }
}

impl Life {
    pub fn phase(&self) -> PhaseName {
        match self {
            _ if self.teardown().is_some() => PhaseName::Teardown,
            Self::Imported(pr) if pr.setup.is_empty() => PhaseName::Watch,
            Self::Open(pr) if pr.setup.is_empty() => PhaseName::Watch,
            _ => PhaseName::Setup,
        }
    }

    pub fn start(&self) -> Option<&Start> {
        if let Self::Starting(start) = self { Some(start) } else { None }
    }

    pub fn start_mut(&mut self) -> Option<&mut Start> {
        if let Self::Starting(start) = self { Some(start) } else { None }
    }

    pub fn pr(&self) -> Option<&Pr> {
        if let Self::Open(pr) | Self::Ended(pr, _) = self { Some(pr) } else { None }
    }

    pub fn pr_mut(&mut self) -> Option<&mut Pr> {
        if let Self::Open(pr) | Self::Ended(pr, _) = self { Some(pr) } else { None }
    }

    /// Its pull request's name, which is known even before that is read.
    pub fn pr_ref(&self) -> Option<&PrRef> {
        if let Self::Imported(pr) = self { Some(&pr.at) } else { self.pr().map(|pr| &pr.at) }
    }

    pub fn repo(&self) -> Option<&Repo> {
        self.pr().map(|pr| &pr.repo).or_else(|| self.start()?.repo.as_ref())
    }

    /// Its branch, and the branch that this merges into.
    pub fn branches(&self) -> (Option<&Branch>, Option<&Branch>) {
        match self {
            Self::Starting(start) => (start.branch.as_ref(), start.base.as_ref()),
            Self::Imported(pr) => (pr.branch.as_ref(), pr.base.as_ref()),
            Self::Open(pr) | Self::Ended(pr, _) => (Some(&pr.branch), Some(&pr.base)),
        }
    }

    pub fn teardown(&self) -> Option<&Teardown> {
        match self {
            Self::Ended(_, teardown) => Some(teardown),
            Self::Imported(pr) => pr.teardown.as_ref(),
            Self::Starting(_) | Self::Open(_) => None,
        }
    }

    pub fn teardown_mut(&mut self) -> Option<&mut Teardown> {
        if let Self::Ended(_, teardown) = self { Some(teardown) } else { None }
    }
}
