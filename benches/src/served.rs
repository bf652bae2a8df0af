//! A world on loopback, and a home for the programs that are measured against it.

use std::{env, ffi::OsStr, fs, path::Path, process::Command};

use tempfile::TempDir;
use tokio::runtime::Runtime;
use workon_sim::{
    World,
    http::{GITHUB_TOKEN, LINEAR_KEY, Server},
};

use crate::Result;

/// A served world. The server has threads of its own, so a benchmark may block.
pub struct Served {
    /// GitHub and Linear, at the real time.
    pub world: World,
    /// The world on loopback.
    pub server: Server,
    /// Runs the server. Use it for async calls.
    pub runtime: Runtime,
    home: TempDir,
}

impl Served {
    /// Serves a new world. `config` is TOML that opens with a table, and follows the APIs' URLs.
    pub fn start(config: &str) -> Result<Self> {
        let (runtime, world) = (Runtime::new()?, World::live());
        let server = runtime.block_on(Server::start(&world))?;
        let (home, github, linear) = (TempDir::new()?, server.github_url(), server.linear_url());
        let config = format!(
            "github.api_url = {github:?}\ngithub.pace_writes = false\nlinear.api_url = {linear:?}\n{config}"
        );
        fs::write(home.path().join("config.toml"), config)?;
        Ok(Self { world, server, runtime, home })
    }

    /// The temp folder that is `HOME`. It holds `config.toml`, and `WORKON_HOME` as `state`.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// A program whose environment has only `PATH`, that home and the world's credentials.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, home) = (Command::new(program), self.home());
        command.current_dir(home).env_clear().envs(env::var_os("PATH").map(|it| ("PATH", it)));
        command.env("HOME", home).env("WORKON_HOME", home.join("state"));
        command.env("WORKON_CONFIG", home.join("config.toml"));
        command.env("GH_TOKEN", GITHUB_TOKEN).env("LINEAR_API_KEY", LINEAR_KEY);
        command
    }
}
