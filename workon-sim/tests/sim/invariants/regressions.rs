//! The smallest histories that once broke an invariant.

use workon_core::ports::TaskKind::*;
use workon_sim::history::{Behaviour::*, Build::*, Deed::*, Delivery::*, History, Played, Step::*};

use super::play;

#[track_caller]
fn holds(history: &History) -> Played {
    let played = play(history);
    played.check().unwrap();
    played
}

#[test]
fn a_comment_made_during_the_run_does_not_answer_the_escalation_after_it() {
    let steps = [Tick, Meanwhile(Answer), Agent(Idle, 2), Do(BotPush(Red), Once)];
    assert_eq!(holds(&History::of(steps)).world.agent().kinds(), [Implement, FixCi]);
}
