//! Showing on a ticket that it waits for a person, and taking that back.

use serde::{Deserialize, Serialize};

use crate::{
    engine::{Fault, Session},
    facts::{Role, Ticket},
    id::StateId,
    log::LogKind,
    ports::TicketUpdate,
    write::Write,
};

/// In order of preference.
const PARKING: [Role; 2] = [Role::AwaitingExternal, Role::Paused];

/// A project's ticket that waits for an answer. The escalation's comment is its hand-off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parked {
    /// Where it goes back to, unless it stayed where it was.
    from: Option<StateId>,
    /// Whether the move is known to be made. It is stored first, so that a crash loses no way back.
    pub done: bool,
}

impl Session<'_> {
    pub(crate) async fn park_ticket(&mut self) -> Result<(), Fault> {
        if self.item.blocks.is_empty() || self.item.parking.as_ref().is_some_and(|it| it.done) {
            return Ok(());
        }
        let from = match self.move_aside().await {
            Err(Fault::Port(error)) if error.is_lasting() => {
                self.log(LogKind::Error, format!("could not park the ticket: {error}"));
                None
            }
            result => result?,
        };
        self.item.parking = Some(Parked { from, done: true });
        self.save_at_rest().await
    }

    async fn move_aside(&mut self) -> Result<Option<StateId>, Fault> {
        let (ticket, roles) = (self.ticket_again().await?, &self.policy.roles);
        if !matches!(roles.of(&ticket), Some(Role::Available | Role::InProgress | Role::InReview)) {
            return Ok(self.item.parking.take().and_then(|parked| parked.from));
        }
        let Some(state) = PARKING.into_iter().find_map(|role| roles.state(&ticket, role)) else {
            let stays = &ticket.state.name;
            let message = format!(
                "the ticket needs a person and stays {stays}, since its team has no state that \
                 [linear.roles] maps to awaiting_external or paused"
            );
            self.log(LogKind::Error, message);
            return Ok(None);
        };
        let from = Some(ticket.state.id.clone());
        self.item.parking = Some(Parked { from: from.clone(), done: false });
        self.save().await?;
        self.move_ticket(&ticket, &state.id).await.map(|()| from)
    }

    /// Puts a parked ticket back once nothing blocks it.
    pub(crate) async fn unpark_if_clear(&mut self) -> Result<(), Fault> {
        let looks_only = matches!(self.errand, crate::engine::Errand::Tick(look) if look.dry_run);
        if self.item.blocks.is_empty() && !looks_only { self.unpark().await } else { Ok(()) }
    }

    /// Puts a parked ticket back where it was, unless a person has moved it since.
    pub(crate) async fn unpark(&mut self) -> Result<(), Fault> {
        if let Some(from) = self.item.parking.as_ref().and_then(|parked| parked.from.clone()) {
            let ticket = self.ticket_again().await?;
            if self.is_parked(&ticket) && !ticket.archived {
                self.move_ticket(&ticket, &from).await?;
            }
        }
        self.item.parking = None;
        Ok(())
    }

    /// Whether the ticket is where workon parked it.
    pub(crate) fn is_parked(&self, ticket: &Ticket) -> bool {
        let role = self.policy.roles.of(ticket);
        self.item.parking.is_some() && role.is_some_and(|role| PARKING.contains(&role))
    }

    async fn move_ticket(&mut self, ticket: &Ticket, to: &StateId) -> Result<(), Fault> {
        let Some(state) = ticket.team_states.iter().find(|state| state.id == *to) else {
            return Ok(());
        };
        self.write(&Write::Update(TicketUpdate { state: Some(to.clone()), assignee: None }))
            .await?;
        self.ticket_again().await?;
        let (from, to) = (&ticket.state.name, &state.name);
        self.log(LogKind::Transition, format!("the ticket moved from {from} to {to}"));
        Ok(())
    }
}
