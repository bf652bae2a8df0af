//! The process's surroundings, as data.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fmt,
    path::{Path, PathBuf},
};

/// Environment variables and a current folder. `Debug` shows no values.
#[derive(Clone, Default)]
pub struct Environment {
    vars: BTreeMap<OsString, OsString>,
    current_dir: Option<PathBuf>,
}

impl Environment {
    /// This process's own.
    pub fn current() -> Self {
        Self { current_dir: env::current_dir().ok(), ..Self::from_pairs(env::vars_os()) }
    }

    /// Just these variables, and no current folder.
    pub fn from_pairs(
        pairs: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let vars = pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { vars, current_dir: None }
    }

    /// The same variables in this current folder.
    pub fn in_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { current_dir: Some(folder.into()), ..self }
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.vars.remove(OsStr::new(name));
    }

    /// A variable's value, exactly as it is set.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.vars.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Every variable.
    pub fn vars(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.vars.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The current folder, unless it has been deleted or none was given.
    pub fn current_dir(&self) -> Option<&Path> {
        self.current_dir.as_deref()
    }

    /// Where the config file is when neither an argument nor `WORKON_CONFIG` names one.
    pub fn default_config_file(&self) -> Option<PathBuf> {
        Some(self.user_folder("XDG_CONFIG_HOME", ".config")?.join("config.toml"))
    }

    /// Where workon's home is when `WORKON_HOME` names none.
    pub(super) fn default_home(&self) -> Option<PathBuf> {
        self.user_folder("XDG_DATA_HOME", ".local/share")
    }

    fn user_folder(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        let folder = self.absolute(variable).map(Path::to_owned);
        Some(folder.or_else(|| Some(self.absolute("HOME")?.join(in_home)))?.join("workon"))
    }

    /// A relative value is ignored: it would lead into the current folder, which may be anyone's.
    fn absolute(&self, variable: &str) -> Option<&Path> {
        self.get(variable).map(Path::new).filter(|path| path.is_absolute())
    }

    /// Makes a path absolute: `~/` from the user's home, and any other from `folder`.
    pub(super) fn resolve(&self, path: &Path, folder: Option<&Path>) -> Option<PathBuf> {
        let whole = match path.strip_prefix("~") {
            Ok(rest) => self.absolute("HOME")?.join(rest),
            Err(_) if path.is_absolute() => path.to_owned(),
            Err(_) => folder?.join(path),
        };
        Some(whole.components().collect())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("vars", &self.vars.keys())
            .field("current_dir", &self.current_dir)
            .finish()
    }
}
