//! Why a request was not carried out.

use std::{error::Error, fmt};

use workon_core::{
    Interruption,
    id::{NodeId, Owner, PrRef, Sha, TicketKey},
    outcome::Report,
    ports::PortError,
    project::UnknownProject,
    target::Target,
};

use crate::{
    operator::{MAX_TOLD, MAX_TOLD_BYTES},
    wait::{MAX_LIVE, MAX_SUMMARY, MAX_TIMEOUT},
};

/// Why a request was not carried out. Its text is the [problem](Self::problem), then the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`problem` says what each variant means")]
pub enum Refusal {
    NotTracked(Target),
    NoSuchNumber(PrRef),
    NoOwner,
    OtherOwner(Target, Owner),
    /// The item is stopped, for this reason.
    Stopped(String),
    KillSwitch,
    ShuttingDown,
    LeaseLost,
    LeaseInDoubt,
    /// The look that was to do it gave this report.
    Declined(Report),
    Finished(TicketKey),
    Over(Target),
    OnOtherNode(NodeId),
    BadMessage,
    ToldTooOften,
    UnknownProject(#[from] UnknownProject),
    ProjectRemoved,
    /// A milestone's review gave no verdict, for this reason.
    AgentFailed(String),
    /// A value that could not be parsed.
    Invalid(#[source] Box<dyn Error + Send + Sync>),
    BadSummary,
    BadHead,
    BadTimeout,
    NoSuchPr(#[source] PortError),
    NotTheHead {
        pr: PrRef,
        head: Sha,
        given: String,
    },
    NoSuchWait,
    /// The route was not named, or is not among these.
    NoSuchRoute(Vec<String>),
    /// No daemon is running, or it lacks this route.
    NotServed(Option<String>),
    TooManyWaits,
    /// The store or a service failed.
    Port(#[from] PortError),
}

impl Refusal {
    /// The refusal of a value that could not be parsed.
    pub fn invalid(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Invalid(error.into())
    }

    /// What is wrong, for a person.
    pub fn problem(&self) -> String {
        match self {
            Self::NotTracked(target) => format!("{target} is not tracked"),
            Self::NoSuchNumber(at) => format!("{at} is neither an issue nor a pull request"),
            Self::NoOwner => "WORKON_OWNER is empty, so nobody would drive it".into(),
            Self::OtherOwner(target, owner) => format!("{target} is {:?}'s", owner.as_str()),
            Self::Stopped(why) | Self::Declined(Report { note: why, .. }) => why.clone(),
            Self::KillSwitch => "all of workon is stopped".into(),
            Self::ShuttingDown => "workon is shutting down".into(),
            Self::LeaseLost => "another process took the item over".into(),
            Self::LeaseInDoubt => "its node could not renew its lease in time".into(),
            Self::Finished(ticket) => format!("{ticket} is finished already"),
            Self::Over(target) => format!("the work on {target} has ended"),
            Self::OnOtherNode(node) => format!("its worktree is on the node {node}"),
            Self::BadMessage => format!("the message must have 1 to {MAX_TOLD_BYTES} bytes"),
            Self::ToldTooOften => format!("it has been told {MAX_TOLD} things, which is the limit"),
            Self::ProjectRemoved => "the project was removed".into(),
            Self::AgentFailed(why) => format!("the agent failed: {why}"),
            Self::BadSummary => format!(
                "the summary must be one line of 1 to {MAX_SUMMARY} characters that says what comes next"
            ),
            Self::BadHead => "the head must be at least 7 digits of a commit id".into(),
            Self::BadTimeout => {
                format!("the timeout must be from 1 to {} seconds", MAX_TIMEOUT.as_secs())
            }
            Self::NotTheHead { pr, head, given } => {
                format!("the head of {pr} is {head}, not {given}")
            }
            Self::NoSuchWait => "no wait has that id".into(),
            Self::NoSuchRoute(routes) if routes.is_empty() => "there is no route".into(),
            Self::NoSuchRoute(_) => "the route is missing or unknown".into(),
            Self::NotServed(None) => "nothing is running to watch it".into(),
            Self::NotServed(Some(route)) => format!("`workon serve` has no route {route}"),
            Self::TooManyWaits => format!("{MAX_LIVE} waits are live, which is the limit"),
            Self::UnknownProject(error) => error.to_string(),
            Self::Invalid(error) => error.to_string(),
            Self::NoSuchPr(error) | Self::Port(error) => error.to_string(),
        }
    }

    /// What a person can do about it, where that is known.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::NotTracked(target) => format!("`workon watch {target}` starts that"),
            Self::NoSuchNumber(_) => "check the number, and that the token may read both".into(),
            Self::OtherOwner(target, _) => format!("`workon adopt {target}` takes it over"),
            Self::Stopped(_) | Self::KillSwitch => "`workon resume` carries on".into(),
            Self::OnOtherNode(_) => "run the command there".into(),
            Self::ToldTooOften => "comment on its ticket or its pull request".into(),
            Self::BadHead => "`git rev-parse HEAD` prints it".into(),
            Self::NotTheHead { .. } => "push first, or use that".into(),
            Self::NoSuchWait => "`workon wait list` shows them".into(),
            Self::NoSuchRoute(all) if all.is_empty() => "add a [route.NAME] to the config".into(),
            Self::NoSuchRoute(all) => format!("name one of the routes: {}", all.join(", ")),
            Self::NotServed(None) => "start `workon serve`".into(),
            Self::NotServed(Some(_)) => "add it to the config that `serve` reads".into(),
            Self::TooManyWaits => "cancel some, or try later".into(),
            _ => return None,
        })
    }

    /// As the state machine hears of it.
    pub(crate) fn into_interruption(self) -> Interruption {
        match self {
            Self::Port(error) => Interruption::Failed(error),
            Self::ShuttingDown => Interruption::ShuttingDown,
            Self::LeaseLost => Interruption::LeaseLost,
            other => Interruption::Stopped(other.to_string()),
        }
    }

    /// As a plan hears of it.
    pub(crate) fn into_port_error(self) -> PortError {
        if let Self::Port(error) = self { error } else { PortError::transient(self.to_string()) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem())?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}
