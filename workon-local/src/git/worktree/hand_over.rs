//! Readies a worktree for a person, whose git is not confined.

use std::path::{Path, PathBuf};

use workon_core::{id::Branch, ports::PortResult};

use super::Worktree;
use crate::git::files;

impl Worktree<'_> {
    pub async fn hand_over(&self, branch: &Branch) -> PortResult<()> {
        let mut state = self.state()?;
        let survey = self.survey(&state).await?;
        // The agent's `.git` is about to go, with any branch or stash of its own.
        self.set_aside(&survey, &Vec::from_iter(survey.tips.head.iter().chain([&state.head])))
            .await?;

        // git enters a nested repository to see if it has changed, and obeys its config there.
        let submodules = self.submodule_paths().await?;
        let nested = survey.repositories.iter().chain(&state.byproducts.repositories);
        let folders = submodules.iter().chain(nested).map(|path| self.file(path));
        let inside = folders.filter(|it| it.canonicalize().ok() == self.resolved(it));
        for git in inside.map(|folder| folder.join(".git")).collect::<Vec<_>>() {
            if files::exists(&git) {
                self.move_aside(&git).await?;
            }
        }
        let modules = self.dir.join(".git/modules");
        if files::is_folder(&self.dir.join(".git")) && files::exists(&modules) {
            self.move_aside(&modules).await?;
        }

        self.set_index(state.base()).await?;
        state.taken = Some(branch.clone());
        self.publish(&state, &[]).await
    }

    /// Where a path in the worktree is if no link is on the way to it.
    fn resolved(&self, path: &Path) -> Option<PathBuf> {
        Some(self.dir.canonicalize().ok()?.join(path.strip_prefix(&self.dir).ok()?))
    }
}
