//! The smallest histories that once broke an invariant, or were once said to.

use workon_core::ports::TaskKind::*;
use workon_sim::history::{Behaviour::*, Build::*, Deed::*, Delivery::*, History, Played, Step::*};

use super::play;

#[track_caller]
fn holds(history: &History) -> Played {
    let played = play(history);
    assert_eq!(played.check(), Ok(()));
    played
}

#[test]
fn a_comment_made_during_the_run_does_not_answer_the_escalation_after_it() {
    let steps = [Tick, Meanwhile(Answer), Agent(Idle, 2), Do(BotPush(Red), Once)];
    assert_eq!(holds(&History::of(steps)).world.agent().kinds(), [Implement, FixCi]);
}

#[test]
fn a_head_pushed_during_a_failed_fix_gets_a_fix_and_a_message_of_its_own() {
    let played =
        holds(&History::of([Tick, Do(Push(Red), Once), Agent(Idle, 2), Meanwhile(Push(Red))]));
    assert_eq!(played.world.agent().kinds(), [Implement, FixCi, FixCi]);
    assert_eq!(played.world.tickets()[0].our_comments().len(), 2);
}
