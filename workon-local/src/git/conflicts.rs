//! Merges two commits in the clone, where no file of a worktree has a say.

use std::collections::{BTreeMap, HashSet};

use workon_core::{
    id::{Digest, Sha},
    ports::{Conflict, ConflictKind, PortResult},
};

use super::{
    clone::BareClone,
    history::unrelated,
    process::{SUBMODULE, fields, object_id, words_and_path},
};

/// A merge that has touched no file yet.
pub(super) struct Merged {
    /// The result, with markers where text conflicts.
    pub tree: Sha,
    pub conflicts: Vec<Conflict>,
    /// Input for `update-index --index-info` that shows the conflicts in an index of `tree`.
    pub stages: Vec<u8>,
}

/// The mode and object of our side and of theirs.
type Sides<'a> = [Option<[&'a str; 2]>; 2];

impl BareClone<'_> {
    pub async fn merge(&self, head: &Sha, other: &Sha) -> PortResult<Merged> {
        let call = self.git_as_of(head, "merge-tree --write-tree -z").await?;
        // A new file follows a folder that the other side renamed.
        let call = call.config("merge.directoryRenames", "true");
        let output = call.args([head.as_str(), other.as_str()]).output().await?;
        if output.stderr.contains("unrelated histories") {
            return Err(unrelated(head, other));
        }
        let clean = output.answer()?;
        let mut fields = fields(&output.stdout);
        let tree = object_id(fields.next().ok_or_else(|| output.error())?)?;

        let mut paths = BTreeMap::<&[u8], Sides>::new();
        let mut stages = Vec::new();
        for field in fields.by_ref().take_while(|field| !field.is_empty()) {
            let Some(([mode, id, stage], path)) = words_and_path(field) else { continue };
            if !paths.contains_key(path) {
                stages.extend([b"0 ", id.as_bytes(), b"\t", path, b"\0"].concat());
            }
            stages.extend([field, b"\0"].concat());
            let sides = paths.entry(path).or_default();
            match stage {
                "2" => sides[0] = Some([mode, id]),
                "3" => sides[1] = Some([mode, id]),
                _ => {}
            }
        }

        // Each notice is a count, that many paths, a kind that git keeps stable, and a message.
        let (mut binary, mut noticed) = (HashSet::new(), Vec::new());
        while let Some(count) = fields.next().and_then(|n| str::from_utf8(n).ok()?.parse().ok()) {
            let named: Vec<_> = fields.by_ref().take(count).collect();
            match (fields.next(), fields.next()) {
                (Some(b"CONFLICT (binary)"), _) => binary.extend(named),
                (Some(kind), _) if kind.starts_with(b"CONFLICT") => noticed.extend(named),
                _ => {}
            }
        }
        // A folder that was split in two conflicts with no entry in the index.
        if !clean && paths.is_empty() {
            paths.extend(noticed.into_iter().map(|path| (path, Sides::default())));
        }

        let conflicts = paths.into_iter().map(|(path, sides)| {
            Conflict::builder()
                .path(String::from_utf8_lossy(path).into_owned())
                .kind(kind(sides, binary.contains(path)))
                .content(Digest::of(sides.map(|side| side.map_or("", |[_, id]| id))))
                .build()
        });
        Ok(Merged { tree, conflicts: conflicts.collect(), stages })
    }
}

fn kind(sides: Sides, binary: bool) -> ConflictKind {
    match sides {
        [None, _] | [_, None] => ConflictKind::Deleted,
        [Some([SUBMODULE, _]), _] | [_, Some([SUBMODULE, _])] => ConflictKind::Submodule,
        [Some(["120000", _]), _] | [_, Some(["120000", _])] => ConflictKind::Binary,
        // With equal content only the modes differ, which leaves no markers either.
        [Some([_, ours]), Some([_, theirs])] if binary || ours == theirs => ConflictKind::Binary,
        _ => ConflictKind::Text,
    }
}
