//! Where an item stands, for a person.

use std::path::PathBuf;

use serde::Serialize;

use super::{
    Cause, GateStatus, Item, JobStage, Party, PhaseName, Record, Stage, Stranded, WaitsFor,
};
use crate::{
    Timestamp,
    agent::Usage,
    id::{ItemId, NodeId, Owner, PrNumber, RepoSlug, TicketKey},
    log::PrStatus,
};

/// One entry of `workon status`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// The item's own id.
    pub id: ItemId,
    /// What a person calls it.
    pub name: String,
    /// The ticket's title, or else the pull request's.
    pub title: Option<String>,
    /// Its ticket.
    pub ticket_id: Option<TicketKey>,
    /// Its ticket's page.
    pub ticket_url: Option<String>,
    /// Its repository.
    pub repo_slug: Option<RepoSlug>,
    /// Its pull request.
    pub pr_number: Option<PrNumber>,
    /// Its pull request's page.
    pub pr_url: Option<String>,
    /// Its pull request's state, as last seen.
    pub pr_state: Option<PrStatus>,
    /// Where it is in its life.
    pub phase: PhaseName,
    /// How far its review has come.
    pub stage: Stage,
    /// The gates of its review mode, as of the last look. Empty before that, and once it has ended.
    pub gates: Vec<GateStatus>,
    /// The people, teams or bots that its stage waits for.
    pub awaiting: Vec<String>,
    /// What holds its merge, each in words.
    pub holds: Vec<String>,
    /// Whether it is stopped, or its ticket is withdrawn.
    pub stopped: bool,
    /// Whether it is a labelled ticket that intake has not started, and so is not tracked yet.
    pub skipped: bool,
    /// Whether its ticket was only a question, and has been answered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answered: bool,
    /// What it needs a person for.
    pub blocked: Option<Cause>,
    /// Whose it is.
    pub owner: Owner,
    /// Whether it is unfinished, and another owner's whose driver has gone silent.
    pub orphan: bool,
    /// What it waits for, as a sentence.
    pub waiting_on: String,
    /// The same, for beside a label that already says whose move it is.
    #[serde(skip)]
    pub reason: String,
    /// The question, plan or answer that it has for the operator, where it has no ticket and no pull request yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// When it is looked at again even if nothing changes.
    pub retry_at: Option<Timestamp>,
    /// What its agent runs have cost. `None` if the cost of none of them is known.
    pub cost_usd: Option<f64>,
    /// Whether any of that was worked out from tokens, and not reported by the agent.
    pub cost_estimated: bool,
    /// The tokens that they read.
    pub input_tokens: u64,
    /// The tokens that they wrote.
    pub output_tokens: u64,
    /// The hosts that the runs of its latest change were refused, each as `host:port`.
    pub refused: Vec<String>,
    /// Its worktree, while it has one.
    pub worktree: Option<PathBuf>,
    /// Refs in workon's clone that hold work which was never pushed.
    pub parked: Vec<String>,
    /// The node of a fleet that has its worktree and those refs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeId>,
    /// What is only on nodes that it has left.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stranded: Vec<Stranded>,
}

impl Status {
    /// Marks it as a ticket that intake has not started, for this reason.
    pub fn skip(&mut self, reason: String) {
        (self.skipped, self.waiting_on, self.reason) = (true, reason.clone(), reason);
    }

    /// Adds a remark to what it waits for.
    pub fn remark(&mut self, remark: &str) {
        for text in [&mut self.waiting_on, &mut self.reason] {
            *text = format!("{text} ({remark})");
        }
    }

    /// Its [refused](Self::refused) hosts, and the line of config that allows them, as a sentence.
    pub fn refusal(&self) -> Option<String> {
        (!self.refused.is_empty()).then(|| crate::agent::refusal(&self.refused))
    }
}

impl Item {
    /// What it waits for, unless it is stopped.
    fn reason(&self, party: Party) -> String {
        let stage = self.job.as_ref().map(|job| &job.stage);
        match (self.withdrawn(), party, stage) {
            (Some(why), ..) => format!("the ticket to come back: {why}"),
            (_, Party::Workon, _) if let Some(running) = &self.attention.running => running.clone(),
            (_, Party::Agent, _) => "the agent".into(),
            (_, Party::Workon, Some(JobStage::Yielding(_))) => "telling a person".into(),
            (_, Party::Workon, Some(JobStage::Pushing(_))) => "pushing".into(),
            (_, Party::Workon, Some(_)) => "verifying".into(),
            (_, Party::Workon, None) if self.outbox.has_replies() => "posting replies".into(),
            (_, Party::Workon, None) => "its next look".into(),
            _ => self.blocks.values().next().map_or(&self.attention.note, |it| &it.summary).clone(),
        }
    }
}

impl From<Record> for Status {
    fn from(Record { mut item, control, .. }: Record) -> Self {
        item.obey(&control);
        let (ticket, pr) = (item.ticket.as_ref(), item.life.pr());
        let usage = item.usage.unwrap_or(Usage { usd: Some(0.0), ..Usage::default() });
        let party = item.party(&control);
        let stopped = control.stopped.filter(|_| !item.is_torn_down());
        let reason = match &stopped {
            Some(why) => format!("`workon resume {}`: {why}", item.name()),
            None => item.reason(party),
        };
        let is_going = stopped.is_none() && item.withdrawn().is_none();
        let needs_answer = party == Party::Person && is_going && !item.blocks.is_empty();
        let review = item.review().filter(|_| item.stage() <= Stage::ReadyForMerge);
        Self {
            id: item.id.clone(),
            name: item.name(),
            title: ticket.and_then(|it| it.title.clone()).or_else(|| Some(pr?.title.clone())),
            ticket_id: item.ticket_key().cloned(),
            ticket_url: ticket.and_then(|ticket| ticket.url.clone()),
            repo_slug: item.repo_slug().cloned(),
            pr_number: item.life.pr_ref().map(|pr| pr.number),
            pr_url: pr.map(|pr| pr.url.clone()),
            pr_state: pr.map(|pr| pr.status),
            phase: item.life.phase(),
            stage: item.stage(),
            gates: review.map(|it| it.gates.clone()).unwrap_or_default(),
            awaiting: review.map(|it| it.awaiting.clone()).unwrap_or_default(),
            holds: review.iter().flat_map(|it| &it.held_by).map(ToString::to_string).collect(),
            stopped: stopped.is_some() || item.withdrawn().is_some() && !item.is_moot(),
            skipped: false,
            answered: item.is_answered()
                && item.attention.wait == WaitsFor::Person
                && item.blocks.is_empty(),
            blocked: item.blocks.keys().next().copied().filter(|_| !item.is_moot()),
            owner: control.owner,
            orphan: false,
            waiting_on: if needs_answer { format!("a person: {reason}") } else { reason.clone() },
            reason,
            message: item.message().map(str::to_owned),
            retry_at: item.attention.due,
            cost_usd: usage.usd,
            cost_estimated: usage.estimated,
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            refused: item.refused,
            worktree: item.files.worktree,
            parked: item.files.parked,
            node: item.files.node,
            stranded: item.files.stranded,
        }
    }
}
