//! Giving a milestone's review to the executor.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use workon_core::{
    Input, Timestamp,
    id::{Digest, MilestoneId, ProjectId},
    log::LogKind,
    ports::{History, PortResult},
    project::{Carried, Load, MilestoneReview, Portfolio, ReviewNext, ReviewTransition, Scan},
};

use crate::{
    Engine, Refusal,
    executor::{About, Executor, Heeds, Step, Subject},
    lease::Keeper,
};

impl Engine {
    pub(super) async fn review(
        &self,
        keeper: &Keeper<'_>,
        project: &ProjectId,
        milestone: &MilestoneId,
        mut portfolio: Portfolio,
        load: &Load,
    ) -> Result<Carried, Refusal> {
        if !keeper.take_slot().await? {
            return Ok(Carried::NotNow);
        }
        let Some(scan) = Scan::before_review(&portfolio, project, milestone) else {
            return Ok(Carried::Done);
        };
        let review = async {
            let update = keeper.keep(self.scan(&mut portfolio, scan)).await?.into_iter().next();
            let due = MilestoneReview::due(&portfolio, load, &self.settings, milestone, update);
            let Some(mut review) = due else { return Ok(Carried::Done) };
            let (executor, never) =
                (Executor::new(keeper, Heeds::Stops(None)), CancellationToken::new());
            Box::pin(executor.run(&mut review, &never)).await.map_err(|it| it.why)?
        };
        match review.await {
            Err(Refusal::KillSwitch | Refusal::ShuttingDown) => Ok(Carried::NotNow),
            Err(refusal) => {
                let message = format!("a milestone's review failed, and is tried again: {refusal}");
                let once = Digest::of([&message]);
                self.log_project(project, LogKind::Error, &message, Some(&once)).await?;
                Err(refusal)
            }
            carried => carried,
        }
    }
}

impl Subject for MilestoneReview<'_> {
    type End = Result<Carried, Refusal>;

    fn step(&mut self, input: Input, now: Timestamp, unsaved: &mut History) -> Step<Self::End> {
        let ReviewTransition { keep, run, next, .. } = MilestoneReview::step(self, input, now);
        unsaved.runs.extend(run);
        match next {
            ReviewNext::Perform(effect) => Step::Perform { keep, effect, after: Duration::ZERO },
            ReviewNext::Done(carried) => Step::End(keep, Ok(carried)),
            ReviewNext::NoVerdict(why) => Step::End(keep, Err(Refusal::AgentFailed(why))),
            ReviewNext::Failed(error) => Step::End(keep, Err(error.into())),
        }
    }

    fn about(&self) -> PortResult<About<'_>> {
        Ok(About::Review { id: self.id(), project: &self.project().name })
    }

    fn needs_slot(&self) -> bool {
        MilestoneReview::needs_slot(self)
    }

    async fn store(&mut self, keeper: &Keeper<'_>, unsaved: &mut History) -> Result<(), Refusal> {
        let engine = keeper.engine;
        // No lease fences the index, so this is how a driver that has lost its own finds out.
        keeper.patiently(|| keeper.renew()).await?;
        while let Some(run) = unsaved.runs.last() {
            engine.record_run(run).await;
            unsaved.runs.pop();
        }
        let is_kept = engine.edit_index(|index| self.keep(index, engine.now())).await?;
        is_kept.then_some(()).ok_or(Refusal::ProjectRemoved)
    }
}
