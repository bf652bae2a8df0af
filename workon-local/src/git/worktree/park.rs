//! Finds work that the remote never had, and keeps it on a ref.

use std::collections::HashSet;

use workon_core::{id::Sha, ports::PortResult};

use super::{State, Worktree, scan::Survey};
use crate::git::{
    authoring::Committer,
    clone::{NOT_ON_REMOTE, lines},
    files,
};

impl Worktree<'_> {
    pub async fn has_unpushed(&self) -> PortResult<bool> {
        let Some(state) = self.known() else {
            // Nobody can say what is in a folder that git does not know.
            return Ok(!files::children(&self.dir).is_empty());
        };
        if self.clone.lacks(&[&state.head]).await?.is_some() {
            return Ok(true);
        }
        let survey = self.survey(&state).await?;
        Ok(survey.tips.damaged
            || !survey.repositories.is_empty()
            || self.is_edited(&state, &survey).await?
            || !self.unpushed(tips(&state, &survey), &[]).await?.is_empty())
    }

    /// Whether the files hold anything that no commit, nor the merge in progress, accounts for.
    async fn is_edited(&self, state: &State, survey: &Survey) -> PortResult<bool> {
        let latest = survey.tips.head.as_ref().unwrap_or(&state.head);
        Ok(!self.clone.trees([&state.head, state.base(), latest]).await?.contains(&survey.work))
    }

    /// Those of the tips that neither the remote nor any of `kept` has.
    pub(super) async fn unpushed<'t>(
        &self,
        mut tips: Vec<&'t Sha>,
        kept: &[&Sha],
    ) -> PortResult<Vec<&'t Sha>> {
        tips.retain(|tip| !kept.contains(tip));
        if tips.is_empty() {
            return Ok(tips);
        }
        let call = self.clone.git("rev-list --parents").args(NOT_ON_REMOTE);
        let call = call.args(kept.iter().map(|commit| format!("^{commit}")));
        let listing = call.arg("--stdin").input(lines(&tips)).text().await?;
        // A tip that another one descends from is kept along with that one.
        let parents: HashSet<_> =
            listing.lines().flat_map(|line| line.split(' ').skip(1)).collect();
        let listed: HashSet<_> =
            listing.lines().filter_map(|line| line.split(' ').next()).collect();
        tips.retain(|tip| listed.contains(tip.as_str()) && !parents.contains(tip.as_str()));
        Ok(tips)
    }

    /// Saves all that a switch to `next` would lose.
    pub(super) async fn park_work(
        &self,
        state: &State,
        survey: &Survey,
        next: &Sha,
    ) -> PortResult<Option<String>> {
        for repository in &survey.repositories {
            self.move_aside(&self.file(repository))?;
        }
        if survey.tips.damaged {
            self.keep_damaged_view()?;
        }
        let mut tips = self.unpushed(tips(state, survey), &[next]).await?;
        if !self.is_edited(state, survey).await? {
            return self.park(&tips).await;
        }
        let latest = survey.tips.head.as_ref().unwrap_or(&state.head);
        tips.retain(|tip| *tip != latest);
        tips.insert(0, latest);
        tips.extend(state.merge.as_ref().map(|merge| &merge.other));
        let committer = Committer::private(&self.clone);
        self.park(&[&committer.write(&survey.work, &tips, "Park uncommitted work").await?]).await
    }

    /// Saves the head of a worktree that is gone.
    pub(super) async fn park_head(&self, head: &Sha, next: &Sha) -> PortResult<Option<String>> {
        if self.clone.lacks(&[head]).await?.is_some() {
            return Ok(None);
        }
        self.park(&self.unpushed(vec![head], &[next]).await?).await
    }

    /// Puts the commits, if there are any, on one ref.
    pub(super) async fn park(&self, tips: &[&Sha]) -> PortResult<Option<String>> {
        let commit = match *tips {
            [] => return Ok(None),
            [only] => only.clone(),
            [first, ..] => {
                let [tree] = self.clone.trees([first]).await?;
                Committer::private(&self.clone).write(&tree, tips, "Park several branches").await?
            }
        };
        let parked = self.parked().await?;
        if let Some((name, _)) = parked.iter().find(|(_, known)| *known == commit) {
            return Ok(Some(name.clone()));
        }
        let numbers = parked.iter().filter_map(|(name, _)| name.rsplit('/').next()?.parse().ok());
        let name = format!("{}/{}", self.parking(), numbers.max().unwrap_or(0_u64) + 1);
        self.clone.set_refs(&[(name.clone(), &commit)]).await?;
        tracing::info!(name, "parked unpushed work");
        Ok(Some(name))
    }

    pub(super) async fn parked(&self) -> PortResult<Vec<(String, Sha)>> {
        self.clone.refs(&self.parking()).await
    }

    fn parking(&self) -> String {
        format!("refs/workon/parked/{}", self.name)
    }
}

/// Every commit that the worktree points at, the agent's head first.
fn tips<'s>(state: &'s State, survey: &'s Survey) -> Vec<&'s Sha> {
    survey.tips.head.iter().chain([&state.head]).chain(&survey.tips.others).collect()
}
