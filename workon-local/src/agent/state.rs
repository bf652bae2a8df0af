//! An agent's own folder, and the user's login that is lent to it.
//!
//! The user's own folder for an agent holds settings and hooks that later run unconfined, so the
//! agent gets another, with only a link to the login. The agent can write there, so workon follows
//! no link that it finds.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use serde_json::Value;
use tempfile::NamedTempFile;
use workon_core::redact::Redactor;

use crate::{
    runner::Job,
    sandbox::{Access, resolve},
};

/// The most bytes that are read of a login.
const LARGEST_LOGIN: u64 = 1 << 20;

/// Writes a file for this user alone, replacing whatever has its name.
pub(super) fn put(path: &Path, content: &str) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

/// One of the user's JSON files, or null if it is missing or broken.
pub(super) fn read_json(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// A stored login. Renewing one voids the old tokens, so a renewal must reach the user's file.
pub(super) struct Login {
    original: PathBuf,
    link: PathBuf,
    /// A JSON pointer to a number that grows, or a time that advances, with each renewal.
    age: &'static str,
    redactor: Redactor,
}

impl Login {
    /// Links the user's login into the state folder, if there is one.
    pub fn lend(
        original: &Path,
        state: &Path,
        age: &'static str,
        redactor: &Redactor,
        job: &mut Job,
    ) -> io::Result<Option<Self>> {
        let link = state.join(original.file_name().unwrap_or_default());
        if !original.is_file() {
            _ = fs::remove_file(link);
            return Ok(None);
        }
        let login = Self { original: resolve(original), link, age, redactor: redactor.clone() };
        login.take_back()?;
        login.relink()?;
        learn_tokens(&read_json(&login.original), redactor);
        job.access.push((login.original.clone(), Access::Write));
        Ok(Some(login))
    }

    /// Saves a renewal that replaced the link instead of writing through it. It is cheap.
    pub fn sync(&self) {
        if let Err(error) = self.take_back() {
            tracing::warn!(%error, "could not save the agent's renewed login");
        }
    }

    fn take_back(&self) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(&self.link, flags, Mode::empty()) else { return Ok(()) };
        let text = io::read_to_string(File::from(file).take(LARGEST_LOGIN)).unwrap_or_default();
        let renewed = serde_json::from_str(&text).unwrap_or_default();
        learn_tokens(&renewed, &self.redactor);
        if self.age_of(&renewed) <= self.age_of(&read_json(&self.original)) {
            return Ok(());
        }
        // In place, since other confined runs have their access to this very file.
        fs::write(&self.original, text)?;
        self.relink()
    }

    fn age_of(&self, login: &Value) -> Option<(Option<u64>, Option<String>)> {
        let age = login.pointer(self.age)?;
        Some((age.as_u64(), age.as_str().map(str::to_owned)))
    }

    fn relink(&self) -> io::Result<()> {
        _ = fs::remove_file(&self.link);
        symlink(&self.original, &self.link)
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.sync();
        learn_tokens(&read_json(&self.original), &self.redactor);
    }
}

fn learn_tokens(login: &Value, redactor: &Redactor) {
    for (name, value) in login.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(secret) if crate::runner::names_secret(name) => redactor.learn(secret),
            _ => learn_tokens(value, redactor),
        }
    }
}
