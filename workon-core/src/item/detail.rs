//! More of an item than its status: whom it waits for, and what its last look saw.

use serde::{Deserialize, Serialize};

use super::{Alias, Cause, Control, Item, JobStage, Record, Revision, Status, WaitsFor};
use crate::{
    Timestamp,
    event::EventType,
    facts::{Check, Conclusion, Snapshot},
    id::{Branch, Owner, Sha, TicketKey},
    markdown::clip,
    policy::CiPolicy,
    rules::{
        ci::{self, CiVerdict},
        feedback::Open,
    },
};

/// The most checks and pieces of feedback that are kept, and the most bytes of each one's text.
const MOST_CHECKS: usize = 30;
const MOST_FEEDBACK: usize = 10;
const LONGEST_NAME: usize = 120;
const LONGEST_TEXT: usize = 300;

/// An item in detail, from the store alone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detail {
    /// Where it stands.
    pub status: Status,
    /// Whose move it is.
    pub party: Party,
    /// What the change that is under way is for.
    pub work: Option<EventType>,
    /// Everything that it needs a person for, each with what failed.
    pub blocks: Vec<(Cause, String)>,
    /// The agent's whole question, if it has asked one that is open.
    pub question: Option<String>,
    /// Since when it has needed a person, if that is known.
    pub blocked_since: Option<Timestamp>,
    /// The name of the person whom the work is for.
    pub requester: Option<String>,
    /// Its branch.
    pub branch: Option<Branch>,
    /// The branch that it is to be merged into.
    pub base: Option<Branch>,
    /// What the last look saw of its current head, if one has seen it.
    pub last_look: Option<LastLook>,
}

/// Whom an item waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Party {
    /// A person: to answer, review, merge or resume.
    Person,
    /// The agent, which is running.
    Agent,
    /// workon itself, which has a step to take.
    Workon,
    /// The checks.
    Ci,
    /// Its turn at an agent slot or a build.
    Queue,
    /// The clock, or some other thing that nobody need do anything about.
    Time,
    /// Whoever opened its pull request, on which workon only reports.
    Author,
    /// It has ended.
    Nobody,
}

display_as_serialized!(Party);

/// A bounded summary of one look. It holds no time of its own, so an idle look leaves it as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastLook {
    /// The commit that was looked at.
    pub head: Sha,
    /// The checks that count, worst first, up to 30.
    pub checks: Vec<SeenCheck>,
    /// How many more there were.
    pub more_checks: usize,
    /// Trusted people's and bots' open feedback, oldest first, up to 10.
    pub feedback: Vec<SeenFeedback>,
    /// How much more there was.
    pub more_feedback: usize,
}

/// One check of a [`LastLook`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeenCheck {
    /// How it stood.
    pub state: CheckState,
    /// Its name.
    pub name: String,
    /// Its page, as whoever reported it gave it.
    pub url: Option<String>,
}

/// How a check stands, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    /// It ended without passing.
    Failed,
    /// It is queued or running.
    Running,
    /// It is required, and has not reported.
    Expected,
    /// It passed.
    Passed,
    /// It did not run, or neither passed nor failed.
    Skipped,
}

display_as_serialized!(CheckState);

/// One piece of open feedback of a [`LastLook`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeenFeedback {
    /// Its author's login.
    pub author: String,
    /// When it was given.
    pub at: Timestamp,
    /// The file that its thread is on.
    pub path: Option<String>,
    /// The line that its thread is on.
    pub line: Option<u32>,
    /// The start of what it says.
    pub text: String,
}

impl LastLook {
    /// `clean` makes anyone's text fit to be stored.
    pub(crate) fn of(
        snapshot: &Snapshot,
        verdict: &CiVerdict,
        open: &[Open],
        policy: &CiPolicy,
        clean: impl Fn(&str) -> String,
    ) -> Self {
        let short = |text: &str, most| clip(&clean(text), most).to_string();
        let (head, reported) = (&snapshot.pr.head, &snapshot.checks);
        let counted = ci::counted(reported, policy).into_iter().filter(|_| reported.sha == *head);
        let mut checks: Vec<_> = counted.map(|it| (state(it), &it.name, it.url.as_ref())).collect();
        if let CiVerdict::Pending { missing, .. } = verdict {
            checks.extend(missing.iter().map(|name| (CheckState::Expected, name, None)));
        }
        checks.sort();
        let check = |&(state, name, url): &(_, &String, Option<&String>)| SeenCheck {
            state,
            name: short(name, LONGEST_NAME),
            // Part of an address leads nowhere.
            url: url.filter(|url| short(url, LONGEST_TEXT) == **url).cloned(),
        };
        let feedback = open.iter().take(MOST_FEEDBACK).map(|open| SeenFeedback {
            author: short(&open.asked.author, LONGEST_NAME),
            at: open.created,
            path: open.path.as_ref().map(|path| short(path, LONGEST_NAME)),
            line: open.line,
            text: short(&open.body, LONGEST_TEXT),
        });
        Self {
            head: head.clone(),
            checks: checks.iter().take(MOST_CHECKS).map(check).collect(),
            more_checks: checks.len().saturating_sub(MOST_CHECKS),
            feedback: feedback.collect(),
            more_feedback: open.len().saturating_sub(MOST_FEEDBACK),
        }
    }
}

fn state(check: &Check) -> CheckState {
    match check.conclusion {
        None => CheckState::Running,
        Some(Conclusion::Success) => CheckState::Passed,
        Some(_) if ci::is_red(check) => CheckState::Failed,
        Some(_) => CheckState::Skipped,
    }
}

impl Item {
    /// The one answer to what an item is doing, from which all that is shown of that follows.
    pub(crate) fn party(&self, control: &Control) -> Party {
        let read_only = self.life.pr().is_some_and(|pr| !pr.ours) && !control.may_fix;
        match (self.attention.wait, &self.job) {
            _ if self.is_torn_down() || self.is_moot() => Party::Nobody,
            _ if control.stopped.is_some() || self.withdrawn().is_some() => Party::Person,
            _ if self.attention.running.is_some() => Party::Workon,
            (WaitsFor::Nothing, Some(job)) if job.stage == JobStage::Running => Party::Agent,
            (WaitsFor::Nothing, Some(_)) => Party::Workon,
            _ if !self.blocks.is_empty() => Party::Person,
            (WaitsFor::Person, _) if read_only => Party::Author,
            (WaitsFor::Person, _) => Party::Person,
            (WaitsFor::Nothing, None) => Party::Workon,
            (WaitsFor::Ci, _) => Party::Ci,
            (WaitsFor::AgentSlot | WaitsFor::BuildTurn, _) => Party::Queue,
            _ => Party::Time,
        }
    }
}

impl Detail {
    /// A labelled ticket that intake has not started, for this reason.
    pub fn skipped(ticket: &TicketKey, owner: Owner, reason: String) -> Self {
        let mut item = Item::new(&Alias::TicketKey(ticket.clone()));
        item.name_ticket(ticket);
        let mut blank = Self::from(Record {
            item,
            control: Control::new(owner),
            revision: Revision::default(),
        });
        blank.status.skip(reason);
        Self { party: Party::Queue, ..blank }
    }
}

impl From<Record> for Detail {
    fn from(mut record: Record) -> Self {
        let Record { item, control, .. } = &mut record;
        item.obey(control);
        let last_look = item.life.pr_mut().and_then(|pr| pr.last_look.take());
        Self {
            party: item.party(control),
            work: item.job.as_ref().map(|job| job.work.event_type()),
            blocks: item.blocks.iter().map(|(cause, it)| (*cause, it.summary.clone())).collect(),
            question: item.blocks.values().find_map(|it| it.question.clone()),
            blocked_since: item.blocks.values().filter_map(|it| it.since).min(),
            requester: item.requester().map(|it| it.name.clone()),
            branch: item.life.branches().0.cloned(),
            base: item.life.branches().1.cloned(),
            last_look: last_look.filter(|it| item.head() == Some(&it.head)),
            status: record.into(),
        }
    }
}
