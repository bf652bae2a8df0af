//! What an item waits for, and so what should make a driver look at it again.

use serde::{Deserialize, Serialize};

use crate::{Timestamp, facts::Outline, id::Sha};

/// What the last tick left an item waiting for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attention {
    pub wait: WaitsFor,
    /// The same, as a sentence.
    pub note: String,
    /// The repository's commands that are running now, as a sentence.
    pub running: Option<String>,
    /// What the log last said that it waits for, until the log says that this is over.
    pub logged: Option<String>,
    /// When to look again even if nothing changes.
    pub due: Option<Timestamp>,
    /// The pull request as that tick saw it.
    #[serde(rename = "pulse")]
    pub outline: Option<Outline>,
    pub base_tip: Option<Sha>,
    pub base_interest: BaseInterest,
    /// Checks move no timestamp, so they must be asked about until they settle.
    pub checks_unsettled: bool,
}

impl Attention {
    /// Asks for a look at once.
    pub fn again(&mut self) {
        self.wait = WaitsFor::Nothing;
        self.due = None;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WaitsFor {
    /// It may have a step to take now.
    #[default]
    Nothing,
    Ci,
    Quiet,
    Person,
    AgentSlot,
    BuildTurn,
    /// A pause or a back-off, until `due`.
    Time,
    /// It is torn down.
    Over,
}

/// What a move of the base means to a pull request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BaseInterest {
    /// Only a conflict matters.
    #[default]
    Conflicts,
    /// Being behind matters too.
    Behind,
    /// It is blocked on something that the move may have mended.
    Any,
}
