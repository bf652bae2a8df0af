//! The whole product with the real Claude Code and Codex, confined, and a scripted model. On Linux:
//!
//! ```sh
//! cargo test -p workon-cli --no-run
//! WORKON_TEST_AGENTS=/folder/with/both unshare -rn sh -c \
//!   'ip link set lo up && cargo test --offline -p workon-cli real_agents -- --ignored'
//! ```

use std::{env, fs, path::PathBuf, sync::mpsc};

use serde_json::json;
use workon_sim::{
    http::{GITHUB_TOKEN, LINEAR_KEY},
    model::{ScriptedModel, Step},
};

use crate::harness::{Rig, Running};

const KEY: &str = "made-up-key-of-the-agent";

#[test]
#[ignore = "needs the real agents"]
fn claude_opens_a_pull_request_and_answers_its_review() {
    opens_and_answers("claude");
}

#[test]
#[ignore = "needs the real agents"]
fn codex_opens_a_pull_request_and_answers_its_review() {
    opens_and_answers("codex");
}

fn opens_and_answers(kind: &str) {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "run this where there is only loopback: see the module");
    let folder = PathBuf::from(env::var_os("WORKON_TEST_AGENTS").expect("see the module"));

    let rig = Rig::new();
    let (script, scripts) = mpsc::channel();
    let model = ScriptedModel::start(move |_| scripts.recv().unwrap_or_default());
    let model = rig.runtime.block_on(model).unwrap();
    rig.write("home/.codex/config.toml", model.codex_config());
    let program = folder.join(kind);
    rig.configure(&format!(
        "agent = {{ kind = {kind:?}, command = [{program:?}], sandbox = true }}"
    ));
    let mut command = rig.command(&["run", "ENG-1"]);
    command.envs([
        ("ANTHROPIC_BASE_URL", model.url()),
        ("ANTHROPIC_API_KEY", KEY),
        ("OPENAI_API_KEY", KEY),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ]);

    let ticket = rig.world.ticket("Add discount codes");
    let peek = format!(
        "cat '{}' > seen; env | grep -i simulated >> seen",
        rig.path(Rig::CONFIG).display()
    );
    let verdict = Step::verdict(json!({ "summary": "Added a code." }));
    script.send(vec![Step::write("codes", "SPRING\n"), Step::Run(peek), verdict]).unwrap();
    let mut run = Running::start(&mut command);
    run.until("the review", || ticket.state() == "In Review");
    let pr = rig.world.repo().pr(1);
    let file = |name: &str| pr.repo().files(&pr.head())[name].clone();
    assert_eq!((file("codes"), file("seen")), ("SPRING\n".into(), String::new()));

    let thread = pr.thread("ana", "Add an autumn code too.");
    let reply = json!({ "key": thread.first().key(), "decision": "fixed", "text": "Added it." });
    let verdict = Step::verdict(json!({ "summary": "Added another.", "replies": [reply] }));
    script.send(vec![Step::write("codes", "SPRING\nAUTUMN\n"), verdict]).unwrap();
    run.until("the reply", || !thread.our_replies().is_empty());
    assert!(thread.our_replies()[0].contains("Added it."));
    assert_eq!(file("codes"), "SPRING\nAUTUMN\n");

    pr.merge();
    run.wait().ok();
    let conversation = model.requests().pop().unwrap().body.to_string();
    assert!(conversation.contains("Added a code.") && conversation.contains("an autumn code"));
    assert!(!conversation.contains(GITHUB_TOKEN) && !conversation.contains(LINEAR_KEY));
}
