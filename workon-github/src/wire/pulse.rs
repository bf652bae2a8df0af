//! The fragment `Pulse`, which the feed and the snapshot both read.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::Value;
use workon_core::{
    Timestamp,
    facts::{Mergeable, Pulse},
    id::{Branch, Digest, PrNumber, Sha},
};

/// Times have whole seconds, so two changes this close can share one.
const RESOLUTION: TimeDelta = TimeDelta::seconds(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Signs {
    pub number: PrNumber,
    updated_at: Timestamp,
    mergeable: Mergeability,
    merge_state_status: String,
    state: String,
    pub is_draft: bool,
    pub is_in_merge_queue: bool,
    pub head_ref_oid: Sha,
    pub base_ref_name: Branch,
    check_signs: Value,
    thread_signs: Value,
    reaction_signs: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Mergeability {
    Mergeable,
    Conflicting,
    #[serde(other)]
    Unknown,
}

impl Signs {
    /// For all but admins, this is the only sign of a strict classic rule.
    pub fn must_update(&self) -> bool {
        self.merge_state_status == "BEHIND"
    }

    pub fn pulse(&self, read_at: Timestamp) -> Pulse {
        // GitHub promises no order for a commit's checks.
        let lists = self.check_signs["contexts"].as_object().into_iter().flat_map(|it| it.values());
        let mut checks: Vec<_> =
            lists.filter_map(Value::as_array).flatten().map(Value::to_string).collect();
        checks.sort_unstable();
        let comments = self.reaction_signs["nodes"].as_array().into_iter().flatten();
        let groups = comments.filter_map(|comment| comment["reactionGroups"].as_array()).flatten();
        let thumbs = groups.filter(|group| group["content"] == "THUMBS_UP");
        let thumbs = thumbs.map(|group| group["createdAt"].to_string());
        let own = [
            format!("{} {} {}", self.state, self.is_draft, self.is_in_merge_queue),
            self.head_ref_oid.to_string(),
            self.base_ref_name.to_string(),
            self.thread_signs.to_string(),
        ];
        Pulse {
            updated_at: self.updated_at,
            fresh: read_at - self.updated_at <= RESOLUTION,
            digest: Digest::of(own.into_iter().chain(checks).chain(thumbs)),
            must_update: self.must_update(),
            mergeable: match self.mergeable {
                Mergeability::Mergeable => Mergeable::Clean,
                Mergeability::Conflicting => Mergeable::Conflicting,
                Mergeability::Unknown => Mergeable::Unknown,
            },
        }
    }
}
