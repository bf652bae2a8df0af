//! Why an item needs a person.

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    id::{Digest, Sha},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Block {
    /// What failed, on one line.
    pub summary: String,
    /// The agent's question, which goes back to it with the answer.
    #[serde(default)]
    pub question: Option<String>,
    /// When it was raised.
    #[serde(default)]
    pub since: Option<Timestamp>,
    /// The head that it was first blocked on.
    pub head: Option<Sha>,
    /// The exact problem that was given up on. While it stands, no agent runs for it.
    pub subject: Digest,
    /// The pull request as last judged. While it stands, a tick does not judge it again.
    pub fingerprint: Option<Digest>,
    /// What people had said when it was raised. It is stored before the message is sent.
    pub mark: Option<Bookmark>,
}

/// A place in what people have said on a ticket or a pull request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The id of the newest comment that would have been an answer.
    pub last_answer: Option<String>,
    /// When that was written, in case it is deleted.
    #[serde(default)]
    pub answered_at: Option<Timestamp>,
    /// The ticket's title and description.
    pub wording: Option<Digest>,
    /// The service's time then. A lagging read may have lacked something older.
    #[serde(default)]
    pub read_at: Option<Timestamp>,
}
