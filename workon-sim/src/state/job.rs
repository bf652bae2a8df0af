//! What a story says about checks.

use std::{sync::Arc, time::Duration};

use workon_core::{
    facts::{Annotation, Conclusion, Evidence, JobStep},
    id::{Branch, Sha},
};

use super::{File, Tree};

/// A check to report. Unless told otherwise it is a job of the workflow `CI`, and ends at once.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job {
    pub(crate) name: String,
    pub(crate) reporter: Reporter,
    pub(crate) conclusion: Option<Conclusion>,
    pub(crate) evidence: Evidence,
    pub(crate) takes: Duration,
    pub(crate) new_run: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reporter {
    Workflow { name: String, trigger: String },
    App(String),
    Status,
}

impl Job {
    /// One that runs until a check of the same name is reported.
    pub fn running(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            reporter: Reporter::Workflow { name: "CI".into(), trigger: "pull_request".into() },
            conclusion: None,
            evidence: Evidence::default(),
            takes: Duration::ZERO,
            new_run: false,
        }
    }

    /// One that ends this way, with no steps and no log, as a job that never started does.
    pub fn ended(name: &str, conclusion: Conclusion) -> Self {
        Self { conclusion: Some(conclusion), ..Self::running(name) }
    }

    /// One that passes.
    pub fn passed(name: &str) -> Self {
        Self::ended(name, Conclusion::Success)
    }

    /// One whose second step fails, with this log.
    pub fn failed(name: &str, log: &str) -> Self {
        let steps = [("Set up job", false), (&*format!("Run {name}"), true)];
        Self::ended(name, Conclusion::Failure).steps(&steps).log(log)
    }

    /// Gives it a log.
    pub fn log(mut self, log: &str) -> Self {
        self.evidence.log = Some(log.to_owned());
        self
    }

    /// Gives it exactly these steps, each with whether it failed.
    pub fn steps(mut self, steps: &[(&str, bool)]) -> Self {
        let step = |&(name, failed): &(&str, bool)| JobStep { name: name.to_owned(), failed };
        self.evidence.steps = steps.iter().map(step).collect();
        self
    }

    /// Adds a failure annotation.
    pub fn annotation(mut self, path: &str, line: u32, message: &str) -> Self {
        let (path, message) = (path.to_owned(), message.to_owned());
        self.evidence.annotations.push(Annotation { path, line: Some(line), message });
        self
    }

    /// Gives it a summary, which for a commit status is the description.
    pub fn summary(mut self, summary: &str) -> Self {
        self.evidence.summary = summary.to_owned();
        self
    }

    /// Keeps it running for this long first.
    pub fn takes(self, takes: Duration) -> Self {
        Self { takes, ..self }
    }

    /// Puts it in another workflow, which `trigger` started.
    pub fn workflow(self, name: &str, trigger: &str) -> Self {
        Self { reporter: Reporter::Workflow { name: name.into(), trigger: trigger.into() }, ..self }
    }

    /// Starts a new run of its workflow, rather than joining the commit's latest.
    pub fn in_new_run(self) -> Self {
        Self { new_run: true, ..self }
    }

    /// Makes it another app's check run, which has no log and cannot be run again.
    pub fn by_app(self, app: &str) -> Self {
        Self { reporter: Reporter::App(app.to_owned()), ..self }
    }

    /// Makes it a commit status.
    pub fn as_status(self) -> Self {
        Self { reporter: Reporter::Status, ..self }
    }
}

/// A commit that CI is asked to build.
#[derive(Clone, Copy, Debug)]
pub struct Build<'a> {
    /// The branch that it was pushed to.
    pub branch: &'a Branch,
    /// The commit.
    pub sha: &'a Sha,
    /// 1 for a push, and one more for each rerun.
    pub attempt: u32,
    pub(crate) tree: &'a Tree,
}

impl Build<'_> {
    /// The text of one of the commit's files.
    pub fn file(&self, path: &str) -> Option<String> {
        self.tree.get(path).map(File::text)
    }
}

pub(crate) type CiScript = Arc<dyn Fn(Build<'_>) -> Vec<Job> + Send + Sync>;
