//! What is remembered about a ticket.

use serde::{Deserialize, Serialize};

use super::{Alias, Item};
use crate::{
    facts::{Role, Ticket},
    id::{TicketId, TicketKey, UserId},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TicketRecord {
    pub key: TicketKey,
    /// Unknown until the tracker has been asked.
    pub id: Option<TicketId>,
    pub url: Option<String>,
    pub title: Option<String>,
    pub role: Option<Role>,
    pub holder: Option<Holder>,
    /// A move, from one role to another, that has yet to get its comment.
    #[serde(default)]
    pub untold: Option<(Role, Role)>,
}

/// Who the ticket was assigned to when workon took it on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Holder {
    Nobody,
    User(UserId),
}

impl Item {
    /// Ties it to a ticket that has not been read yet.
    pub(crate) fn name_ticket(&mut self, key: &TicketKey) -> &mut TicketRecord {
        self.add_alias(&Alias::TicketKey(key.clone()));
        self.ticket.get_or_insert_with(|| TicketRecord {
            key: key.clone(),
            id: None,
            url: None,
            title: None,
            role: None,
            holder: None,
            untold: None,
        })
    }

    pub(crate) fn see_ticket(&mut self, ticket: &Ticket, title: String, role: Option<Role>) {
        self.add_alias(&Alias::TicketId(ticket.id.clone()));
        let record = self.name_ticket(&ticket.key);
        record.key = ticket.key.clone();
        record.id = Some(ticket.id.clone());
        record.url = Some(ticket.url.clone());
        record.title = Some(title);
        record.role = role;
    }
}
