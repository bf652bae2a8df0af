//! The review stages, as one table of transitions.

use std::fmt::Write as _;

use serde::{Deserialize, Serialize};

use crate::policy::Mode;

/// How far a pull request's review has come, in the order of its way.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// The setup is under way.
    #[default]
    Starting,
    /// It is open, and not yet fit to be reviewed or, with bots alone, has not converged.
    Draft,
    /// Copilot is to be asked.
    ReadyForCopilotReview,
    /// Copilot has been asked.
    CopilotReviewRequested,
    /// Copilot's findings are being dealt with.
    CopilotCommented,
    /// The operator alone is to be asked.
    ReadyForPrivateReview,
    /// The operator alone has been asked.
    PrivateReviewRequested,
    /// Comments from that review are being dealt with.
    PrivateReviewCommented,
    /// Changes that it asked for are being made.
    PrivateReviewRequestedChanges,
    /// The operator has approved, and has yet to clear the draft.
    PrivateReviewApproved,
    /// The team, or in solo mode the operator, is to be asked.
    ReadyForPublicReview,
    /// They have been asked.
    PublicReviewRequested,
    /// Comments from that review are being dealt with.
    PublicReviewCommented,
    /// Changes that it asked for are being made.
    PublicReviewRequestedChanges,
    /// They have approved.
    PublicReviewApproved,
    /// Only merging is left.
    ReadyForMerge,
    /// It is merged, and its teardown is under way.
    Merged,
    /// It has ended, and its teardown is done.
    Done,
}

/// What makes a transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum When {
    SetUp,
    Converged,
    Changed,
    Clear,
    Mergeable,
    CopilotAsked,
    CopilotFound,
    CopilotOver,
    Asked,
    RoundOver,
    Commented,
    Objected,
    OperatorApproved,
    OperatorLapsed,
    Approved,
    Lapsed,
    ApprovedAndOpen,
    DraftCleared,
    Redrafted,
    Shipped,
    TornDown,
}

/// In these modes, from this stage (`None`: any), on this condition, to that stage.
type StageRule = (&'static [Mode], Option<Stage>, When, Stage);

/// The first row that fits is taken.
#[rustfmt::skip]
const TABLE: &[StageRule] = {
    use {Stage::*, When::*};
    const BOTS: &[Mode] = &[Mode::Bots];
    const SOLO: &[Mode] = &[Mode::Solo];
    const TEAM: &[Mode] = &[Mode::Team];
    const PEOPLE: &[Mode] = &[Mode::Solo, Mode::Team];
    const ALL: &[Mode] = &[Mode::Bots, Mode::Solo, Mode::Team];
    &[
        (ALL,    Some(Starting),                      SetUp,            Draft),
        (BOTS,   Some(Draft),                         Converged,        ReadyForMerge),
        (BOTS,   Some(ReadyForMerge),                 Changed,          Draft),

        (PEOPLE, Some(Draft),                         Clear,            ReadyForCopilotReview),
        (SOLO,   Some(ReadyForCopilotReview),         CopilotOver,      ReadyForPublicReview),
        (TEAM,   Some(ReadyForCopilotReview),         CopilotOver,      ReadyForPrivateReview),
        (PEOPLE, Some(ReadyForCopilotReview),         CopilotAsked,     CopilotReviewRequested),
        (PEOPLE, Some(CopilotReviewRequested),        CopilotFound,     CopilotCommented),
        (SOLO,   Some(CopilotReviewRequested),        CopilotOver,      ReadyForPublicReview),
        (TEAM,   Some(CopilotReviewRequested),        CopilotOver,      ReadyForPrivateReview),
        (PEOPLE, Some(CopilotCommented),              Clear,            ReadyForCopilotReview),

        (TEAM,   Some(ReadyForPrivateReview),         OperatorApproved, PrivateReviewApproved),
        (TEAM,   Some(ReadyForPrivateReview),         Asked,            PrivateReviewRequested),
        (TEAM,   Some(PrivateReviewRequested),        OperatorApproved, PrivateReviewApproved),
        (TEAM,   Some(PrivateReviewRequested),        Objected,         PrivateReviewRequestedChanges),
        (TEAM,   Some(PrivateReviewRequested),        Commented,        PrivateReviewCommented),
        (TEAM,   Some(PrivateReviewRequested),        RoundOver,        ReadyForPrivateReview),
        (TEAM,   Some(PrivateReviewCommented),        Objected,         PrivateReviewRequestedChanges),
        (TEAM,   Some(PrivateReviewCommented),        Clear,            ReadyForPrivateReview),
        (TEAM,   Some(PrivateReviewRequestedChanges), Clear,            ReadyForPrivateReview),
        (TEAM,   Some(PrivateReviewApproved),         OperatorLapsed,   ReadyForPrivateReview),
        (TEAM,   Some(PrivateReviewApproved),         DraftCleared,     ReadyForPublicReview),
        (TEAM,   Some(ReadyForPublicReview),          Redrafted,        ReadyForPrivateReview),

        (PEOPLE, Some(ReadyForPublicReview),          ApprovedAndOpen,  PublicReviewApproved),
        (PEOPLE, Some(ReadyForPublicReview),          Asked,            PublicReviewRequested),
        (PEOPLE, Some(PublicReviewRequested),         Approved,         PublicReviewApproved),
        (PEOPLE, Some(PublicReviewRequested),         Objected,         PublicReviewRequestedChanges),
        (PEOPLE, Some(PublicReviewRequested),         Commented,        PublicReviewCommented),
        (PEOPLE, Some(PublicReviewRequested),         RoundOver,        ReadyForPublicReview),
        (PEOPLE, Some(PublicReviewCommented),         Objected,         PublicReviewRequestedChanges),
        (PEOPLE, Some(PublicReviewCommented),         Clear,            ReadyForPublicReview),
        (PEOPLE, Some(PublicReviewRequestedChanges),  Clear,            ReadyForPublicReview),
        (PEOPLE, Some(PublicReviewApproved),          Lapsed,           ReadyForPublicReview),
        (PEOPLE, Some(PublicReviewApproved),          Mergeable,        ReadyForMerge),
        (PEOPLE, Some(ReadyForMerge),                 Lapsed,           ReadyForPublicReview),

        (ALL,    None,                                Shipped,          Merged),
        (ALL,    None,                                TornDown,         Done),
    ]
};

fn transitions(mode: Mode) -> impl Iterator<Item = &'static StageRule> {
    TABLE.iter().filter(move |(modes, ..)| modes.contains(&mode))
}

impl Stage {
    /// The stage that follows it now, if any does.
    pub(crate) fn next(self, mode: Mode, holds: impl Fn(When) -> bool) -> Option<Self> {
        let leaves = |from: Option<Self>, to| from.map_or(self < to, |from| from == self);
        let row = transitions(mode).find(|&&(_, from, when, to)| leaves(from, to) && holds(when));
        row.map(|&(.., to)| to)
    }

    /// Whether a mode has it. The config can change under a pull request.
    pub(crate) fn is_in(self, mode: Mode) -> bool {
        transitions(mode).any(|&(_, from, _, to)| from == Some(self) || to == self)
    }

    /// Whether someone is to be asked for a review.
    pub(crate) fn asks(self) -> bool {
        use Stage::{ReadyForCopilotReview, ReadyForPrivateReview, ReadyForPublicReview};
        matches!(self, ReadyForCopilotReview | ReadyForPrivateReview | ReadyForPublicReview)
    }
}

display_as_serialized!(Stage);

impl When {
    fn label(self) -> &'static str {
        match self {
            Self::SetUp => "set up",
            Self::Converged => "converged",
            Self::Changed => "a new head",
            Self::Clear | Self::Mergeable => "gates 1 to 5 are met",
            Self::CopilotAsked | Self::Asked => "asked",
            Self::CopilotFound => "findings",
            Self::CopilotOver => "off, refused, silent or content",
            Self::RoundOver | Self::OperatorLapsed | Self::Lapsed => "an approval lapsed",
            Self::Commented => "a person commented",
            Self::Objected => "changes requested",
            Self::OperatorApproved | Self::Approved => "approved",
            Self::ApprovedAndOpen => "approved already",
            Self::DraftCleared => "the draft is cleared",
            Self::Redrafted => "a draft again",
            Self::Shipped => "merged, from any stage",
            Self::TornDown => "torn down, also after a close",
        }
    }
}

/// A mode's stages and transitions, as a Mermaid state diagram.
pub fn diagram(mode: Mode) -> String {
    let mut diagram = format!("stateDiagram-v2\n    [*] --> {}\n", Stage::Starting);
    for &(_, from, when, to) in transitions(mode) {
        // An arrow from every stage would hide the rest, so one from the usual stage stands for all.
        let usual = if to == Stage::Done { Stage::Merged } else { Stage::ReadyForMerge };
        _ = writeln!(diagram, "    {} --> {to}: {}", from.unwrap_or(usual), when.label());
    }
    diagram
}
