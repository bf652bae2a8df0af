//! What no history can show: that a library never prints, exits or reaches round its ports.

use std::{fs, path::Path};

const NOISE: &[&str] = &["println!", "print!(", "dbg!", "process::exit", "process::abort"];
const ROUND_THE_PORTS: &[&str] = &[
    "env::",
    "std::fs",
    "std::net",
    "std::process",
    "Utc::now",
    "Instant::now",
    "SystemTime",
    "tokio::time",
];

/// The lines of code, outside comments and tests, that hold any of these.
fn offences<'a>(source: &'a str, banned: &[&str]) -> Vec<&'a str> {
    let code = source.lines().map(str::trim).take_while(|line| *line != "#[cfg(test)]");
    code.filter(|line| !line.starts_with("//") && banned.iter().any(|it| line.contains(it)))
        .collect()
}

fn assert_clean(path: &Path, banned: &[&str]) {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
        return;
    }
    if let Ok(entries) = fs::read_dir(path) {
        entries.for_each(|entry| assert_clean(&entry.expect("an entry").path(), banned));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let source = fs::read_to_string(path).expect("a source file");
        assert_eq!(offences(&source, banned), [""; 0], "in {}", path.display());
    }
}

#[test]
fn libraries_are_silent_and_the_core_does_no_io() {
    let source = |name: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../workon{name}/src"));
        path.canonicalize().unwrap()
    };
    for library in
        ["", "-core", "-engine", "-gitea", "-github", "-http", "-linear", "-local", "-store"]
    {
        assert_clean(&source(library), NOISE);
    }
    assert_clean(&source("-core"), ROUND_THE_PORTS);
    assert_clean(&source("-engine"), ROUND_THE_PORTS);
}

#[test]
fn the_core_names_no_service() {
    // The prefix `github_pat_` is no offence: a token is hidden whatever the forge.
    let names = [
        "Gitea", "gitea", "GitHub", "GITHUB", "github.", "github\"", "github ", ".github",
        "Linear", "linear", "LINEAR",
    ];
    for name in ["core", "engine"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../workon-{name}/src"));
        assert_clean(&path, &names);
    }
}

#[test]
fn an_offence_is_found() {
    let source = "// Utc::now()\nlet at = Utc::now();\n#[cfg(test)]\nenv::var(name)";
    assert_eq!(offences(source, ROUND_THE_PORTS), ["let at = Utc::now();"]);
}
