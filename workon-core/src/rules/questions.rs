//! Which go-aheads answer an escalation, and so approve nothing.
//!
//! It goes by what was said alone, so it holds also where the block was lifted in another way first.

use serde::{Deserialize, Serialize};

use super::remark::Remark;
use crate::Timestamp;

/// How every escalation opens.
pub(crate) const NEEDS_A_PERSON: &str = "**workon needs a person";
/// What one says that only a go-ahead answers.
pub(crate) const WANTS_GO_AHEAD: &str = "To go on, reply `go ahead`";

/// What a comment does in the exchange between workon and people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Move {
    Question,
    /// workon asks for more budget.
    Budget,
    /// workon says something else, so it no longer waits.
    MovesOn,
    Says(Remark),
}

/// One comment.
#[derive(Clone, Debug)]
pub(crate) struct TimedMove {
    pub at: Timestamp,
    pub on_ticket: bool,
    pub what: Move,
    /// Its id as an approval.
    pub id: String,
}

impl Move {
    /// The move that one of workon's own comments makes.
    pub fn of_ours(text: &str) -> Self {
        match text.lines().take(3).any(|line| line.starts_with(NEEDS_A_PERSON)) {
            true if text.contains(WANTS_GO_AHEAD) => Self::Budget,
            true => Self::Question,
            false => Self::MovesOn,
        }
    }
}

/// The ids of those that are answers. A question is answered where it was asked, and a budget anywhere.
pub(crate) fn answers(mut turns: Vec<TimedMove>) -> Vec<String> {
    turns.sort_by_key(|turn| turn.at);
    let (mut question, mut budget) = (None, false);
    turns.retain(|turn| {
        match turn.what {
            Move::Question => question = Some(turn.on_ticket),
            Move::Budget => budget = true,
            Move::MovesOn => (question, budget) = (None, false),
            Move::Says(remark) => {
                let answered = question
                    .take_if(|place| *place == turn.on_ticket && remark.answers_a_question());
                return remark.is_go_ahead() && (std::mem::take(&mut budget) || answered.is_some());
            }
        }
        false
    });
    turns.into_iter().map(|turn| turn.id).collect()
}

#[cfg(test)]
mod tests {
    use super::{Move::*, Remark::*, *};
    use crate::fixture::at;

    #[test]
    fn only_the_first_go_ahead_after_an_escalation_is_its_answer() {
        let (ticket, pr) = (true, false);
        let table: [(&[_], &[&str]); 8] = [
            (&[(ticket, Says(GoAhead))], &[]),
            (&[(ticket, Question), (ticket, Says(GoAhead)), (ticket, Says(GoAhead))], &["1"]),
            (&[(ticket, Question), (ticket, Says(Lgtm)), (ticket, Says(GoAhead))], &["2"]),
            (&[(ticket, Question), (ticket, Says(Feedback)), (ticket, Says(GoAhead))], &[]),
            (&[(ticket, Question), (pr, Says(GoAhead))], &[]),
            (&[(ticket, Budget), (ticket, Says(Feedback)), (pr, Says(Lgtm))], &["2"]),
            (&[(ticket, Budget), (pr, MovesOn), (pr, Says(Lgtm))], &[]),
            (&[(pr, Budget), (pr, Says(Lgtm)), (pr, Question), (pr, Says(GoAhead))], &["1", "3"]),
        ];
        for (moves, expected) in table {
            let turn = |(&(on_ticket, what), nth): (_, u64)| TimedMove {
                at: at(nth),
                on_ticket,
                what,
                id: nth.to_string(),
            };
            assert_eq!(answers(moves.iter().zip(0..).map(turn).collect()), expected, "{moves:?}");
        }
    }
}
