//! Package caches. Each repository's runs get their own, since any build that shared them would
//! run whatever was put there. Listing a cache's variable in `agent.env` shares the user's.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::{
    cargo::CargoHome,
    home::within,
    policy::{Access, Policy},
};
use crate::runner::{Environment, private_folder};

type Variables = Vec<(&'static str, OsString)>;

/// The caches that a variable alone moves, each with its folder.
const MOVED: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    // pnpm installs there the version of itself that a project asks for.
    ("PNPM_HOME", "pnpm-home"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-berry"),
    ("COREPACK_HOME", "corepack"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("DENO_DIR", "deno"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_TOOL_DIR", "uv-tools"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("GOCACHE", "go-build"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", "gradle"),
    ("NUGET_PACKAGES", "nuget"),
    ("DOTNET_CLI_HOME", "dotnet"),
    ("COMPOSER_CACHE_DIR", "composer"),
    ("BUNDLE_USER_CACHE", "bundler"),
];

const UV_PYTHONS: &str = "UV_PYTHON_INSTALL_DIR";

/// What Cargo writes in its home during a build.
const CARGO_FOLDERS: &str = "registry git";
const CARGO_LOCKS: &str = ".package-cache .package-cache-mutate";

/// Makes the caches writable, and gives the variables that lead tools to them.
///
/// A cache that cannot be made is skipped: the tool that needs it will say so.
pub(super) fn open(
    policy: &mut Policy,
    env: &Environment,
    caches: &Path,
    cargo: Option<&CargoHome>,
) -> Variables {
    let root = Some(caches.join("tools")).filter(|root| private_folder(root).is_ok());
    root.iter().for_each(|root| policy.set(root, Access::Write));

    let mut vars = Variables::new();
    for (name, folder) in MOVED {
        match env.path(name).filter(|_| env.is_listed(name)) {
            Some(shared) => policy.set(shared, Access::Write),
            None => vars.extend(root.as_ref().map(|root| (*name, root.join(folder).into()))),
        }
    }
    // uv looks for Pythons in one folder only. If the user has none there, it may download one.
    let pythons = env.folder("XDG_DATA_HOME", ".local/share").map(|data| data.join("uv/python"));
    if !pythons.is_some_and(|it| it.exists()) && env.get(UV_PYTHONS).is_none() {
        vars.extend(root.as_ref().map(|root| (UV_PYTHONS, root.join("uv-python").into())));
    }
    if env.is_listed("MAVEN_USER_HOME") {
        open_downloads(policy, env.folder("MAVEN_USER_HOME", ".m2"), "repository wrapper", "");
    } else if let Some(root) = root {
        vars.extend(maven(env, root.join("maven")));
    }

    if let Some(CargoHome { folder, .. }) = cargo {
        policy.set(folder, Access::Read);
        vars.push(("CARGO_HOME", folder.into()));
        open_downloads(policy, Some(folder.clone()), CARGO_FOLDERS, CARGO_LOCKS);
    } else if env.is_listed("CARGO_HOME") {
        open_downloads(policy, env.folder("CARGO_HOME", ".cargo"), CARGO_FOLDERS, CARGO_LOCKS);
    }
    vars
}

/// Has tools copy from their caches. With hard links, an edit in one worktree would show in others.
pub(super) fn copying(access: &[(PathBuf, Access)]) -> Variables {
    let mut vars = vec![
        ("UV_LINK_MODE", "copy".into()),
        // pnpm 11 ignores the value `clone-or-copy` here, and then makes hard links.
        ("pnpm_config_package_import_method", "copy".into()),
    ];
    // This is its name before pnpm 11. npm warns of it, so other projects go without.
    if access.iter().any(|(folder, _)| folder.join("pnpm-lock.yaml").exists()) {
        vars.push(("npm_config_package_import_method", "clone-or-copy".into()));
    }
    vars
}

/// Opens these parts of a tool's home, and leaves its settings and programs as they are.
fn open_downloads(policy: &mut Policy, root: Option<PathBuf>, folders: &str, files: &str) {
    for folder in within(root.clone(), folders) {
        _ = fs::create_dir_all(&folder);
        policy.set(folder, Access::Write);
    }
    for file in within(root, files) {
        _ = fs::File::create_new(&file);
        policy.set(file, Access::Write);
    }
}

/// Maven reads the user's `settings.xml` whatever these say. Only its wrapper heeds the first.
fn maven(env: &Environment, folder: PathBuf) -> [(&'static str, OsString); 2] {
    let listed = env.get("MAVEN_OPTS").filter(|_| env.is_listed("MAVEN_OPTS"));
    let mut options = listed.unwrap_or_default().to_owned();
    // Maven's script splits its options at spaces, and has no way to quote one.
    if !folder.to_string_lossy().contains(char::is_whitespace) {
        options.push(" -Dmaven.repo.local=");
        options.push(folder.join("repository"));
    }
    [("MAVEN_USER_HOME", folder.into()), ("MAVEN_OPTS", options)]
}
