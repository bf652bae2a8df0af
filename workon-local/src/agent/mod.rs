//! The coding agents that run on this machine.

mod claude;
mod codex;
mod command;
#[cfg(fuzzing)]
pub mod fuzzing;
mod memory;
mod prune;
mod state;
mod transcript;
mod transcripts;
mod verdict;

use std::{
    fs::File,
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use workon_core::{
    id::ItemId,
    ports::{Activity, Agent, AgentRun, Clock, Ending, PortError, PortResult, Task},
    redact::Redactor,
};

use self::transcript::Transcript;
pub use self::transcripts::{EntryKind, TranscriptEntry, TranscriptFile, Transcripts};
use crate::{
    AgentKind, Runner,
    excerpt::{Excerpt, shorten},
    runner::{Environment, Exit, Heard, Job, Stream, failed, private_folder},
    sandbox::Access,
};

/// The most bytes in a line of activity, and the most such lines in one run.
const LONGEST_ACTIVITY: usize = 160;
const MOST_ACTIVITY: usize = 10_000;

/// How many bytes from the end of stderr go into the account of a failure.
const STDERR_TAIL: usize = 2 << 10;

/// Disk space that is held during a run, so that one which fills the disk can still be recorded.
const RESERVE: usize = 4 << 20;

/// Runs Claude Code, Codex or any other program as the agent.
///
/// Each run leaves a redacted transcript in `<home>/transcripts/<item>/`. What an agent keeps
/// between an item's runs is in `<home>/agents/<item>/`. Transcripts are kept for 30 days, and
/// up to 1 GiB.
#[derive(Clone)]
pub struct LocalAgent {
    runner: Runner,
}

/// How one kind of agent is asked and understood. A value serves one run.
trait Dialect: Send {
    /// Completes the job, and puts what the agent needs in its state folder.
    fn prepare(&mut self, setting: &Setting<'_>, job: &mut Job) -> io::Result<()>;

    /// Takes in one line of stdout.
    fn hear(&mut self, line: &str, activity: &mut dyn FnMut(&str)) -> Heard;

    /// Says what came of it.
    fn conclude(self: Box<Self>, exit: Exit, stderr: &str) -> Outcome;
}

/// Where a run takes place.
struct Setting<'a> {
    runner: &'a Runner,
    /// The agent's own folder for this item.
    state: PathBuf,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Ran(AgentRun),
    /// The agent does not know the conversation that it was to go on with.
    Forgotten,
}

impl LocalAgent {
    /// Does no I/O: the agent is looked for when it is needed.
    pub fn new(runner: Runner) -> Self {
        Self { runner }
    }

    /// Which agent would run now, and its program.
    pub fn locate(&self) -> PortResult<(AgentKind, PathBuf)> {
        let Runner { settings, env, .. } = &self.runner;
        let on_path = |kind: AgentKind| Some((kind, env.which(&kind.to_string())?));
        let found = match (settings.kind, settings.command.first()) {
            (None, None) => on_path(AgentKind::Claude).or_else(|| on_path(AgentKind::Codex)).ok_or(
                "neither claude nor codex is on PATH; install one, or set agent.kind and \
                 agent.command"
                    .to_owned(),
            ),
            (Some(AgentKind::Command), None) => {
                Err("agent.kind is \"command\", so agent.command must name a program".to_owned())
            }
            (Some(kind), None) => on_path(kind).ok_or_else(|| {
                format!("{kind} is not on PATH; install it, or give its path in agent.command")
            }),
            (kind, Some(program)) => env
                .which(program)
                .map(|path| (kind.unwrap_or_else(|| kind_of(&path)), path))
                .ok_or_else(|| {
                    format!(
                        "cannot find a program {program:?}; install it, or correct agent.command"
                    )
                }),
        };
        found.map_err(PortError::misconfigured)
    }

    /// Whether this kind of agent has a login or a key to try. Only a run tells if that works.
    pub fn may_sign_in(&self, kind: AgentKind) -> bool {
        match kind {
            AgentKind::Claude => claude::may_sign_in(&self.runner.env),
            AgentKind::Codex => codex::may_sign_in(&self.runner.env),
            AgentKind::Command => true,
        }
    }

    async fn attempt(&self, task: &Task, activity: &Activity<'_>) -> PortResult<Outcome> {
        let Runner { home, settings, env, redactor, clock } = &self.runner;
        let (kind, program) = self.locate()?;
        let protection = self.runner.protection()?;
        let mut dialect = dialect(kind, task, &**clock);

        let home = std::path::absolute(home).map_err(failed("find workon's home"))?;
        let state = home.join("agents").join(task.item.as_str()).join(kind.to_string());
        let mut job = Job {
            args: settings.command.iter().skip(1).map(Into::into).collect(),
            access: logins(env, Some(kind)).into_iter().map(|it| (it, Access::Hidden)).collect(),
            program,
            ..Job::default()
        };
        job.access.push((state.clone(), Access::Write));
        let setting = Setting { runner: &self.runner, state };
        private_folder(&setting.state)
            .and_then(|()| dialect.prepare(&setting, &mut job))
            .map_err(failed(format!("prepare {}", setting.state.display())))?;
        let folder = home.join("transcripts").join(task.item.as_str());
        let mut transcript = Transcript::create(&folder, task, clock.now(), redactor)
            .map_err(failed(format!("write a transcript in {}", folder.display())))?;

        let now = clock.now();
        self.tidy(move |home| prune::prune(home, now)).await;
        let _reserve = reserve(&home)
            .map_err(failed(format!("set aside room in {} to record a run", home.display())))?;

        let mut stderr = Excerpt::new(0, STDERR_TAIL);
        let mut told = 0;
        let mut tell = |what: &str| {
            told += 1;
            if told <= MOST_ACTIVITY
                && let Some(line) = headline(what, redactor)
            {
                activity(&line);
            }
        };
        let hear = |stream, line: &str| {
            transcript.line(line);
            match stream {
                Stream::Stdout => dialect.hear(line, &mut tell),
                Stream::Stderr => {
                    stderr.push(&redactor.redact(line));
                    Heard::Noise
                }
            }
        };
        let exit = self.runner.run(&task.worktree, job, hear).await?;
        transcript.finish(&format!("the agent {exit}"));

        let stderr = stderr.to_string();
        let mut outcome = dialect.conclude(exit, &stderr);
        if let Outcome::Ran(run) = &mut outcome {
            if let Ending::Failed(why) = &mut run.ending {
                if let Some(hint) = protection.and_then(|it| it.hint_for_exit(exit)) {
                    *why = format!("{why} {hint}");
                }
                *why = format!("{why}\n{stderr}").trim_end().to_owned();
            }
            redact(&mut run.ending, redactor);
        }
        Ok(outcome)
    }

    /// Deletes things in workon's home, which is never worth failing for.
    async fn tidy(&self, work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static) {
        let home = self.runner.home.clone();
        let done = tokio::task::spawn_blocking(move || work(&home)).await;
        if let Err(error) = done.unwrap_or_else(|error| Err(error.into())) {
            tracing::warn!(%error, "could not delete an agent's old files");
        }
    }
}

#[async_trait]
impl Agent for LocalAgent {
    async fn ready(&self) -> PortResult<()> {
        self.locate()?;
        self.runner.protection().map(drop)
    }

    async fn run(&self, task: &Task, activity: &Activity<'_>) -> PortResult<AgentRun> {
        self.ready().await?;
        let mut task = task.clone();
        loop {
            match self.attempt(&task, activity).await? {
                Outcome::Ran(run) => return Ok(run),
                Outcome::Forgotten => task.memory = None,
            }
        }
    }

    async fn forget(&self, item: &ItemId) {
        let item = item.clone();
        self.tidy(move |home| prune::forget(home, &item)).await;
    }
}

/// A file without a name, whose room is given back when it is dropped.
fn reserve(home: &Path) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(home)?;
    file.write_all(&vec![0; RESERVE])?;
    Ok(file)
}

fn dialect<'a>(kind: AgentKind, task: &'a Task, clock: &'a dyn Clock) -> Box<dyn Dialect + 'a> {
    match kind {
        AgentKind::Command => Box::new(command::Program::new(task)),
        AgentKind::Claude => Box::new(claude::Claude::new(task)),
        AgentKind::Codex => Box::new(codex::Codex::new(task, clock)),
    }
}

/// The stored logins that an agent of this kind, or a shell command, has no use for.
pub(crate) fn logins(env: &Environment, user: Option<AgentKind>) -> Vec<PathBuf> {
    match user {
        None => [claude::logins(env), codex::logins(env)].concat(),
        Some(AgentKind::Claude) => codex::logins(env),
        Some(AgentKind::Codex) => claude::logins(env),
        // It may well be a script around one of the two, whose folder `agent.writable` opens.
        Some(AgentKind::Command) => Vec::new(),
    }
}

/// What a program is taken for when `agent.kind` does not say.
fn kind_of(program: &Path) -> AgentKind {
    let named = |kind: &AgentKind| program.ends_with(kind.to_string());
    [AgentKind::Claude, AgentKind::Codex].into_iter().find(named).unwrap_or(AgentKind::Command)
}

/// The first line of the text, short and safe to show on a terminal.
fn headline(text: &str, redactor: &Redactor) -> Option<String> {
    let text = redactor.redact(text);
    let line = text.trim().lines().next()?;
    Some(shorten(line, LONGEST_ACTIVITY).replace(char::is_control, " "))
}

fn redact(ending: &mut Ending, redactor: &Redactor) {
    let texts: Vec<_> = match ending {
        Ending::Done(it) => {
            [&mut it.summary, &mut it.title, &mut it.commit_message, &mut it.remaining]
                .into_iter()
                .flatten()
                .chain(it.replies.iter_mut().map(|reply| &mut reply.text))
                .collect()
        }
        Ending::Reviewed(it) => {
            let gaps = it.gaps.iter_mut().flat_map(|gap| [&mut gap.title, &mut gap.description]);
            gaps.chain([&mut it.summary]).collect()
        }
        Ending::NeedsHuman(text) | Ending::Failed(text) => vec![text],
        Ending::Unavailable { reason, .. } => vec![reason],
    };
    for text in texts {
        *text = redactor.redact(text).into_owned();
    }
}
