//! What unpushed commits would bring to the remote.

use std::{
    collections::{HashMap, HashSet},
    fs,
};

use workon_core::{
    id::Sha,
    ports::{Addition, PortError, PortResult},
};

use super::{
    clone::{BareClone, lines},
    files,
    large_files::POINTER_LIMIT,
    process::{SUBMODULE, fields, object_id},
};

/// The largest file that is read, and how much is read in all. Smaller files come first.
const MOST_PER_FILE: u64 = 50_000_000;
const MOST_IN_ALL: u64 = 256 << 20;

const ABSENT: &str = "000000";

/// One path that a commit has otherwise than each of its parents.
struct Entry {
    path: String,
    nested: bool,
    id: Sha,
    /// Whether a parent has the path, and the parents' content there, if it is a file.
    existed: bool,
    before: Vec<Sha>,
}

impl BareClone<'_> {
    pub async fn additions(&self, head: &Sha, known: &[Sha]) -> PortResult<Vec<Addition>> {
        let range = || known.iter().map(|it| format!("^{it}")).chain([head.to_string()]);
        let commits = self.git("rev-list --reverse --topo-order").args(range()).run().await?;
        let objects = self.git("rev-list --objects --no-object-names").args(range()).text().await?;
        let unknown: HashSet<_> = objects.lines().collect();
        let diff = "diff-tree --stdin --no-commit-id --root -r -c -z --raw --no-abbrev \
                    --find-renames --ignore-submodules=none";
        let mut entries = parse(&self.git(diff).input(commits).run().await?)?;
        let mut seen = HashSet::new();
        entries.retain(|it| {
            (it.nested || unknown.contains(it.id.as_str()))
                && seen.insert((it.path.clone(), it.id.clone()))
        });

        let plain = entries.iter().filter(|it| !it.nested);
        let ids: Vec<_> = plain.flat_map(|it| it.before.iter().chain([&it.id])).collect();
        let sizes = self.git("cat-file --batch-check=%(objectsize)").input(lines(&ids));
        let sizes = sizes.text().await?;
        let mut sizes: HashMap<_, u64> =
            ids.iter().copied().zip(sizes.lines().map(|it| it.parse().unwrap_or(0))).collect();
        let short: Vec<_> = sizes.keys().copied().filter(|id| sizes[id] < POINTER_LIMIT).collect();
        let large = self.pointed_to(&short).await?;
        sizes.extend(large.iter().map(|(id, (_, size))| (*id, *size)));
        let mut wanted: Vec<_> = sizes.keys().copied().collect();
        wanted.sort_by_key(|id| (sizes[id], *id));
        let mut total = 0;
        wanted.retain(|id| {
            total += sizes[id];
            sizes[id] <= MOST_PER_FILE && total <= MOST_IN_ALL
        });
        let mut contents = self.blobs(&wanted, <[u8]>::to_vec).await?;
        for (id, (file, _)) in &large {
            // A push sends both the pointer and the content.
            if let Some(pointer) = contents.get_mut(id) {
                pointer.extend(files::blocking(file, |file| fs::read(file)).await?);
            }
        }

        let addition = |entry: &Entry| {
            let before = entry.before.iter().filter_map(|id| contents.get(id)).map(Vec::as_slice);
            Addition::builder()
                .path(entry.path.clone())
                .is_new(!entry.existed)
                .is_repository(entry.nested)
                .size(sizes.get(&entry.id).copied().unwrap_or(0))
                .maybe_text(match contents.get(&entry.id) {
                    Some(content) => Some(Addition::text_of(content, before)),
                    None => entry.nested.then(String::new),
                })
                .build()
        };
        Ok(entries.iter().map(addition).collect())
    }
}

/// Reads `:mode mode id id status`, which has one more colon, mode and id for each further parent.
fn parse(raw: &[u8]) -> PortResult<Vec<Entry>> {
    let odd = || PortError::transient("unexpected output from git diff-tree");
    let (mut fields, mut entries) = (fields(raw).map(String::from_utf8_lossy), Vec::new());
    while let Some(header) = fields.next() {
        let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let (status, sides) = words.split_last().ok_or_else(odd)?;
        let (modes, ids) = sides.split_at(sides.len() / 2);
        let ((mode, old_modes), (id, old_ids)) =
            modes.split_last().zip(ids.split_last()).ok_or_else(odd)?;
        let is_rename = old_modes.len() == 1 && status.starts_with('R');
        let from = is_rename.then(|| fields.next()).flatten();
        let path = fields.next().ok_or_else(odd)?.into_owned();
        // A sample that is filled in under another name, as `.env.example` is, is a new file.
        let is_remade = *status != "R100"
            && from.is_some_and(|from| from.rsplit('/').next() != path.rsplit('/').next());
        let nested = *mode == SUBMODULE;
        if *mode == ABSENT || (nested && old_modes.contains(&SUBMODULE)) {
            continue;
        }
        let old = old_modes.iter().zip(old_ids).filter(|(it, _)| ![ABSENT, SUBMODULE].contains(it));
        entries.push(Entry {
            path,
            nested,
            id: object_id(id.as_bytes())?,
            existed: !is_remade && old_modes.iter().any(|mode| *mode != ABSENT),
            before: old.map(|(_, id)| object_id(id.as_bytes())).collect::<PortResult<_>>()?,
        });
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_new_if_both_its_name_and_its_text_change() {
        let (old, new) = ("1".repeat(40), "2".repeat(40));
        for (status, to, existed) in
            [("R090", ".env", false), ("R100", ".env", true), ("R090", "app/.env.example", true)]
        {
            let raw = format!(":100644 100644 {old} {new} {status}\0.env.example\0{to}\0");
            assert_eq!(parse(raw.as_bytes()).unwrap()[0].existed, existed, "{status} {to}");
        }
    }
}
