//! A throw-away Postgres server on loopback, for tests and benchmarks of a fleet.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener},
    os::unix::{
        fs::{MetadataExt as _, chown},
        process::CommandExt as _,
    },
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

/// The password of the server's one role.
pub const PASSWORD: &str = "simulated p@ss/word";

/// Where Debian puts each version's programs, which are not on the `PATH`.
const DEBIAN: &str = "/usr/lib/postgresql";
const NOBODY: u32 = 65534;

/// A running server with an empty database. Dropping it stops it and deletes its files.
#[derive(Debug)]
pub struct Postgres {
    folder: TempDir,
    port: u16,
    /// Postgres refuses to run as root.
    as_nobody: bool,
}

impl Postgres {
    /// Starts one on a free port, with Debian's newest `initdb` and `pg_ctl`, or else the `PATH`'s.
    pub fn start() -> io::Result<Self> {
        let folder = TempDir::with_prefix("workon-postgres-")?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let server = Self { as_nobody: folder.path().metadata()?.uid() == 0, folder, port };
        let password = server.folder.path().join("password");
        fs::write(&password, PASSWORD)?;
        if server.as_nobody {
            for path in [server.folder.path(), &password] {
                chown(path, Some(NOBODY), Some(NOBODY))?;
            }
        }
        let role = ["--username=workon", "--auth=scram-sha-256", "--pwfile=password"];
        server.run(
            "initdb",
            &[&role[..], &["--encoding=UTF8", "--no-locale", "--no-sync"]].concat(),
        )?;
        server.resume()?;
        Ok(server)
    }

    /// The database's address, without the [`PASSWORD`].
    pub fn url(&self) -> String {
        format!("postgres://workon@127.0.0.1:{}/postgres", self.port)
    }

    /// Stops it as a crash would.
    pub fn crash(&self) -> io::Result<()> {
        self.run("pg_ctl", &["stop", "--mode=immediate"])
    }

    /// Starts it again, and waits until it takes connections.
    pub fn resume(&self) -> io::Result<()> {
        let options = format!("--options=-h 127.0.0.1 -p {} -k ''", self.port);
        self.run("pg_ctl", &["start", "--log=log", &options])
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<()> {
        let mut command = Command::new(programs().join(program));
        command.current_dir(&self.folder).arg("--pgdata=data").args(args);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        let missing = |error| format!("cannot run {program}: {error}; install Postgres");
        let output = command.output().map_err(missing).map_err(io::Error::other)?;
        if output.status.success() {
            return Ok(());
        }
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let said = String::from_utf8_lossy(&output.stderr);
        Err(io::Error::other(format!("{program} failed: {said}{log}")))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash().ok();
    }
}

fn programs() -> PathBuf {
    let versions = fs::read_dir(DEBIAN).into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    folders.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default()
}
