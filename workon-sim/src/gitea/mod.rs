//! A real, throw-away Gitea on loopback. Nothing about it is simulated.
//!
//! It has the public repository `acme/shop`, which `ana` owns and [`ROBOT`] may push to, and the
//! account `stranger`. The program is the one that `GITEA` names, or else `gitea` on the `PATH`.

mod people;
mod tap;

use std::{
    collections::BTreeMap,
    env, fs, io,
    process::{Child, Command, Stdio},
    sync::Mutex,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use workon_core::ports::{PortError, PortResult};

pub use self::tap::Tap;
use crate::{ROBOT, free_port::free_port, lock};

const PASSWORD: &str = "a-made-up-password";
/// What the docs ask people to give workon's token.
const LEAST_SCOPES: &str = "write:repository,write:issue,read:user";

/// All else is as Gitea comes, the delays of its queues included.
const SETTINGS: &str = "
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $PORT
ROOT_URL = http://127.0.0.1:$PORT/
DISABLE_SSH = true
OFFLINE_MODE = true
GRACEFUL_HAMMER_TIME = 3s
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[webhook]
ALLOWED_HOST_LIST = loopback
[log]
LEVEL = Error
";

/// A running server. Dropping it kills it and deletes its files.
#[derive(Debug)]
pub struct Gitea {
    folder: TempDir,
    port: u16,
    process: Mutex<Option<Child>>,
    tokens: BTreeMap<String, String>,
    client: reqwest::Client,
}

impl Gitea {
    /// Starts one on a free port.
    pub async fn start() -> io::Result<Self> {
        let folder = TempDir::with_prefix("workon-gitea-")?;
        let port = free_port()?;
        fs::write(folder.path().join("app.ini"), SETTINGS.replace("$PORT", &port.to_string()))?;
        // A connection that is kept would not outlast a restart.
        let client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0);
        let client = client.tls_certs_only([]).build().map_err(io::Error::other)?;
        let mut gitea =
            Self { folder, port, process: Mutex::default(), tokens: BTreeMap::new(), client };
        gitea.resume().await?;
        for login in ["ana", ROBOT, "stranger"] {
            gitea.add_account(login)?;
        }
        for (request, body) in [
            ("POST /orgs", json!({ "username": "acme" })),
            ("POST /orgs/acme/repos", json!({ "name": "shop", "auto_init": true })),
            ("PUT collaborators/robot", json!({ "permission": "write" })),
            ("POST labels", json!({ "name": "workon", "color": "#336699" })),
        ] {
            gitea.ana(request, body).await.map_err(io::Error::other)?;
        }
        Ok(gitea)
    }

    fn add_account(&mut self, login: &str) -> io::Result<()> {
        let account =
            format!("--username={login} --email={login}@example.com --password={PASSWORD}");
        let scopes = if login == ROBOT { LEAST_SCOPES } else { "all" };
        let token = format!("--access-token --access-token-scopes={scopes}");
        let said =
            self.run(&format!("admin user create {account} --must-change-password=false {token}"))?;
        let token = said.split_whitespace().find(|word| word.len() == 40);
        self.tokens.insert(login.into(), token.ok_or_else(|| io::Error::other(&*said))?.into());
        Ok(())
    }

    /// The address of its home page.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// An account's token.
    pub fn token(&self, login: &str) -> &str {
        &self.tokens[login]
    }

    /// Calls the API with a request such as `GET pulls/1`. A `null` body is none.
    ///
    /// The path is below the repository, unless it starts with `/`.
    pub async fn call(&self, login: &str, request: &str, body: Value) -> PortResult<Value> {
        let failed = |error: reqwest::Error| PortError::transient(format!("{request}: {error}"));
        let (method, path) = request.split_once(' ').unwrap_or(("GET", request));
        let repo = if path.starts_with('/') { "" } else { "/repos/acme/shop/" };
        let url = format!("{}/api/v1{repo}{path}", self.url());
        let call = self.client.request(method.parse().unwrap_or_default(), url);
        let call = if body.is_null() { call } else { call.json(&body) };
        let answer = call.bearer_auth(self.token(login)).send().await.map_err(failed)?;
        let (status, text) = (answer.status(), answer.text().await.map_err(failed)?);
        match status.is_success() {
            true => Ok(serde_json::from_str(&text).unwrap_or(text.into())),
            false => Err(PortError::refused(format!("{request}: {status} {text}"))),
        }
    }

    /// The same as the repository's owner.
    pub async fn ana(&self, request: &str, body: Value) -> PortResult<Value> {
        self.call("ana", request, body).await
    }

    /// Reads something as its owner.
    pub async fn get(&self, path: &str) -> PortResult<Value> {
        self.ana(path, Value::Null).await
    }

    /// Shuts it down, as for an upgrade.
    pub fn stop(&self) -> io::Result<()> {
        self.run("manager shutdown")?;
        lock(&self.process).take().map_or(Ok(()), |mut process| process.wait().map(drop))
    }

    /// Has it miss the next push, as it does one that is cut off just after git moved the branch.
    pub fn miss_next_push(&self) -> io::Result<()> {
        let hook =
            self.folder.path().join("data/gitea-repositories/acme/shop.git/hooks/post-receive");
        fs::copy(&hook, hook.with_extension("kept"))?;
        fs::write(hook, "#!/bin/sh\nexec mv \"$0.kept\" \"$0\"\n")
    }

    /// Starts it again, and waits until it answers.
    pub async fn resume(&self) -> io::Result<()> {
        let path = self.folder.path().join("log.txt");
        let log = fs::File::options().create(true).append(true).open(&path)?;
        let mut web = self.command("web");
        *lock(&self.process) =
            Some(web.stdout(log.try_clone()?).stderr(log).spawn().map_err(missing)?);
        let is_running =
            || lock(&self.process).as_mut().is_some_and(|it| matches!(it.try_wait(), Ok(None)));
        for _ in (0..1200).take_while(|_| is_running()) {
            let health = self.client.get(format!("{}/api/healthz", self.url())).send().await;
            if health.is_ok_and(|it| it.status().is_success()) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(io::Error::other(format!("Gitea did not start: {}", fs::read_to_string(path)?)))
    }

    fn command(&self, words: &str) -> Command {
        let (program, folder) = (env::var_os("GITEA"), self.folder.path());
        let mut command = Command::new(program.unwrap_or("gitea".into()));
        command.env_clear().envs(env::var_os("PATH").map(|it| ("PATH", it)));
        command.envs(["HOME", "TMPDIR", "GITEA_WORK_DIR"].map(|name| (name, folder)));
        command.arg("--config").arg(folder.join("app.ini")).args(words.split(' '));
        command.current_dir(folder).stdin(Stdio::null());
        command
    }

    fn run(&self, words: &str) -> io::Result<String> {
        let output = self.command(words).output().map_err(missing)?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match output.status.success() {
            true => Ok(said),
            false => Err(io::Error::other(format!("gitea {words} failed: {said}"))),
        }
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        if let Some(mut process) = lock(&self.process).take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn missing(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot run Gitea: {error}; install it, and set GITEA to the program"))
}
