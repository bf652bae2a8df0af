//! Why a check failed, and the part of its log that shows it.

mod excerpt;
mod log;
mod signs;
#[cfg(test)]
mod tests;

use std::{fmt::Write as _, sync::Arc};

use self::log::LogStep;
use crate::{
    dialect::ForgeDialect,
    facts::{Check, Conclusion, Evidence},
    redact::Redactor,
};

/// What a failed check comes down to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// What kind of failure it is.
    pub failure: Failure,
    /// The at most 32 KiB of the log that are likeliest to explain it, without secrets.
    pub excerpt: String,
    /// Whether the job ran, and there is no log of it.
    pub lacks_log: bool,
    /// The whole log as a person would see it, without secrets.
    pub log: Option<Arc<str>>,
}

impl Diagnosis {
    /// About `room` bytes of the excerpt, for a person.
    pub(crate) fn gist(&self, room: usize) -> String {
        let error = signs::code_error(&self.excerpt).map(|at| (0, at));
        excerpt::of(&[LogStep::of(&self.excerpt)], error, room)
    }
}

/// A kind of failure. The text is a short noun phrase for a person, such as "a network error".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Running it again may be enough.
    Flaky(&'static str),
    /// No change to the code can mend it.
    NotOurs(&'static str),
    /// A compiler, a test or a linter objects.
    Code,
    /// Nothing was recognised.
    Unknown,
}

/// Works out why a check failed.
pub fn diagnose(
    check: &Check,
    evidence: &Evidence,
    forge: ForgeDialect,
    redactor: &Redactor,
) -> Diagnosis {
    let remarks = log::clean(&remarks(evidence), redactor);
    let log = log::clean(evidence.log.as_deref().unwrap_or_default(), redactor);
    let has_log = !log.trim().is_empty();
    let (shown, excerpt) = if has_log {
        read_log(&log, forge)
    } else {
        (read_remarks(evidence, &remarks), excerpt::start(&remarks))
    };

    let failed_step = evidence.steps.iter().find(|step| step.failed);
    let never_started =
        check.run().is_some() && !check.is_whole_run() && evidence.steps.is_empty() && !has_log;
    let failure = match (check.conclusion, signs::of_the_runner(&remarks)) {
        (Some(Conclusion::TimedOut), _) => Failure::Flaky("a timeout"),
        (Some(Conclusion::Cancelled), runner) => runner.unwrap_or(Failure::Flaky("a cancellation")),
        (Some(Conclusion::ActionRequired), _) => Failure::NotOurs("a step that needs a person"),
        (Some(Conclusion::StartupFailure), runner) => {
            runner.unwrap_or(Failure::NotOurs("a workflow that could not start"))
        }
        (_, Some(runner)) if !(has_log && shown == Failure::Code) => runner,
        _ if shown != Failure::Unknown => shown,
        _ if never_started => Failure::NotOurs("a job that never started (usually billing)"),
        _ if failed_step.is_some_and(|step| signs::moves_files(&step.name)) => signs::TRANSFER,
        _ => Failure::Unknown,
    };
    let lacks_log = evidence.log.is_none() && !evidence.steps.is_empty();
    Diagnosis { failure, excerpt, lacks_log, log: has_log.then(|| log.into()) }
}

/// An error in the code counts in any step that failed. Anything else counts only in the first,
/// since later steps often fail for want of what it should have made.
fn read_log(log: &str, forge: ForgeDialect) -> (Failure, String) {
    let steps = log::failed_steps(log, forge.log);
    let code = |(n, step): (usize, &LogStep<'_>)| Some((n, signs::code_error(step.output)?));
    let first = steps.first().map_or("", |step| step.output);
    let (failure, error) = match steps.iter().enumerate().find_map(code) {
        Some(error) => (Failure::Code, error),
        None => match signs::other_error(first) {
            Some((failure, at)) => (failure, (0, at)),
            None => (Failure::Unknown, (0, signs::best_guess(first))),
        },
    };
    (failure, excerpt::of(&steps, Some(error), excerpt::ROOM))
}

fn read_remarks(evidence: &Evidence, remarks: &str) -> Failure {
    let in_code = evidence.annotations.iter().any(|it| it.line.is_some() && !it.path.is_empty());
    if in_code || signs::code_error(remarks).is_some() {
        return Failure::Code;
    }
    signs::other_error(remarks).map_or(Failure::Unknown, |(failure, _)| failure)
}

/// The annotations, then the summary, which can be long enough to crowd them out.
fn remarks(evidence: &Evidence) -> String {
    let mut text = String::new();
    for annotation in &evidence.annotations {
        let _ = match (annotation.path.as_str(), annotation.line) {
            ("", _) => Ok(()),
            (path, Some(line)) => write!(text, "{path}:{line}: "),
            (path, None) => write!(text, "{path}: "),
        };
        text.extend([&annotation.message, "\n"]);
    }
    text + &evidence.summary
}
