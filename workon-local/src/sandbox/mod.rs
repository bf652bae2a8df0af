//! Confinement by the operating system: Landlock on Linux, `sandbox-exec` on macOS.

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

#[cfg(target_os = "linux")]
use self::landlock::Confinement;
pub(crate) use self::policy::{Access, resolve};
#[cfg(not(target_os = "linux"))]
use self::seatbelt::Confinement;
use crate::{AgentSettings, runner::Environment};

/// Fails, naming the setting, where this system cannot confine a program.
pub(crate) fn available() -> PortResult<()> {
    Confinement::available().map_err(|needs| {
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
}

impl Sandbox {
    /// Looks at the file system and makes what folders the run needs. `own` are its exceptions.
    pub fn prepare(
        settings: &AgentSettings,
        env: &Environment,
        own: &[(PathBuf, Access)],
    ) -> io::Result<Self> {
        let mut policy = places::policy(settings, env, own);
        let mut vars = places::open_caches(&mut policy, env);

        // Landlock cannot allow new files in a folder that also holds something protected.
        let usual = places::temp_folder(env);
        let mut temp = None;
        if !policy.is_wholly(&resolve(&usual), Access::Write) {
            let folder = temp.insert(TempDir::with_prefix_in("workon-", usual)?).path();
            policy.set(folder, Access::Write);
            vars.push(("TMPDIR", folder.into()));
        }

        // The signing key is out of reach, so a commit that asked for it would fail.
        let unsigned = [
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "commit.gpgsign"),
            ("GIT_CONFIG_VALUE_0", "false"),
        ];
        vars.extend(unsigned.map(|(name, value)| (name, value.into())));
        Ok(Self { confinement: Confinement::new(&policy)?, env: vars, _temp: temp })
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
