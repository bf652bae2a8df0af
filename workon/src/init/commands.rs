//! `setup` and `verify`, from a clone's lock files.
//!
//! Every command is spelled out here. The clone's files only choose among them.

use std::path::Path;

use serde_json::Value;

use crate::builder::read;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Commands {
    pub setup: Vec<String>,
    pub verify: Vec<String>,
}

/// A lock file, its package manager and how that installs. The first that is there counts.
const JAVASCRIPT: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
    (".yarnrc.yml", "yarn", "install --immutable"),
    ("yarn.lock", "yarn", "install --frozen-lockfile"),
    ("bun.lock", "bun", "install --frozen-lockfile"),
    ("bun.lockb", "bun", "install --frozen-lockfile"),
    ("package-lock.json", "npm", "ci"),
];
const PYTHON: [(&str, &str, &str); 2] =
    [("uv.lock", "uv", "sync --locked"), ("poetry.lock", "poetry", "install")];

/// Confinement leaves the system's gems read-only.
const BUNDLE: &str = "BUNDLE_PATH=vendor/bundle bundle";

impl Commands {
    pub fn of_clone(root: &Path) -> Self {
        Self::of(|name| root.join(name).exists(), |name| read(&root.join(name)).unwrap_or_default())
    }

    pub fn of(has: impl Fn(&str) -> bool, text: impl Fn(&str) -> String) -> Self {
        let (mut setup, mut verify) = (Vec::new(), Vec::new());
        if let Some((_, tool, install)) = JAVASCRIPT.iter().find(|it| has(it.0)) {
            setup.push(format!("{tool} {install}"));
            let package = text("package.json");
            let package: Value =
                serde_json::from_str(package.trim_start_matches('\u{feff}')).unwrap_or_default();
            for name in ["lint", "typecheck", "test"] {
                // `npm init` leaves a test script that always fails.
                let script = package["scripts"][name].as_str();
                if script.is_some_and(|it| !it.contains("no test specified")) {
                    verify.push(format!("{tool} run {name}"));
                }
            }
        }
        if let Some((_, tool, install)) = PYTHON.iter().find(|it| has(it.0)) {
            setup.push(format!("{tool} {install}"));
            let project = text("pyproject.toml");
            let checks = [("ruff", "ruff check"), ("pytest", "pytest")].into_iter();
            let used = checks.filter(|(package, _)| project.contains(package));
            verify.extend(used.map(|(_, check)| format!("{tool} run {check}")));
        }
        if has("Cargo.lock") {
            setup.push("cargo fetch --locked".into());
            verify.push("cargo test --workspace".into());
        }
        if has("go.mod") {
            setup.push("go mod download".into());
            verify.extend(["go vet ./...".into(), "go test ./...".into()]);
        }
        if has("Gemfile.lock") {
            setup.push(format!("{BUNDLE} install"));
            verify.extend(has(".rspec").then(|| format!("{BUNDLE} exec rspec")));
        }
        if has("composer.lock") {
            setup.push("composer install --no-interaction".into());
            let tested = has("phpunit.xml") || has("phpunit.xml.dist");
            verify.extend(tested.then(|| "vendor/bin/phpunit".into()));
        }
        Self { setup, verify }
    }
}
