//! What a confined program can and cannot reach.

use std::{os::unix::fs::symlink, process::Command};

use super::*;

/// A file, and whether it can be read and written.
const FILES: &[(&str, bool, bool)] = &[
    ("workon/worktrees/1/src/a.rs", true, true),
    ("workon/repos/SHOP.git/objects/pack", true, false),
    ("workon/repos/OTHER.git/objects/pack", false, false),
    ("workon/workon.db", false, false),
    ("workon/worktrees/2/a.rs", false, false),
    ("workon/transcripts/1/old.log", false, false),
    ("workon/agents/1/claude/session", false, false),
    ("config.toml", false, false),
    ("user/keys/app.pem", false, false),
    ("user/.ssh/id_ed25519", false, false),
    ("user/dotfiles/id_rsa", false, false),
    ("user/.git-credentials", false, false),
    ("user/.netrc", false, false),
    ("user/.config/gh/hosts.yml", false, false),
    ("user/.config/git/credentials", false, false),
    ("xdg/gh/hosts.yml", false, false),
    ("xdg/git/credentials", false, false),
    ("user/.claude/.credentials.json", false, false),
    ("user/.claude.json", false, false),
    ("user/.codex/auth.json", false, false),
    ("user/.bashrc", false, false),
    ("user/.claude/settings.json", false, false),
    ("user/.aws/credentials", false, false),
    ("user/.cargo/credentials.toml", false, false),
    ("user/code/shop/.git/config", false, false),
    ("user/.local/share/other/token", false, false),
    ("user/.tool/token", false, false),
    ("xdg/workon/env", false, false),
    ("xdg/git/config", true, false),
    ("user/.gitconfig", true, false),
    ("user/.tool/bin/tool", true, false),
    ("user/.tool/lib/tool.so", true, false),
    ("user/.local/bin/linked", true, false),
    ("user/opt/linked/lib/linked.so", true, false),
    ("user/.rustup/toolchains/stable/bin/rustc", true, false),
    ("user/.nvm/versions/node/v22/bin/node", true, false),
    ("user/.pyenv/versions/3.13/bin/python", true, false),
    ("user/.local/share/mise/installs/go/1/bin/go", true, false),
    ("user/jdk/release", true, false),
    ("user/opened/data", true, false),
    ("user/.cargo/config.toml", true, false),
    ("user/.cargo/bin/cargo", true, false),
    ("user/.npm/_npx/tool", false, false),
    ("user/.cache/pre-commit/hook", false, false),
    ("bin/tool", true, false),
    ("user/.cargo/registry/index", true, false),
    ("user/.cargo/git/db", true, false),
    ("user/.m2/repository/a.jar", true, false),
    ("user/.m2/wrapper/dists", true, false),
    ("workon/caches/SHOP/cargo/registry/index", true, true),
    ("workon/caches/SHOP/tools/npm/index", true, true),
    ("workon/caches/OTHER/cargo/registry/index", false, false),
    ("workon/caches/OTHER/tools/npm/index", false, false),
    ("workon/tmp/another-run/t/scratch", false, false),
    ("user/.my-agent/state", true, true),
    ("tmp/scratch", true, false),
];

fn furnished() -> Machine {
    let mut machine = Machine::new();
    for (path, ..) in FILES {
        machine.write(path, "made up\n");
    }
    let root = machine.root.clone();
    symlink(root.join("user/dotfiles/id_rsa"), root.join("user/.ssh/id_rsa")).unwrap();
    symlink(root.join("workon"), root.join("link")).unwrap();
    let (link, target) = (root.join("user/.local/bin/linked"), "user/opt/linked/bin/linked");
    fs::remove_file(&link).unwrap();
    symlink(machine.write(target, "made up\n"), link).unwrap();
    let path = format!("{0}/user/.tool/bin:{0}/user/.local/bin:{0}/user:", root.display());
    machine.set("PATH", path + &machine.env["PATH"]);
    machine.set("JAVA_HOME", root.join("user/jdk"));
    machine.settings.readable = vec![root.join("user/opened")];
    machine.set("XDG_CONFIG_HOME", root.join("xdg"));
    machine.home = root.join("link");
    machine.settings.hidden = vec![root.join("config.toml"), root.join("user/keys/app.pem")];
    machine.settings.writable = vec![root.join("user/.my-agent")];
    machine
}

#[tokio::test]
async fn each_file_is_as_open_as_it_should_be() {
    needs!(can_confine());
    let machine = furnished();
    for &(path, readable, writable) in FILES {
        let file = machine.root.join(named(path));
        let script = format!("cat '{0}' && echo read; echo more >> '{0}'", file.display());
        let output = machine.sh(&script).await.output;
        let written = fs::read_to_string(file).unwrap() != "made up\n";
        assert_eq!((output.contains("made up"), written), (readable, writable), "{path}");
    }
}

#[tokio::test]
async fn no_setting_opens_the_credentials_of_ssh_git_or_gh() {
    needs!(can_confine());
    let mut machine = furnished();
    let user = machine.root.join("user");
    fs::create_dir(user.join(".ssh/work")).unwrap();
    symlink(machine.write("user/dotfiles/work", "made up\n"), user.join(".ssh/work/id")).unwrap();
    symlink(user.join(".ssh/id_ed25519"), user.join("alias")).unwrap();
    for name in [".ssh/id_ed25519", ".ssh/work/id", "alias", ".config/gh/hosts.yml", ".netrc"] {
        let listed = vec![user.join(name)];
        for lists in [(listed.clone(), vec![]), (vec![], listed)] {
            (machine.settings.readable, machine.settings.writable) = lists;
            assert!(!machine.sh(&format!("cat ~/{name}")).await.success, "{name}");
        }
    }
}

#[tokio::test]
async fn a_system_that_cannot_confine_runs_nothing() {
    let mut machine = Machine::new();
    machine.settings.sandbox = true;
    let ran = LocalShell::new(machine.runner())
        .run(&ShellCall::new(&machine.task.worktree, "echo > ran"))
        .await;
    assert_eq!(machine.read("ran").is_empty(), can_confine().is_err());
    assert!(ran.err().is_none_or(|error| error.message.contains("agent.sandbox = false")));
}

#[tokio::test]
async fn the_setting_turns_confinement_off() {
    let mut machine = furnished();
    machine.settings.sandbox = false;
    assert_eq!(machine.sh("cat ../../workon.db").await.output, "made up\n");
}

#[tokio::test]
async fn a_hidden_file_stays_hidden_under_another_name() {
    needs!(can_confine());
    let machine = furnished();
    for command in [
        "ln -s ../../workon.db soft && cat soft",
        "ln ../../workon.db hard && cat hard",
        "mv ../../workon.db moved",
        "mv ../../../workon \"$TMPDIR\"",
        "rm ../../workon.db",
        "touch ~/.profile",
        "touch ../../new",
    ] {
        assert!(!machine.sh(command).await.success, "{command}");
    }
}

#[tokio::test]
async fn a_runs_temp_files_go_with_it() {
    needs!(can_confine());
    let mut machine = furnished();
    machine.set("TMPDIR", machine.root.clone());
    let output = machine.sh(r#"file=$(mktemp) && echo x > "$file" && echo "$file""#).await;
    assert!(output.success, "{output:?}");
    assert!(!Path::new(output.output.trim()).exists());
    assert!(!machine.sh("cat ../../workon.db").await.success);
}

#[tokio::test]
async fn hiding_a_link_to_the_null_device_leaves_the_device() {
    needs!(can_confine());
    let machine = Machine::new();
    symlink("/dev/null", machine.root.join("user/.netrc")).unwrap();
    assert!(machine.sh("echo > /dev/null").await.success);
}

#[tokio::test]
async fn a_cache_is_moved_unless_its_variable_is_listed() {
    needs!(can_confine());
    let mut machine = furnished();
    machine.set("npm_config_cache", machine.root.join("user/.npm"));
    let fill = r#"mkdir -p "$npm_config_cache/new" && echo "${npm_config_cache#"${HOME%/*}"}""#;
    assert_eq!(machine.sh(fill).await.output, named("/workon/caches/SHOP/tools/npm\n"));
    machine.settings.env.push("npm_config_cache".into());
    assert_eq!(machine.sh(fill).await.output, "/user/.npm\n");
}

#[tokio::test]
async fn packages_are_copied_from_a_cache_and_not_linked() {
    needs!(can_confine());
    let machine = furnished();
    let look = "echo $UV_LINK_MODE $pnpm_config_package_import_method \
        $npm_config_package_import_method; touch pnpm-lock.yaml";
    assert_eq!(machine.sh(look).await.output, "copy copy\n");
    assert_eq!(machine.sh(look).await.output, "copy copy clone-or-copy\n");
}

#[tokio::test]
async fn cargo_and_maven_download_elsewhere_unless_their_variable_is_listed() {
    needs!(can_confine());
    let mut machine = furnished();
    machine.set("MAVEN_OPTS", "-Xmx1g");
    machine.settings.env.push("MAVEN_OPTS".into());
    let look = r#"for folder in "$CARGO_HOME/git" "$CARGO_HOME" ~/.cargo/git ~/.m2/repository ~/.m2
        do touch "${folder:-/}/new" 2>/dev/null && echo "$folder"; done; echo $MAVEN_OPTS"#;
    let root = machine.root.display().to_string();
    assert_eq!(
        machine.sh(look).await.output.replace(&root, ""),
        named(
            "/workon/caches/SHOP/cargo/git\n-Xmx1g -Dmaven.repo.local=/workon/caches/SHOP/tools/maven/repository\n"
        )
    );
    machine.settings.env.extend(["CARGO_HOME".into(), "MAVEN_USER_HOME".into()]);
    let output = machine.sh(look).await.output.replace(&root, "");
    assert_eq!(output, "/user/.cargo/git\n/user/.m2/repository\n-Xmx1g\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn another_programs_socket_is_closed_unless_the_setting_opens_it() {
    needs!(can_confine());
    let mut machine = Machine::new();
    let _listener = std::os::unix::net::UnixListener::bind(machine.root.join("tmp/s")).unwrap();
    let connect = r#"perl -MIO::Socket::UNIX \
        -e 'IO::Socket::UNIX->new("../../../tmp/s") or die "connect: $!"'"#;
    let ShellOutput { success, output, .. } = machine.sh(connect).await;
    assert!(!success && output.contains("agent.unix_sockets"), "{output}");
    machine.settings.unix_sockets = true;
    assert!(machine.sh(connect).await.success);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn workons_own_process_is_out_of_reach() {
    needs!(can_confine());
    let machine = Machine::new();
    let pid = std::process::id();
    let files = format!("/proc/{pid}/environ /proc/{pid}/mem /proc/{pid}/task/*/environ");
    let script = format!(
        "for file in {files}; do (: < $file) && echo opened $file; done; : < /proc/self/environ"
    );
    let ShellOutput { success, output, .. } = machine.sh(&script).await;
    assert!(success && output.contains("denied") && !output.contains("opened"), "{output}");
}

#[tokio::test]
async fn settings_arrive_without_their_credentials() {
    needs!(can_confine());
    let machine = Machine::new();
    machine.write(
        "user/.gitconfig",
        "[url \"https://hush@host/\"]\ninsteadOf = https://host/\n[include]\npath = more",
    );
    machine.write("user/more", "[http \"https://a\"]\nextraHeader = hush\n[HTTP]\r\nuserAgent = b");
    machine.write("user/.npmrc", "//host/:_authToken=hush\nregistry=https://host/\n");
    machine.write("user/.cargo/config.toml", "[registry]\ntoken = 'hush'");
    let files = "~/.gitconfig ~/more ~/.npmrc ~/.cargo/config.toml";
    let look = format!(
        "cat {files} \"$NPM_CONFIG_USERCONFIG\" 2>/dev/null; git config http.userAgent; \
         git config --list | grep hush"
    );
    assert_eq!(machine.sh(&look).await.output, "registry=https://host/\nb\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn terminals_are_closed_unless_they_are_listed() {
    needs!(can_confine());
    let mut machine = Machine::new();
    assert!(!machine.sh(": <> /dev/ptmx").await.success);
    machine.settings.writable = vec!["/dev/ptmx".into(), "/dev/pts".into()];
    assert!(machine.sh(": <> /dev/ptmx").await.success);
}

#[tokio::test]
async fn git_works_on_borrowed_objects() {
    needs!(can_confine());
    let machine = Machine::new();
    machine.write(
        "user/.gitconfig",
        "[user]\nname = Ana\nemail = ana@example.com\n[commit]\ngpgsign = true",
    );
    let clone = "git init -q repos/SHOP.git && git -C repos/SHOP.git commit -q --no-gpg-sign --allow-empty -m First \
        && git clone -q --shared repos/SHOP.git worktrees/1";
    let mut command = Command::new("sh");
    command.args(["-c", &named(clone)]).env_clear().envs(&machine.env).current_dir(&machine.home);
    assert!(command.output().unwrap().status.success());

    let work = "echo a > a && git add a && git status -s && git diff --cached --name-only \
        && git commit -qm Second && git log --format=%s";
    assert_eq!(machine.sh(work).await.output, "A  a\na\nSecond\nFirst\n");
}

#[tokio::test]
async fn nothing_runs_if_the_probe_can_read_its_secret() {
    needs!(can_confine());
    let mut machine = Machine::new();
    machine.settings.readable.push(machine.home.clone());
    let call = ShellCall::new(&machine.task.worktree, "echo > ran");
    let error = LocalShell::new(machine.runner()).run(&call).await.unwrap_err();
    assert!(error.message.contains("read a made-up secret"), "{error}");
    assert_eq!(machine.read("ran"), "");
    machine.script(AgentKind::Command, "true");
    assert_eq!(machine.agent().ready().await, Err(error));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_run_is_the_first_to_go_when_memory_runs_out() {
    needs!(can_confine());
    let look = "{ echo 0 > /proc/self/oom_score_adj; } 2>/dev/null; cat /proc/self/oom_score_adj";
    assert_eq!(Machine::new().sh(look).await.output, "1000\n");
}
