//! Carrying out work orders.

use workon_core::{
    Look, Trigger,
    id::{Digest, ProjectId, TicketId},
    item::Alias,
    log::LogKind,
    outcome::{Noop, Outcome},
    ports::{Lease, PortResult},
    project::{Carried, Load, Portfolio, Scan, WorkOrder},
};

use crate::{Engine, Refusal, lease::LEASE};

impl Engine {
    /// Claims an order, for a caller that carries it out itself. `None` if someone else has it.
    ///
    /// Renew the lease within a minute, and release it afterwards, through the store.
    pub async fn claim_order(&self, order: &WorkOrder) -> PortResult<Option<Lease>> {
        self.ports.store.claim(&order.key(), LEASE).await
    }

    /// Claims an order, checks it against the tracker and carries it out.
    ///
    /// A dispatched ticket becomes a tracked item, which ticks or a driver take from there.
    pub async fn carry_out(
        &self,
        order: &WorkOrder,
        portfolio: &Portfolio,
        load: &Load,
    ) -> Result<Carried, Refusal> {
        let Some(keeper) = self.claim(&order.key(), LEASE).await? else {
            return Ok(Carried::NotNow);
        };
        match order {
            WorkOrder::DispatchTicket { ticket, .. } => {
                keeper.hold(self.dispatch(ticket, portfolio, load)).await
            }
            WorkOrder::DispatchPr { item } => {
                let tick = async {
                    let Some(record) = self.ports.store.get(item).await? else {
                        return Ok(Carried::Done);
                    };
                    let mut look = Look::default();
                    look.impatient = true;
                    self.look_for_order(record.item.lookup(), Trigger::Tick(look)).await
                };
                keeper.hold(tick).await
            }
            WorkOrder::PerformMilestoneReview { project, milestone } => {
                let carried =
                    self.review(&keeper, project, milestone, portfolio.clone(), load).await;
                keeper.release().await;
                carried
            }
            WorkOrder::ParkHumanBlocked { key } => {
                keeper
                    .hold(self.look_for_order(Alias::TicketKey(key.clone()), Trigger::SetAside))
                    .await
            }
            WorkOrder::AlertFailure { project, problem, ticket, message } => {
                keeper
                    .hold(self.say(project, problem, ticket.as_ref(), LogKind::Block, message))
                    .await
            }
            WorkOrder::ProjectComplete { project, completion, message } => {
                keeper.hold(self.say(project, completion, None, LogKind::Info, message)).await
            }
        }
    }

    async fn dispatch(
        &self,
        id: &TicketId,
        before: &Portfolio,
        load: &Load,
    ) -> Result<Carried, Refusal> {
        let Some(scan) = Scan::before_starting(before, id) else { return Ok(Carried::Done) };
        let mut portfolio = before.clone();
        self.scan(&mut portfolio, scan).await?;
        if let Some(key) = portfolio.still_ready(id, before, load, self.policy()) {
            self.take_in(key).await?;
        }
        Ok(Carried::Done)
    }

    async fn look_for_order(&self, name: Alias, trigger: Trigger) -> Result<Carried, Refusal> {
        let report = self.look(name, trigger).await.report;
        match report.outcome {
            Outcome::Noop(Noop::Busy | Noop::Stopped | Noop::UsageLimit) => Ok(Carried::NotNow),
            Outcome::Error | Outcome::PreCheckError => Err(Refusal::Declined(report)),
            _ => Ok(Carried::Done),
        }
    }

    /// Tells of something once: in the log, on the route for notices, and on its ticket if it has one.
    pub(crate) async fn say(
        &self,
        project: &ProjectId,
        what: &Digest,
        ticket: Option<&TicketId>,
        kind: LogKind,
        message: &str,
    ) -> Result<Carried, Refusal> {
        self.check_stop(None).await?;
        if let Some((notice, key)) =
            self.edit_index(|it| it.unsaid(project, what, kind, message)).await?
        {
            if let Some(ticket) = ticket {
                self.keep_notice(notice.clone(), Some((ticket.clone(), key))).await?;
            }
            self.keep_notice(notice, None).await?;
            self.send_notices(true).await;
            self.log_project(project, kind, message, Some(what)).await?;
        }
        Ok(Carried::Done)
    }

    /// Adds to a project's log, unless it is something that is said `once` and has been.
    pub(super) async fn log_project(
        &self,
        project: &ProjectId,
        kind: LogKind,
        message: &str,
        once: Option<&Digest>,
    ) -> PortResult<()> {
        self.edit_index(|it| it.log(project, kind, self.settings.line(message), once, self.now()))
            .await
    }
}
