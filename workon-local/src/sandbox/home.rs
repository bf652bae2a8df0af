//! The user's home is hidden, since any file in it may hold a token. This is what builds get back.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::policy::{Access, Policy, resolve};
use crate::{AgentSettings, runner::Environment};

/// Where toolchains and version managers keep their programs and choose their versions.
const IN_HOME: &str = ".cargo .rustup .nvm .fnm .volta .nodenv .n .bun .deno .yarn .pyenv .rye \
    .conda miniconda3 miniforge3 anaconda3 micromamba .pixi .rbenv .rvm .rubies .gem/ruby \
    .gem/specs .asdf .proto .sdkman .jenv .jdks .m2 .goenv .gvm .go sdk .dotnet .ghcup .opam .elan \
    .swiftly .juliaup .linuxbrew .nix-profile .local/bin .local/lib .local/pipx .local/state/mise \
    Android/Sdk Library/Android Library/Developer Library/Java Library/pnpm Library/Python \
    .tool-versions .nvmrc .node-version .python-version .ruby-version .editorconfig .asdfrc \
    .gitignore .gitignore_global rust-toolchain.toml rustfmt.toml .rustfmt.toml package.json \
    node_modules";
const IN_DATA: &str =
    "mise fnm pnpm pipx gem/ruby gem/specs uv/python uv/tools pypoetry/venv claude";
const IN_CONFIG: &str = "git/ignore git/attributes rustfmt";

/// What an installed program needs from beside its `bin` folder.
const BESIDE_BIN: &str = "lib lib64 libexec include pyvenv.cfg";

/// Variables that name a folder of the user's, and not a toolchain.
const NO_TOOLCHAIN: &str = "HOME PATH TMPDIR XDG_* GOPATH GRADLE_USER_HOME";

/// Hides the home but for toolchains, `more`, and the agent's program. Nothing in `closed` opens.
pub(super) fn hide(
    policy: &mut Policy,
    settings: &AgentSettings,
    env: &Environment,
    more: &[PathBuf],
    closed: &[PathBuf],
) {
    let own = ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"];
    let own = own.iter().filter_map(|name| env.path(name)).map(|path| resolve(&path));
    // Some containers give a user `/` for a home.
    let own: Vec<_> = own.filter(|path| path.parent().is_some()).collect();
    own.iter().for_each(|folder| policy.set(folder, Access::Hidden));

    let closed: Vec<_> = closed.iter().map(|path| resolve(path)).collect();
    let programs = programs(settings, env, &own);
    let wanted = toolchains(env).chain(programs).chain(more.iter().cloned());
    for path in wanted.filter_map(|path| path.canonicalize().ok()) {
        if policy.access(&path) == Access::Hidden
            && !own.iter().any(|folder| folder.starts_with(&path))
            && !closed.iter().any(|folder| path.starts_with(folder))
        {
            policy.rules.insert(path, Access::Read);
        }
    }
}

/// The usual places, and those that the variables which are passed on name.
fn toolchains(env: &Environment) -> impl Iterator<Item = PathBuf> {
    let usual = [
        (env.path("HOME"), IN_HOME),
        (env.folder("XDG_DATA_HOME", ".local/share"), IN_DATA),
        (env.folder("XDG_CONFIG_HOME", ".config"), IN_CONFIG),
    ];
    let usual = usual.into_iter().flat_map(|(folder, names)| within(folder, names));
    let unwanted = env.named(NO_TOOLCHAIN);
    let passed = env.allowed().into_iter().filter(move |it| !unwanted.contains(it));
    let named = passed.flat_map(|(_, value)| std::env::split_paths(&value).collect::<Vec<_>>());
    usual.chain(named.filter(|path| path.is_absolute()))
}

/// The folders on `PATH`, the files in `agent.command`, and the libraries of both.
fn programs(settings: &AgentSettings, env: &Environment, own: &[PathBuf]) -> Vec<PathBuf> {
    let is_own = |folder: &PathBuf| own.iter().any(|own| resolve(folder).starts_with(own));
    let folders: Vec<_> = env.search_path().filter(is_own).collect();
    let links = folders.iter().flat_map(|folder| links(folder));
    let program = settings.command.first().and_then(|program| env.which(program));
    let arguments = settings.command.iter().map(PathBuf::from).filter(|it| it.is_absolute());
    let files = links.chain(program).chain(arguments.filter(|it| it.is_file()));
    let files: Vec<_> = files.map(|file| resolve(&file)).collect();

    let bins =
        files.iter().filter_map(|file| file.parent()).chain(folders.iter().map(PathBuf::as_path));
    let prefixes = bins.filter(|bin| bin.ends_with("bin")).map(Path::parent);
    let libraries = prefixes.flat_map(|prefix| within(prefix.map(Path::to_owned), BESIDE_BIN));
    // A package of npm's loads others from the folder that it is installed in.
    let above = files.iter().flat_map(|file| file.ancestors());
    let packages = above.filter(|it| it.ends_with("node_modules")).map(Path::to_owned);
    libraries.chain(packages).chain(files.clone()).chain(folders.clone()).collect()
}

/// The links to files that a folder holds.
pub(super) fn links(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_symlink() && path.is_file())
}

/// These names, which are set apart by spaces, in the folder if there is one.
pub(super) fn within(folder: Option<PathBuf>, names: &str) -> impl Iterator<Item = PathBuf> {
    names.split_whitespace().filter_map(move |name| Some(folder.as_ref()?.join(name)))
}
