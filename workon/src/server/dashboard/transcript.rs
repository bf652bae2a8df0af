//! An item's agent runs, and the part of one's transcript that fits on a page.

use std::{io, sync::Arc};

use tokio::sync::Mutex;
use workon_core::{
    Timestamp,
    id::ItemId,
    ports::{RunRecord, Usage},
};

use crate::{EntryKind, TranscriptEntry, TranscriptFile, Workon};

const PAGE: usize = 60;
/// The most bytes shown of the prompt, and of any other entry.
const LONGEST_PROMPT: usize = 64 << 10;
const LONGEST_ENTRY: usize = 4 << 10;

/// One agent run. One that is under way has no record yet, and one from elsewhere no transcript.
pub(super) struct Run {
    pub task: String,
    pub at: Timestamp,
    pub usage: Option<Usage>,
    pub transcript: Option<String>,
}

/// Pairs each record with the last transcript of its task that began before it. Newest first.
pub(super) fn runs(records: Vec<RunRecord>, files: &[TranscriptFile]) -> Vec<Run> {
    let mut files = files.iter().peekable();
    let unpaid = |file: &TranscriptFile| Run {
        task: file.task.clone(),
        at: file.started_at,
        usage: None,
        transcript: Some(file.id.clone()),
    };
    let mut runs: Vec<Run> = Vec::new();
    for record in records {
        let (task, usage, before) = (record.task.to_string(), Some(record.usage), runs.len());
        while let Some(file) = files.next_if(|file| file.started_at <= record.at) {
            runs.push(unpaid(file));
            // Names have whole seconds, so the next run may seem to begin before this one ends.
            if file.task == task && file.started_at.timestamp() == record.at.timestamp() {
                break;
            }
        }
        match runs[before..].iter_mut().rfind(|run| run.task == task) {
            Some(run) => run.usage = usage,
            None => runs.push(Run { task, at: record.at, usage, transcript: None }),
        }
    }
    runs.extend(files.map(unpaid));
    runs.reverse();
    runs
}

/// One page of a transcript. Page 0 is its end.
pub(super) struct Excerpt {
    pub file: TranscriptFile,
    pub page: usize,
    pub has_earlier: bool,
    pub prompt: Option<TranscriptEntry>,
    pub entries: Vec<TranscriptEntry>,
}

/// The excerpt last made, so that an open page does not have its transcript parsed at each poll.
#[derive(Default)]
pub(super) struct Excerpts(Mutex<Option<Arc<Excerpt>>>);

impl Excerpts {
    pub async fn get(
        &self,
        workon: &Workon,
        item: &ItemId,
        file: &TranscriptFile,
        page: usize,
    ) -> io::Result<Arc<Excerpt>> {
        let mut last = self.0.lock().await;
        if let Some(last) = last.as_ref().filter(|last| (&last.file, last.page) == (file, page)) {
            return Ok(last.clone());
        }
        let all = workon.transcript(item, &file.id).await?.unwrap_or_default();
        let mut all = all.into_iter().peekable();
        let prompt = all.next_if(|entry| entry.kind == EntryKind::Prompt);
        let page = page.min(all.len().saturating_sub(1) / PAGE);
        let end = all.len() - page * PAGE;
        let entries = all.take(end).skip(end.saturating_sub(PAGE));
        let excerpt = Excerpt {
            file: file.clone(),
            page,
            has_earlier: end > PAGE,
            prompt: prompt.map(|prompt| clipped(prompt, LONGEST_PROMPT)),
            entries: entries.map(|entry| clipped(entry, LONGEST_ENTRY)).collect(),
        };
        Ok(last.insert(Arc::new(excerpt)).clone())
    }
}

fn clipped(mut entry: TranscriptEntry, most: usize) -> TranscriptEntry {
    let (kept, cut) = entry.text.split_at(entry.text.floor_char_boundary(most));
    if !cut.is_empty() {
        entry.text = format!("{kept}\n[{} more bytes are in the file]", cut.len());
    }
    entry
}
