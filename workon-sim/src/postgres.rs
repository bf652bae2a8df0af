//! A throw-away Postgres server on loopback, for tests and benchmarks of a fleet.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpStream},
    os::unix::{
        fs::{MetadataExt as _, chown},
        process::CommandExt as _,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use tempfile::TempDir;

use crate::free_port::free_port;

/// The password of the server's one role.
pub const PASSWORD: &str = "simulated p@ss/word";

/// Where Debian puts each version's programs, which are not on the `PATH`.
const DEBIAN: &str = "/usr/lib/postgresql";
const DEBIAN_POOLER: &str = "/usr/sbin/pgbouncer";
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
        let port = free_port()?;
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
        url(self.port)
    }

    /// Starts PgBouncer in front of it, with every setting but the addresses at its default.
    pub fn pooler(&self) -> io::Result<Pooler> {
        let (folder, port) = (self.folder.path(), free_port()?);
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_file = users\nlogfile = log\n",
            self.port
        );
        fs::write(folder.join("pgbouncer.ini"), settings)?;
        fs::write(folder.join("users"), format!("\"workon\" \"{PASSWORD}\"\n"))?;
        let program = Some(DEBIAN_POOLER).filter(|it| Path::new(it).exists());
        let mut command = self.command(Path::new(program.unwrap_or("pgbouncer")));
        let missing = |error| format!("cannot run pgbouncer: {error}; install PgBouncer");
        let process = command.arg("pgbouncer.ini").stderr(Stdio::null()).spawn();
        let mut pooler =
            Pooler { process: process.map_err(missing).map_err(io::Error::other)?, port };
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            if pooler.process.try_wait()?.is_some() {
                return Err(io::Error::other(format!("pgbouncer failed: {}", self.log())));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(pooler)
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

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<()> {
        let mut command = self.command(&programs().join(program));
        command.arg("--pgdata=data").args(args);
        let missing = |error| format!("cannot run {program}: {error}; install Postgres");
        let output = command.output().map_err(missing).map_err(io::Error::other)?;
        if output.status.success() {
            return Ok(());
        }
        let (said, log) = (String::from_utf8_lossy(&output.stderr), self.log());
        Err(io::Error::other(format!("{program} failed: {said}{log}")))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash().ok();
    }
}

/// A running PgBouncer. Dropping it stops it.
#[derive(Debug)]
pub struct Pooler {
    process: Child,
    port: u16,
}

impl Pooler {
    /// The database's address through it, without the [`PASSWORD`].
    pub fn url(&self) -> String {
        url(self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn url(port: u16) -> String {
    format!("postgres://workon@127.0.0.1:{port}/postgres")
}

fn programs() -> PathBuf {
    let versions = fs::read_dir(DEBIAN).into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    folders.filter(|folder| folder.join("initdb").exists()).max().unwrap_or_default()
}
