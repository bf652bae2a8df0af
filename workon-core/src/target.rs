//! What a person can name on the command line.

use std::fmt;

use crate::id::{PrRef, TicketKey};

/// A ticket or a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A ticket.
    Ticket(TicketKey),
    /// A pull request.
    Pr(PrRef),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ticket(key) => key.fmt(f),
            Self::Pr(pr) => pr.fmt(f),
        }
    }
}
