//! What the agent did in each of an item's runs.

use std::{io, process::Command};

use workon_core::{
    id::ItemId,
    item::Status,
    ports::{PortError, PortResult},
};
pub use workon_local::{EntryKind, TranscriptEntry, TranscriptFile, Transcripts};

use crate::Workon;

impl Workon {
    /// The agent runs of an item that left a transcript on this machine, oldest first.
    pub async fn transcripts(&self, item: &ItemId) -> io::Result<Vec<TranscriptFile>> {
        let (transcripts, item) = (self.transcript_folder()?, item.clone());
        tokio::task::spawn_blocking(move || transcripts.list(&item)).await?
    }

    /// One of those runs, by its [`id`](TranscriptFile::id), as far as it has come.
    pub async fn transcript(
        &self,
        item: &ItemId,
        run: &str,
    ) -> io::Result<Option<Vec<TranscriptEntry>>> {
        let (transcripts, item, run) = (self.transcript_folder()?, item.clone(), run.to_owned());
        tokio::task::spawn_blocking(move || transcripts.read(&item, &run)).await?
    }

    /// The command that opens the agent's own conversation in the worktree of an item that was
    /// [taken](crate::Operator::take). It is not confined.
    pub async fn open_conversation(&self, taken: &Status) -> PortResult<Command> {
        let record = self.engine().ports().store.get(&taken.id).await?;
        let (record, worktree) = (record.zip(taken.worktree.as_ref()))
            .ok_or_else(|| PortError::not_found(format!("{} has no worktree here", taken.name)))?;
        let profile = record.item.profile(self.engine().policy());
        self.agent.with_profile(profile.as_deref())?.reopen(
            &taken.id,
            record.item.memory(),
            worktree,
        )
    }

    fn transcript_folder(&self) -> io::Result<Transcripts> {
        let home = self.config().home.as_deref();
        home.map(Transcripts::new).ok_or_else(|| io::Error::other(crate::Error::NoHome))
    }
}
