//! Confinement by the operating system: Landlock on Linux, `sandbox-exec` on macOS.

mod caches;
mod cargo;
mod dotfiles;
mod hints;
mod home;
#[cfg(target_os = "linux")]
mod landlock;
mod places;
mod policy;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::{ffi::OsString, io, path::PathBuf};

use tempfile::TempDir;
use tokio::process::{Child, Command};
use workon_core::ports::{PortError, PortResult};

use self::cargo::CargoHome;
#[cfg(target_os = "linux")]
use self::landlock::Confinement;
pub(crate) use self::policy::{Access, resolve};
#[cfg(not(target_os = "linux"))]
use self::seatbelt::Confinement;
use crate::{Runner, runner::private_folder};

/// The parts of confinement that differ from one system to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protection {
    /// Which Unix sockets a run can use.
    pub sockets: Sockets,
    /// Whether a run's signals reach only its own processes.
    pub signals: bool,
}

/// Which Unix sockets a run can use. A connected pair of streams always works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sockets {
    /// None, since the kernel cannot tell one from another.
    Refused,
    /// Those that it makes itself.
    Own,
    /// All but hidden and abstract ones, and the usual ones of ssh agents, Docker and the like.
    Most,
    /// All that the user can, but from Linux 6.12 for other programs' abstract ones.
    All,
}

/// Fails, naming the setting, where this system cannot confine a program.
pub fn can_confine() -> PortResult<()> {
    protection(false).map(drop)
}

/// What this system gives with this value of `agent.unix_sockets`.
pub(crate) fn protection(unix_sockets: bool) -> PortResult<Protection> {
    Confinement::protection(unix_sockets).map_err(|needs| {
        PortError::misconfigured(format!(
            "this system cannot confine the agent and the repository's commands, which needs \
             {needs}. To let them run with all of your access, set agent.sandbox = false"
        ))
    })
}

/// The confinement of one run.
pub(crate) struct Sandbox {
    confinement: Confinement,
    env: Vec<(&'static str, OsString)>,
    _temp: Option<TempDir>,
    _dotfiles: TempDir,
}

impl Sandbox {
    /// Looks at the file system and makes what folders the run needs. `own` are its exceptions.
    pub fn prepare(runner: &Runner, own: &[(PathBuf, Access)]) -> io::Result<Self> {
        let Runner { home, env, .. } = runner;
        let mut policy = places::policy(runner, own);
        let is_shared = env.is_listed("CARGO_HOME");
        let cargo = if is_shared { None } else { CargoHome::make(&policy, env, home).ok() };
        let mut vars = caches::open(&mut policy, env, cargo.as_ref());

        let mut usual = places::temp_folder(env);
        if cargo.is_some_and(|cargo| !cargo.reaches(&usual)) {
            // Here Cargo finds the same files above it as in a worktree.
            usual = resolve(home).join("tmp");
            private_folder(&usual)?;
        }
        // Landlock cannot allow new files in a folder that also holds something protected.
        let mut temp = None;
        if !policy.is_wholly(&resolve(&usual), Access::Write) {
            let folder = temp.insert(TempDir::with_prefix_in("workon-", usual)?).path();
            policy.set(folder, Access::Write);
            vars.push(("TMPDIR", folder.into()));
        }

        // In workon's home, where no other run can change them.
        let copies = resolve(home).join("dotfiles");
        private_folder(&copies)?;
        let dotfiles = TempDir::new_in(copies)?;
        vars.extend(dotfiles::copy(env, dotfiles.path())?);
        policy.set(dotfiles.path(), Access::Read);

        let confinement = Confinement::new(&policy)?;
        Ok(Self { confinement, env: vars, _temp: temp, _dotfiles: dotfiles })
    }

    /// The variables that steer tools to where they may write.
    pub fn env(&self) -> impl Iterator<Item = (&str, &OsString)> {
        self.env.iter().map(|(name, value)| (*name, value))
    }

    /// What must come before the program on its command line.
    pub fn launcher(&self) -> Vec<OsString> {
        self.confinement.launcher()
    }

    /// Starts the command, which must run nothing untrusted until this has returned.
    ///
    /// Until then one of workon's threads may share the confinement, and be open to the command.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        self.confinement.spawn(command)
    }
}
