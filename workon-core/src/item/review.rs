//! What is remembered about a pull request's review.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Item, Phase};
use crate::{
    Timestamp,
    facts::PullRequest,
    id::{CommentId, Digest, FeedbackKey, Sha},
    log::PrStatus,
    policy::{Mode, ReviewPolicy},
    rules::{
        gates::{Gate, GateStatus},
        stage::{Stage, When},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReviewRecord {
    pub mode: Mode,
    /// As of the last look while it was open.
    pub stage: Stage,
    pub gates: Vec<GateStatus>,
    pub awaiting: Vec<String>,
    /// Whether the operator has been engaged, and has not approved.
    pub wants_go_ahead: bool,
    pub subject: Option<Subject>,
    /// Commits that claim to merge the base cleanly, each with its earlier head if that is true.
    pub merges: BTreeMap<Sha, Option<Sha>>,
    /// Approvals that have lapsed, and the objections and removals that have been taken in.
    pub spent: BTreeSet<String>,
    /// The engagement comment whose round is over.
    pub closed_round: Option<CommentId>,
    pub team_asked: bool,
    /// Whether someone has asked for changes in this round.
    pub objected: bool,
    pub ticket_go_ahead: Option<Timestamp>,
    pub copilot: Option<CopilotRound>,
    pub copilot_refused: bool,
    /// Whether the ticket has been moved for the first review request.
    pub in_review: bool,
    /// The annotations on changed lines, and the checks that they were read for.
    pub notes: Option<(Digest, Vec<Note>)>,
    /// Whether it was closed with all of its changes in the base.
    pub absorbed: bool,
}

/// What an approval is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub head: Sha,
    pub base: Digest,
    pub retarget: Option<String>,
    /// Since when it is known to have been so, clean base merges aside.
    pub since: Timestamp,
}

/// One request for Copilot's review. It is stored before it is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CopilotRound {
    pub at: Timestamp,
    /// How many reviews Copilot had given before.
    pub reviews: usize,
    pub confirmed: bool,
}

/// An annotation on a changed line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub key: FeedbackKey,
    pub check: String,
    pub path: String,
    pub line: u32,
    pub message: String,
}

impl ReviewRecord {
    /// The head, then each earlier one that only clean base merges lie between.
    pub fn lineage(&self, head: &Sha) -> Vec<Sha> {
        let heads = std::iter::successors(Some(head), |at| self.merges.get(*at)?.as_ref());
        heads.take(self.merges.len() + 1).cloned().collect()
    }

    /// Whether all of these gates hold. Before the first look none does.
    pub fn holds(&self, these: impl Fn(Gate) -> bool) -> bool {
        let mut gates = self.gates.iter().filter(|it| these(it.gate)).peekable();
        gates.peek().is_some() && gates.all(|it| it.holds)
    }

    pub fn may_merge(&self, pr: &PullRequest, policy: &ReviewPolicy) -> bool {
        let judged = self.subject.as_ref().is_some_and(|subject| subject.head == pr.head);
        let approved = self.holds(|gate| gate == Gate::Approval);
        let ready = self.stage == Stage::ReadyForMerge && self.holds(|_| true);
        policy.merge.is_some() && judged && approved && ready && !pr.draft
    }

    /// When Copilot's silence has lasted long enough.
    pub fn copilot_deadline(&self, policy: &ReviewPolicy) -> Option<Timestamp> {
        self.copilot.as_ref().filter(|it| it.confirmed).map(|it| it.at + policy.quiet)
    }

    /// Going back always asks again.
    pub fn start_over(&mut self, round: Option<CommentId>) {
        (self.closed_round, self.copilot) = (round, None);
        (self.team_asked, self.objected) = (false, false);
    }
}

impl Item {
    pub(crate) fn review(&self) -> Option<&ReviewRecord> {
        self.pr.as_ref().map(|pr| &pr.review)
    }

    pub(crate) fn edit_review(&mut self, edit: impl FnOnce(&mut ReviewRecord)) {
        if let Some(pr) = &mut self.pr {
            edit(&mut pr.review);
        }
    }

    /// The conditions that need no look at the pull request.
    pub(crate) fn is_so(&self, when: When) -> bool {
        let Some(pr) = &self.pr else { return when == When::TornDown && self.is_torn_down() };
        match when {
            When::SetUp => self.phase != Phase::Setup,
            When::Converged => pr.converged,
            When::Changed => !pr.converged,
            When::Shipped => pr.status == Some(PrStatus::Shipped),
            When::TornDown => self.is_torn_down(),
            _ => false,
        }
    }

    /// The stage of the last look, and what has followed from workon's own steps since.
    pub(crate) fn stage(&self) -> Stage {
        let (mode, seen) = self.review().map(|it| (it.mode, it.stage)).unwrap_or_default();
        let way = std::iter::successors(Some(seen), |at| at.next(mode, |when| self.is_so(when)));
        way.last().unwrap_or(seen)
    }
}
