//! What can go wrong, and what a person can do about it.

use std::path::Path;

use workon_core::ports::{ErrorKind, PortError};

use crate::{FORMAT_VERSION, MAX_TEXT_BYTES, sqlite};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// A failure. Its text follows "the store at PATH".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "has format {0}, and this workon knows formats up to {FORMAT_VERSION}. Upgrade workon; \
         the store was not changed"
    )]
    Newer(i64),
    #[error("is another program's database. Choose another place; the file was not changed")]
    Foreign,
    #[error(
        "is damaged or is not a database ({0}). Restore it from a backup, or move it and its -wal \
         and -shm files aside to start a new one"
    )]
    Damaged(String),
    #[error("is locked by another process. Try again, or end the process that holds it")]
    Locked,
    #[error("cannot grow, because its disk is full. Free some space; what was stored is intact")]
    Full,
    #[error("cannot be opened for writing ({0}). Check the path, and its owner and permissions")]
    Inaccessible(String),
    #[error("failed ({0}). Check that its disk is working and has space, then try again")]
    Failed(String),
    #[error(
        "holds {what} in a form that this workon cannot read ({cause}). Upgrade workon, or \
         restore the store from a backup"
    )]
    Unreadable { what: String, cause: serde_json::Error },
    #[error("cannot keep a value that has no JSON form ({0})")]
    Unwritable(serde_json::Error),
    #[error("keeps values of up to {MAX_TEXT_BYTES} bytes, and was given one of {0}")]
    TooLarge(usize),
    #[error("already knows {alias} as item {owner}, so item {item} cannot have that name too")]
    AliasTaken { alias: String, owner: String, item: String },
    #[error("is closed")]
    Closed,
}

impl Fault {
    /// The port's error for this fault in the store at `path`.
    pub(crate) fn at(&self, path: &Path) -> PortError {
        let kind = match self {
            Self::Locked | Self::Full | Self::Failed(_) | Self::Closed => ErrorKind::Transient,
            Self::Newer(_) | Self::Foreign | Self::Damaged(_) | Self::Inaccessible(_) => {
                ErrorKind::Misconfigured
            }
            Self::Unreadable { .. }
            | Self::Unwritable(_)
            | Self::TooLarge(_)
            | Self::AliasTaken { .. } => ErrorKind::Refused,
        };
        PortError { kind, message: format!("the store at {} {self}", path.display()) }
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(error) => sqlite::fault(error.as_ref()),
            sqlx::Error::Configuration(cause) => Self::Inaccessible(cause.to_string()),
            sqlx::Error::RowNotFound
            | sqlx::Error::ColumnDecode { .. }
            | sqlx::Error::Decode(_) => Self::Damaged(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::Full,
            _ => Self::Inaccessible(error.to_string()),
        }
    }
}
