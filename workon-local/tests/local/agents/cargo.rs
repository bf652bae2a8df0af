//! The real Cargo, confined.

use super::*;

/// A machine with Cargo on `PATH`, and workon's home at this place.
fn with_cargo(home: &str) -> Machine {
    let mut machine = Machine::new();
    let bin = Path::new(env!("CARGO")).parent().unwrap();
    machine.set("PATH", format!("{}:{}", bin.display(), machine.env["PATH"]));
    machine.home = machine.root.join(home);
    machine.task.worktree = machine.home.join("worktrees/1");
    fs::create_dir_all(&machine.task.worktree).unwrap();
    machine
}

const HOMES: [&str; 2] = ["workon", "user/.local/share/workon"];

#[tokio::test]
async fn cargo_reads_the_users_settings_once_from_any_folder() {
    needs!(can_confine());
    for (home, temp) in HOMES.into_iter().flat_map(|home| [(home, "tmp"), (home, "user/tmp")]) {
        let mut machine = with_cargo(home);
        machine.set("TMPDIR", machine.write(&format!("{temp}/a"), "").parent().unwrap());
        machine.settings.writable.push(machine.root.join("elsewhere"));
        machine.write("elsewhere/a", "");
        machine.install("cargo-say", r#"echo "$@""#);
        let include = "include = ['../more/a.toml', { path = 'none.toml', optional = true }]";
        machine.write("user/.cargo/config.toml", &format!("{include}\nalias.a = ['say', 'a']"));
        machine.write("user/more/a.toml", "\u{feff}alias.b = ['say', 'b']\r\nalias.c = 'say c'");

        let look = r#"for folder in . "$(mktemp -d)"; do cd "$folder"; cargo a; cargo b; done"#;
        let look = format!("{look}; cd {}/elsewhere; cargo c", machine.root.display());
        let output = machine.sh(&look).await.output;
        assert_eq!(output, "say a\nsay b\nsay a\nsay b\nsay c\n", "{home}, {temp}");

        fs::remove_file(machine.root.join("user/.cargo/config.toml")).unwrap();
        assert!(!machine.sh("cargo c").await.success, "{home}, {temp}");
    }
}

#[tokio::test]
async fn cargos_home_holds_nothing_that_is_hidden_and_cannot_be_changed() {
    needs!(can_confine());
    for home in HOMES {
        let mut machine = with_cargo(home);
        machine.write("user/.cargo/config.toml", "include = ['token.toml', 'hidden.toml']");
        machine.write("user/.cargo/token.toml", "registry.token = 'hush'");
        machine.write("user/.cargo/credentials.toml", "registry.token = 'hush'");
        machine.settings.hidden.push(machine.write("user/.cargo/hidden.toml", "env.A = 'hush'"));
        let output = machine.sh(r#"cat "$CARGO_HOME"/* ~/.cargo/*"#).await.output;
        assert!(output.contains("include-1.toml") && !output.contains("hush"), "{output}");
        for name in ["config", "config.toml", "include-1.toml"] {
            assert!(!machine.sh(&format!(r#"echo >> "$CARGO_HOME/{name}""#)).await.success);
        }
    }
}

#[tokio::test]
async fn cargo_installs_into_a_root_in_the_worktree() {
    needs!(can_confine());
    let machine = with_cargo("workon");
    machine.write("workon/worktrees/1/Cargo.toml", "package.name = 'tool'\n[workspace]");
    machine.write("workon/worktrees/1/src/main.rs", "fn main() { print!(\"ran\") }");
    let install = machine.sh("cargo install --debug --path . --root target/tools").await;
    assert!(install.success, "{install:?}");
    assert_eq!(machine.sh("target/tools/bin/tool").await.output.trim(), "ran");
}
