//! Keeps the transcripts, and what agents remember, within bounds.

use std::{cmp::Reverse, fs, io, path::Path};

use chrono::TimeDelta;
use workon_core::{Timestamp, id::ItemId};

use super::Transcripts;

const OLDEST: TimeDelta = TimeDelta::days(30);
const MOST_BYTES: u64 = 1 << 30;
/// A run as young as this may still be under way.
const RECENT: TimeDelta = TimeDelta::days(1);

/// Deletes the oldest transcripts. With an item's last one goes its agent's folder.
pub(super) fn prune(home: &Path, now: Timestamp) -> io::Result<()> {
    let mut runs = Vec::new();
    for folder in fs::read_dir(home.join("transcripts"))? {
        let folder = folder?;
        if folder.file_type()?.is_dir() {
            let item = ItemId::new(folder.file_name().to_string_lossy());
            runs.extend(
                Transcripts::new(home).list(&item)?.into_iter().map(|it| (it, item.clone())),
            );
        }
    }
    runs.sort_by_key(|(run, _)| Reverse(run.started_at));
    let mut bytes = 0;
    for (run, item) in runs {
        bytes += run.bytes;
        if now - run.started_at > if bytes > MOST_BYTES { RECENT } else { OLDEST } {
            fs::remove_file(&run.path)?;
            if fs::remove_dir(home.join("transcripts").join(item.as_str())).is_ok() {
                forget(home, &item)?;
            }
        }
    }
    Ok(())
}

/// Deletes what the agent keeps between an item's runs. No link is followed.
pub(super) fn forget(home: &Path, item: &ItemId) -> io::Result<()> {
    if Path::new(item.as_str()).file_name() != Some(item.as_str().as_ref()) {
        return Ok(());
    }
    match fs::remove_dir_all(home.join("agents").join(item.as_str())) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::transcript::NAME_TIME, *};

    #[test]
    fn old_transcripts_go_and_so_do_those_beyond_the_size() -> io::Result<()> {
        // The item, the run's age in hours, its MiB, and whether it stays.
        let by_age = [("a", 719, 1, true), ("a", 721, 1, false), ("b", 721, 1, false)];
        let by_size = [("a", 1, 1024, true), ("a", 23, 1, true), ("b", 25, 1, false)];
        for runs in [by_age, by_size] {
            let (home, now) = (tempfile::tempdir()?, Timestamp::UNIX_EPOCH);
            let file = |item, hours| {
                let time = (now - TimeDelta::hours(hours)).format(NAME_TIME);
                home.path().join(format!("transcripts/{item}/{time}-fix-ci-0000abcd.log"))
            };
            for (item, hours, mib, _) in runs {
                for folder in ["transcripts", "agents"] {
                    fs::create_dir_all(home.path().join(folder).join(item))?;
                }
                fs::File::create(file(item, hours))?.set_len(mib << 20)?;
            }

            prune(home.path(), now)?;

            assert_eq!(runs.map(|it| file(it.0, it.1).exists()), runs.map(|it| it.3));
            let remembered = ["a", "b"].map(|item| home.path().join("agents").join(item).exists());
            assert_eq!(remembered, [true, false]);
        }
        Ok(())
    }
}
