//! The fragment `Tally`.

use serde::Deserialize;
use workon_core::{
    facts::Tally,
    id::{Branch, PrNumber, Sha},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counted {
    number: PrNumber,
    state: String,
    is_in_merge_queue: bool,
    head_ref_oid: Sha,
    base_ref_name: Branch,
    status_check_rollup: Option<Rollup>,
}

#[derive(Deserialize)]
struct Rollup {
    contexts: Counts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    check_run_counts_by_state: Option<Vec<Count>>,
    status_context_counts_by_state: Option<Vec<Count>>,
}

#[derive(Deserialize)]
struct Count {
    state: String,
    count: usize,
}

impl From<Counted> for (PrNumber, Tally) {
    fn from(pr: Counted) -> Self {
        let (mut running, mut passed, mut failed) = (0, 0, 0);
        let lists = pr.status_check_rollup.into_iter().flat_map(|Rollup { contexts }| {
            [contexts.check_run_counts_by_state, contexts.status_context_counts_by_state]
        });
        for Count { state, count } in lists.flatten().flatten() {
            *match state.as_str() {
                "EXPECTED" | "IN_PROGRESS" | "PENDING" | "QUEUED" | "WAITING" => &mut running,
                "NEUTRAL" | "SKIPPED" | "SUCCESS" => &mut passed,
                _ => &mut failed,
            } += count;
        }
        let (open, queued) = (pr.state == "OPEN", pr.is_in_merge_queue);
        let (head, base) = (pr.head_ref_oid, pr.base_ref_name);
        (pr.number, Tally { open, queued, head, base, running, passed, failed })
    }
}
