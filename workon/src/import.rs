//! Reading the state files of the `workon-event` skill.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::Error as _};
use workon_core::{
    event::{EventType, parse_time},
    id::{Branch, CheckId, FeedbackKey, PrNumber, RepoSlug, TicketKey},
    item::{Handover, PhaseName, SetupStep},
};

/// The largest state file that is read.
pub const MAX_STATE_BYTES: usize = 1 << 20;

/// Why a state file cannot be imported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// It is larger than [`MAX_STATE_BYTES`].
    #[error("it is over 1 MiB, which no state file is")]
    TooLarge,
    /// It is not JSON.
    #[error("it is not JSON: {0}")]
    NotJson(#[source] serde_json::Error),
    /// One of its fields is missing or wrong.
    #[error(transparent)]
    Field(#[from] serde_path_to_error::Error<serde_json::Error>),
    /// Its `lastAddressedCommentISO` is no time.
    #[error("lastAddressedCommentISO: {0:?} is not an RFC 3339 time")]
    Time(String),
    /// Its phase calls for a pull request, and it names none.
    #[error("phase {0} needs both prNumber and repoSlug")]
    NoPullRequest(PhaseName),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    ticket_id: TicketKey,
    worktree_path: Option<PathBuf>,
    branch_name: Option<Branch>,
    base_branch: Option<Branch>,
    repo_slug: Option<RepoSlug>,
    #[serde(default, deserialize_with = "id")]
    pr_number: Option<u64>,
    phase: PhaseName,
    #[serde(default)]
    convergence_comment_posted: bool,
    last_handled_event_ts: Option<String>,
    last_handled_event_type: Option<EventType>,
    #[serde(rename = "lastAddressedCommentISO")]
    last_addressed_comment_iso: Option<String>,
    #[serde(default)]
    last_addressed_comment_ids: Vec<FeedbackKey>,
    ticket_transitioned_to_in_progress: Option<bool>,
    agentic_label_applied: Option<bool>,
    codex_review_invited: Option<bool>,
    ticket_transitioned_to_in_review: Option<bool>,
    #[serde(default, deserialize_with = "id")]
    last_retried_check_run_id: Option<u64>,
    #[serde(default, deserialize_with = "id")]
    last_fixed_check_run_id: Option<u64>,
    teardown: Option<TeardownProgress>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TeardownProgress {
    final_comment_posted: Option<bool>,
}

/// Reads a state file, for [`Operator::import`](crate::Operator::import).
pub fn parse(bytes: &[u8]) -> Result<Handover, ImportError> {
    if bytes.len() > MAX_STATE_BYTES {
        return Err(ImportError::TooLarge);
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut json: serde_json::Value =
        serde_json::from_slice(bytes).map_err(ImportError::NotJson)?;
    // Fields that are not set yet are written as null or as "".
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    let file: File = serde_path_to_error::deserialize(&json)?;
    let past_setup = file.phase != PhaseName::Setup;
    let has_pr = file.pr_number.is_some() && file.repo_slug.is_some();
    if !has_pr && (file.pr_number.is_some() || past_setup) {
        return Err(ImportError::NoPullRequest(file.phase));
    }
    let handled =
        file.last_addressed_comment_iso.map(|it| parse_time(&it).ok_or(ImportError::Time(it)));
    let done = [
        None,
        file.agentic_label_applied,
        file.codex_review_invited,
        file.ticket_transitioned_to_in_review,
    ];
    let left =
        SetupStep::ALL.into_iter().zip(done).filter(|(_, done)| !past_setup && *done != Some(true));
    let told = file.teardown.and_then(|it| it.final_comment_posted) == Some(true);

    let mut it = Handover::new(file.ticket_id);
    it.claimed = file.ticket_transitioned_to_in_progress.unwrap_or(past_setup);
    (it.repo, it.pr) = (file.repo_slug, file.pr_number.map(PrNumber));
    (it.branch, it.base, it.worktree) = (file.branch_name, file.base_branch, file.worktree_path);
    (it.setup, it.converged) =
        (left.map(|(step, _)| step).collect(), file.convergence_comment_posted);
    it.ended = (file.phase == PhaseName::Teardown).then_some(told);
    it.handled = handled.transpose()?.map(|time| (time, file.last_addressed_comment_ids));
    it.last_event = file.last_handled_event_type.zip(file.last_handled_event_ts);
    it.tried_ci_fix = file.last_fixed_check_run_id.is_some();
    it.rerun = file.last_retried_check_run_id.map(CheckId);
    Ok(it)
}

/// An id that may come as a number or as a string of digits.
fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let id = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
    match id {
        None if !value.is_null() => Err(D::Error::custom(format!("{value} is not an id"))),
        id => Ok(id),
    }
}
