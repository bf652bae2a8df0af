//! Checks of everything that a run will need. They write to no service and run no model.

mod gather;
mod github;
mod linear;
mod local;
#[cfg(test)]
pub(crate) mod tests;

use std::path::{Path, PathBuf};

use serde::Serialize;
use workon_core::{
    id::{Branch, RepoSlug},
    ports::{PortError, PortResult},
};
use workon_github::{Grant, Survey};
use workon_linear::Workspace;
use workon_local::{AgentKind, Protection};

use crate::config::{Config, Environment};

/// One thing that was checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about, such as `git` or `github`.
    pub subject: &'static str,
    /// How it stands.
    pub level: Level,
    /// What was found.
    pub message: String,
    /// What to do about it. Every warning and failure has one.
    pub remedy: Option<String>,
}

/// How a [`Finding`] stands, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// All is well.
    Ok,
    /// Runs work, but perhaps not as intended.
    Warning,
    /// Runs will fail.
    Failure,
}

/// Checks the config, this machine, and what the credentials may do in GitHub and Linear.
///
/// `file` is as for [`Config::load`]. Whatever goes wrong is a finding.
pub async fn examine(file: Option<&Path>, environment: &Environment) -> Vec<Finding> {
    match gather::facts(file, environment).await {
        Ok(facts) => judge(&facts),
        Err(error) => {
            let mut report = Report::default();
            report.about("config").error(error, "correct it, and run `workon doctor` again");
            report.findings
        }
    }
}

/// All that the rules go by.
struct Facts {
    config: Config,
    store: PortResult<StoreFacts>,
    git: PortResult<(u32, u32)>,
    agent: PortResult<AgentFacts>,
    /// `None` if confinement is off, or this system has none.
    protection: Option<Protection>,
    /// The programs of `setup` and `verify` that a command, run as they are, did not find.
    missing_programs: PortResult<Vec<String>>,
    /// An error if there is no GitHub credential at all.
    repos: PortResult<Vec<(RepoSlug, PortResult<RepoFacts>)>>,
    /// `None` without a key.
    workspace: Option<PortResult<Workspace>>,
}

struct StoreFacts {
    unreadable: Vec<PortError>,
    killed: bool,
}

struct AgentFacts {
    kind: AgentKind,
    program: PathBuf,
    may_sign_in: bool,
}

struct RepoFacts {
    survey: Survey,
    grant: Grant,
    /// The configured base, if it does not exist.
    missing_base: Option<Branch>,
    /// What came of reading the checks of the base's tip.
    checks: PortResult<()>,
    /// The people whom the config names and who may not push, each with the setting.
    outsiders: Vec<(&'static str, String)>,
}

fn judge(facts: &Facts) -> Vec<Finding> {
    let mut report = Report::default();
    local::judge(facts, &mut report);
    github::judge(facts, &mut report);
    linear::judge(facts, &mut report);
    local::judge_daemon(&facts.config, &mut report);
    report.findings
}

#[derive(Default)]
struct Report {
    subject: &'static str,
    findings: Vec<Finding>,
}

impl Report {
    fn about(&mut self, subject: &'static str) -> &mut Self {
        self.subject = subject;
        self
    }

    fn ok(&mut self, message: impl Into<String>) {
        self.add(Level::Ok, message.into(), None);
    }

    fn warn(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Warning, message.into(), Some(remedy.into()));
    }

    fn fail(&mut self, message: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Failure, message.into(), Some(remedy.into()));
    }

    /// An error's own remedy is its second clause or sentence. `otherwise` is for one without.
    fn error(&mut self, error: impl ToString, otherwise: &str) {
        let error = error.to_string();
        let (cause, remedy) =
            error.split_once("; ").or(error.split_once(". ")).unwrap_or((&error, otherwise));
        self.fail(cause, remedy);
    }

    fn add(&mut self, level: Level, message: String, remedy: Option<String>) {
        let finding = Finding { subject: self.subject, level, message, remedy };
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}
