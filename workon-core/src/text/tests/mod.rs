//! Snapshots of all that a person or the agent reads.

mod escalations;
mod posts;
mod prompts;

use super::prompt::CommandFailure;
use crate::{
    fixture::{sha, strings},
    item::Work,
};

/// The texts one after another, with a rule between them.
fn page(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().collect::<Vec<_>>().join("\n\n════════\n\n")
}

fn sync(conflicts: &[&str]) -> Work {
    let base = "main".parse().unwrap();
    Work::Sync { base, tip: sha(9), conflicts: strings(conflicts), rebase: false }
}

fn fix_ci(checks: &[&str]) -> Work {
    Work::FixCi { checks: strings(checks) }
}

fn failed_command() -> CommandFailure {
    CommandFailure { command: "make check".into(), output: "test cart::total ... FAILED\n".into() }
}
