//! The answers that a machine has had, so that a handler which is called again finds them.

use crate::{
    effect::{Answer, Effect, Request},
    ports::{PortError, PortResult},
};

#[derive(Debug, Default)]
pub(crate) struct Answered(Vec<(Effect, PortResult<Answer>)>);

impl Answered {
    /// What came of a request, or else the effect that asks for it.
    pub fn ask<R: Request>(&self, request: R) -> Result<PortResult<R::Answer>, Box<Effect>> {
        let effect = request.into();
        let mismatch = || PortError::misconfigured("an effect got the answer of another kind");
        match self.to(&effect) {
            Some(Ok(answer)) => Ok(R::answer(answer).ok_or_else(mismatch)),
            Some(Err(error)) => Ok(Err(error.clone())),
            None => Err(Box::new(effect)),
        }
    }

    /// The last answer to this effect.
    pub fn to(&self, effect: &Effect) -> Option<&PortResult<Answer>> {
        let is_it = |asked: &Effect| match (asked, effect) {
            // Its answer changes what is installed, and so what would be asked.
            (Effect::Install(_), Effect::Install(_)) => true,
            _ => asked == effect,
        };
        self.0.iter().rfind(|(asked, _)| is_it(asked)).map(|(_, answer)| answer)
    }

    pub fn remember(&mut self, effect: Effect, answer: PortResult<Answer>) {
        self.0.push((effect, answer));
    }

    pub fn retain(&mut self, keeps: impl Fn(&Effect, &PortResult<Answer>) -> bool) {
        self.0.retain(|(effect, answer)| keeps(effect, answer));
    }
}

/// The error for an answer that came while no effect was waiting for one.
pub(crate) fn unasked() -> PortError {
    PortError::misconfigured("an answer came that nothing asked for")
}
