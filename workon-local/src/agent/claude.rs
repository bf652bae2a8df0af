//! Claude Code, through `claude -p` and its stream of JSON events.

use std::{io, path::PathBuf};

use chrono::DateTime;
use serde_json::{Value, json};
use workon_core::{
    Timestamp,
    ports::{Ending, Task, Usage},
};

use super::{
    Dialect, Outcome, Setting,
    memory::Conversation,
    state::{self, Login},
    verdict,
};
use crate::{
    AgentKind, Runner,
    runner::{Environment, Exit, Heard, Job, is_among, names_secret},
    sandbox::Access,
};

/// `--restricted` and `--strict-mcp-config` keep the repository's hooks and servers from running.
///
/// Its own sandbox stays off: it cannot start inside workon's, and it would cut off the network.
const ARGS: &str = "-p --output-format stream-json --verbose --restricted --strict-mcp-config \
    --permission-mode acceptEdits --permission-prompts none \
    --tools Bash,Read,Edit,Write,Glob,Grep --allowedTools Bash";

/// The variables that say which service it calls, and as whom.
const VARIABLES: &str = "ANTHROPIC_* CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_SKIP_* \
    CLAUDE_CODE_MAX_* CLAUDE_CODE_DISABLE_* DISABLE_TELEMETRY DISABLE_ERROR_REPORTING \
    AWS_BEARER_TOKEN_BEDROCK AWS_REGION CLOUD_ML_REGION";

const CREDENTIALS: &str = ".credentials.json";

/// The files that may hold the user's login.
pub(super) fn logins(env: &Environment) -> Vec<PathBuf> {
    let in_folder = user_folder(env).map(|it| [CREDENTIALS, "backups"].map(|name| it.join(name)));
    in_folder.into_iter().flatten().chain(account_file(env)).chain(keychains(env)).collect()
}

/// Whether there is any sign of a login or a key. A keychain cannot be looked into, so it is one.
pub(super) fn may_sign_in(env: &Environment) -> bool {
    let has = |file: Option<PathBuf>, key: &str| {
        file.is_some_and(|file| !state::read_json(&file)[key].is_null())
    };
    let in_folder = |name| Some(user_folder(env)?.join(name));
    let keys = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_*";
    cfg!(target_os = "macos")
        || !env.named(keys).is_empty()
        || has(in_folder(CREDENTIALS), "claudeAiOauth")
        || has(in_folder("settings.json"), "env")
        || has(account_file(env), "primaryApiKey")
}

fn keychains(env: &Environment) -> Option<PathBuf> {
    Some(env.path("HOME")?.join("Library/Keychains"))
}

fn user_folder(env: &Environment) -> Option<PathBuf> {
    env.folder("CLAUDE_CONFIG_DIR", ".claude")
}

fn account_file(env: &Environment) -> Option<PathBuf> {
    Some(env.folder("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

pub(super) struct Claude<'a> {
    task: &'a Task,
    conversation: Conversation,
    login: Option<Login>,
    /// The kind of error in the latest message, such as `billing_error`.
    error: Option<String>,
    /// When the limit that rejected a request ends.
    resets_at: Option<Timestamp>,
    result: Option<Value>,
}

impl<'a> Claude<'a> {
    pub fn new(task: &'a Task) -> Self {
        let conversation = Conversation::of(AgentKind::Claude, task);
        Self { task, conversation, login: None, error: None, resets_at: None, result: None }
    }

    /// Hands over each way of logging in that a folder of its own would otherwise lose.
    fn log_in(&mut self, setting: &Setting<'_>, job: &mut Job) -> io::Result<Value> {
        let Runner { env, redactor, .. } = setting.runner;
        job.env.extend(env.named(VARIABLES));
        let Some(folder) = user_folder(env) else { return Ok(Value::Null) };
        let stored = folder.join(CREDENTIALS);
        self.login =
            Login::lend(&stored, &setting.state, "/claudeAiOauth/expiresAt", redactor, job)?;

        let settings = state::read_json(&folder.join("settings.json"));
        let mut vars = settings["env"].as_object().cloned().unwrap_or_default();
        if state::read_json(&stored)["claudeAiOauth"].is_null()
            && env
                .named("ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN")
                .is_empty()
            && let Some(account) = account_file(env)
        {
            let key = state::read_json(&account)["primaryApiKey"].clone();
            vars.entry("ANTHROPIC_API_KEY").or_insert(key);
        }
        for (name, value) in vars.iter().filter(|(name, _)| is_among(VARIABLES, name)) {
            let Some(value) = value.as_str() else { continue };
            if names_secret(name) {
                redactor.learn(value);
            }
            job.env.push((name.into(), value.into()));
        }

        if cfg!(target_os = "macos") {
            // The keychain's entry is named after the folder, and a renewal takes locks in it.
            let named = env.get("CLAUDE_CONFIG_DIR").unwrap_or_default();
            job.env.push(("CLAUDE_SECURESTORAGE_CONFIG_DIR".into(), named.to_owned()));
            let locks = [".oauth_refresh.lock", ".oauth_refresh.lock.owner", ".storage-write.lock"];
            let paths = locks.map(|name| folder.join(name)).into_iter().chain(keychains(env));
            job.access.extend(paths.map(|path| (path, Access::Write)));
        }
        Ok(settings)
    }

    fn ending(&self, result: &Value) -> Ending {
        if result["is_error"] != true {
            return match &result["structured_output"] {
                Value::Null => Ending::Failed("Claude Code ended without a verdict".into()),
                output => verdict::read(output, self.task).map_or_else(
                    |why| Ending::Failed(format!("Claude Code's answer is no verdict: {why}")),
                    |answer| answer.ending,
                ),
            };
        }
        let said = result["result"].as_str().or(result["errors"][0].as_str());
        let said = said.or(result["subtype"].as_str()).unwrap_or("no reason was given");
        let refused = matches!(result["api_error_status"].as_u64(), Some(401..=403 | 429))
            || matches!(
                self.error.as_deref(),
                Some("authentication_failed" | "billing_error" | "rate_limit")
            );
        if refused {
            Ending::Unavailable { reason: format!("Claude Code: {said}"), retry_at: self.resets_at }
        } else {
            Ending::Failed(format!("Claude Code failed: {said}"))
        }
    }
}

impl Dialect for Claude<'_> {
    fn prepare(&mut self, setting: &Setting<'_>, job: &mut Job) -> io::Result<()> {
        let user = self.log_in(setting, job)?;
        job.env.push(("CLAUDE_CONFIG_DIR".into(), setting.state.clone().into()));
        job.env.push(("DISABLE_AUTOUPDATER".into(), "1".into()));
        job.stdin = self.task.prompt.clone().into();

        // `--restricted` ignores the user's settings, of which these two are wanted.
        let mut settings = json!({ "sandbox": { "enabled": false } });
        for key in ["apiKeyHelper", "model"].into_iter().filter(|key| user[key].is_string()) {
            settings[key] = user[key].clone();
        }
        let helper = user["apiKeyHelper"].as_str().unwrap_or_default().split_whitespace();
        let helper = helper.filter_map(|word| match word.strip_prefix("~/") {
            Some(rest) => Some(setting.runner.env.path("HOME")?.join(rest)),
            None => Some(PathBuf::from(word)).filter(|path| path.is_absolute()),
        });
        job.access.extend(helper.filter(|path| path.is_file()).map(|path| (path, Access::Read)));
        let file = setting.state.join("workon-settings.json");
        state::put(&file, &settings.to_string())?;

        job.args.extend(ARGS.split(' ').map(Into::into));
        job.args.extend(["--settings".into(), file.into()]);
        job.args
            .extend(["--json-schema".into(), verdict::schema(self.task.kind).to_string().into()]);
        job.args
            .extend(setting.runner.settings.model.iter().map(|it| format!("--model={it}").into()));
        job.args.extend(self.conversation.resumed.map(|id| format!("--resume={id}").into()));
        Ok(())
    }

    fn hear(&mut self, line: &str, activity: &mut dyn FnMut(&str)) -> Heard {
        self.login.iter().for_each(Login::sync);
        let Ok(event) = serde_json::from_str::<Value>(line) else { return Heard::Noise };
        match event["type"].as_str() {
            Some("system") if event["subtype"] == "init" => {
                self.conversation.identify(&event["session_id"]);
            }
            Some("rate_limit_event") => {
                let limit = &event["rate_limit_info"];
                let reset = limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected");
                self.resets_at = reset.and_then(DateTime::from_timestamp_secs);
            }
            Some("assistant") => {
                self.error = event["error"].as_str().map(str::to_owned);
                let blocks = event["message"]["content"].as_array().into_iter().flatten();
                blocks.filter_map(describe).for_each(|line| activity(&line));
                return Heard::Working;
            }
            Some("result") => {
                self.result = Some(event);
                return Heard::LastWord;
            }
            _ => {}
        }
        Heard::Noise
    }

    fn conclude(mut self: Box<Self>, exit: Exit, stderr: &str) -> Outcome {
        let result = self.result.take();
        let errors = result.as_ref().map(|it| it["errors"].to_string()).unwrap_or_default();
        if self.conversation.resumed.is_some()
            && !exit.is_clean()
            && [&errors, stderr].iter().any(|text| text.contains("No conversation found"))
        {
            return Outcome::Forgotten;
        }
        let Some(result) = result else {
            let ending = Ending::Failed(format!("Claude Code {exit}, without a verdict"));
            return Outcome::Ran(self.conversation.close(ending, Usage::default()));
        };

        // The cost covers the whole conversation, but the tokens only this run.
        let usd = verdict::dollars(&result["total_cost_usd"]);
        let tokens = |name| result["usage"][name].as_u64().unwrap_or(0);
        let read = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let usage = Usage {
            input_tokens: read.map(tokens).into_iter().fold(0, u64::saturating_add),
            output_tokens: tokens("output_tokens"),
            ..self.conversation.advance(Usage { usd, ..Usage::default() })
        };
        let ending = self.ending(&result);
        Outcome::Ran(self.conversation.close(ending, usage))
    }
}

/// What one block of a message shows the agent doing.
fn describe(block: &Value) -> Option<String> {
    if let Some(text) = block["text"].as_str() {
        return Some(text.to_owned());
    }
    let subject =
        ["command", "file_path", "pattern"].iter().find_map(|it| block["input"][it].as_str());
    Some(format!("{} {}", block["name"].as_str()?, subject?))
}
