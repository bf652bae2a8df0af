//! A wait that its caller sits through.

use std::time::Duration;

use super::{
    Outcome, Reason, Refused, Source, Verdict, Waits,
    judge::{Judgement, Question},
    register::{check_timeout, digits, has_commit, not_the_head},
};
use crate::{
    engine::KILLED,
    facts::{PrState, Snapshot},
    id::PrRef,
    ports::{ErrorKind, PortResult},
};

impl Waits {
    /// Waits here for the CI verdict on a head, with no daemon and no route. It stores nothing.
    ///
    /// A real commit that is not the head is [`Outcome::Superseded`]. An outage is waited out.
    pub async fn ci(&self, pr: &PrRef, head: &str, timeout: Duration) -> Result<Verdict, Refused> {
        let (head, since) = (digits(head)?, self.now());
        check_timeout(timeout)?;
        let (deadline, mut has_read) = (since + timeout, false);
        loop {
            if self.engine.is_killed().await? {
                return Err(Refused::Registry(KILLED.into()));
            }
            let read = match has_read {
                true => self.engine.ports().forge.snapshot(pr).await,
                false => self.read_first(pr, &head).await?,
            };
            let (now, mut next) = (self.now(), self.now() + self.poll);
            match read {
                Ok(snapshot) => {
                    let is_head = snapshot.pr.head.as_str().starts_with(&head);
                    let (head, source) = (snapshot.pr.head.clone(), Source::Checks);
                    let question = Question { head, source, since, deadline };
                    match question.judge(&snapshot, None, &self.engine.policy().ci, now) {
                        Judgement::Over(it) if is_head || snapshot.pr.state != PrState::Open => {
                            return Ok(it);
                        }
                        Judgement::NotYet(it) if is_head => {
                            next = next.min(it.again.unwrap_or(next))
                        }
                        _ => return Ok(Outcome::Superseded.into()),
                    }
                    has_read = true;
                }
                Err(error) => match error.kind {
                    _ if error.is_outage() && now >= deadline => {
                        return Ok(Verdict::from(Outcome::Expired).because(Reason::Unreadable));
                    }
                    ErrorKind::Transient => {}
                    ErrorKind::Limited(until) => next = next.max(until),
                    _ => return Err(self.refusal(error)),
                },
            }
            let nap = (next.min(deadline) - now).to_std().unwrap_or_default();
            self.engine.ports().clock.sleep(nap).await;
        }
    }

    /// Refuses a commit that does not exist. The inner error is the forge's.
    async fn read_first(&self, pr: &PrRef, head: &str) -> Result<PortResult<Snapshot>, Refused> {
        let snapshot = match self.read_when_pushed(pr, head).await {
            Ok(snapshot) if !has_commit(&snapshot, head) => snapshot,
            read => return Ok(read),
        };
        // After a forced push the old head is no longer among the pull request's commits.
        let sha = head.parse().map_err(|_| not_the_head(head, &snapshot))?;
        match self.engine.ports().ci.checks(&snapshot.repo.slug, &sha).await {
            Err(error) if error.kind == ErrorKind::NotFound => Err(not_the_head(head, &snapshot)),
            checks => Ok(checks.map(|_| snapshot)),
        }
    }
}
