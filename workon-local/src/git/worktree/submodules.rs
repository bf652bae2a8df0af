//! Checks out the submodules that are on the repository's own server, and finds edits in any.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path};

use url::Url;
use workon_core::{
    facts::Repo,
    id::{RepoId, RepoSlug, Sha},
    ports::PortResult,
};

use super::{Worktree, do_without};
use crate::git::{
    authoring::Committer,
    files::{self, At},
    process::{SUBMODULE, fields, object_id, words_and_path},
    remote::Remote,
};

const MAX_SUBMODULES: usize = 100;
/// In a submodule that workon made, this holds the commit.
const MADE: &str = ".git/workon";

impl Worktree<'_> {
    /// `tree` is what the worktree has just been given.
    pub(super) async fn fill_submodules(&self, tree: &Sha) -> PortResult<()> {
        if !files::exists(&self.dir.join(".gitmodules")) {
            return Ok(());
        }
        let repo = self.clone.repo;
        let mut wanted = Vec::new();
        for (path, other) in self.submodules(tree).await?.into_iter().take(MAX_SUBMODULES) {
            let commit = self.pinned(tree, &path).await?.filter(|it| self.lacks(&path, it));
            wanted.extend(commit.map(|commit| (path, other, commit)));
        }
        if wanted.is_empty() {
            return Ok(());
        }
        // Otherwise an agent could name any repository that the token can read, and be given it.
        let tips = self.remote()?.fetch(std::slice::from_ref(&repo.default_branch)).await?;
        let Some(Some(tip)) = tips.first() else { return Ok(()) };
        let allowed = self.submodules(tip).await?;
        for (path, other, commit) in &wanted {
            if allowed.iter().any(|(_, it)| it.slug == other.slug) {
                do_without(path, self.fill(path, other, commit)).await;
            }
        }
        files::remove(&self.scratch).await
    }

    /// A commit of the files in submodules that were written after `since`, unless they are ignored.
    ///
    /// It goes by their times, since git is never run under a submodule's own config.
    pub(super) async fn submodule_edits(&self, since: (i64, i64)) -> PortResult<Option<Sha>> {
        if !files::exists(&self.dir.join(".gitmodules")) {
            return Ok(None);
        }
        let index = self.private.join("edits");
        files::remove(&index).await?;
        files::remove(&index.with_extension("lock")).await?;
        let apart = |words| self.git(words).env("GIT_INDEX_FILE", &index);
        let written =
            |file: &Path| file.symlink_metadata().ok().map(|it| (it.ctime(), it.ctime_nsec()));

        let (paths, mut edited) = (self.submodule_paths().await?, Vec::new());
        for path in
            paths.iter().map(Vec::as_slice).filter(|path| self.is_own_folder(&self.file(path)))
        {
            let folder = self.file(path);
            let since = Some(since).max(written(&folder.join(MADE)));
            let list = apart("ls-files -z --others --exclude-standard");
            let listing = list.env("GIT_WORK_TREE", &folder).within(&folder).run().await?;
            let names = fields(&listing).filter(|name| !name.ends_with(b"/"));
            let paths = names.map(|name| [path, b"/", name].concat());
            edited.extend(paths.filter(|path| written(&self.file(path)) > since));
        }
        if edited.is_empty() {
            return Ok(None);
        }
        apart("update-index --add --remove -z --stdin").input(edited.join(&0)).run().await?;
        let (tree, committer) = (apart("write-tree").id().await?, Committer::timeless(&self.clone));
        committer.write(&tree, &[], "Keep edits in submodules").await.map(Some)
    }

    /// The paths and repositories in the tree's `.gitmodules` that are on the same server.
    async fn submodules(&self, tree: &Sha) -> PortResult<Vec<(String, Repo)>> {
        let call = self.clone.git("config -z --list --no-includes --blob");
        let listing = call.arg(format!("{tree}:.gitmodules")).output().await?.stdout;
        let settings = fields(&listing).filter_map(|it| str::from_utf8(it).ok()?.split_once('\n'));
        let settings: BTreeMap<_, _> = settings.collect();
        let submodule = |(key, path): (&&str, &&str)| {
            let url = settings.get(&*format!("{}.url", key.strip_suffix(".path")?))?;
            Some(((*path).to_owned(), sibling(self.clone.repo, url)?))
        };
        Ok(settings.iter().filter_map(submodule).collect())
    }

    async fn pinned(&self, tree: &Sha, path: &str) -> PortResult<Option<Sha>> {
        let listing =
            self.clone.git("ls-tree -z").args([tree.as_str(), "--", path]).output().await?;
        let mut entries = fields(&listing.stdout).filter_map(words_and_path);
        let entry =
            entries.find(|([mode, ..], name)| *mode == SUBMODULE && *name == path.as_bytes());
        entry.map(|([.., id], _)| object_id(id.as_bytes())).transpose()
    }

    /// Where the index has submodules.
    pub(super) async fn submodule_paths(&self) -> PortResult<Vec<Vec<u8>>> {
        let index = self.git("ls-files -z --stage").run().await?;
        let entries = fields(&index).filter_map(words_and_path);
        Ok(entries
            .filter(|([mode, ..], _)| *mode == SUBMODULE)
            .map(|(_, path)| path.into())
            .collect())
    }

    /// Whether the folder is empty, or workon's own checkout of another commit.
    fn lacks(&self, path: &str, commit: &Sha) -> bool {
        let folder = self.dir.join(path);
        let is_stale = || {
            files::exists(&folder.join(MADE)) && id(&folder, ".git/HEAD").as_ref() != Some(commit)
        };
        self.is_own_folder(&folder) && (files::children(&folder).is_empty() || is_stale())
    }

    /// Whether it is a folder in the worktree, with no link on the way to it.
    fn is_own_folder(&self, folder: &Path) -> bool {
        let is_direct = || {
            let direct = self.dir.canonicalize().ok()?.join(folder.strip_prefix(&self.dir).ok()?);
            Some(folder.canonicalize().ok()? == direct)
        };
        files::is_folder(folder) && is_direct() == Some(true)
    }

    /// It is made beside the worktree, where no agent has been, and then moved in.
    async fn fill(&self, path: &str, repo: &Repo, commit: &Sha) -> PortResult<()> {
        let (new, folder) = (self.scratch.join("submodule"), self.dir.join(path));
        files::remove(&new).await?;
        let clone = Remote::new(self.owner, repo)?.fetch_into(&new.join(".git"), commit).await?;
        let call = clone.git("read-tree --reset -u --no-recurse-submodules").arg(commit.as_str());
        call.env("GIT_WORK_TREE", &new).within(&new).distrusting(&self.filters).run().await?;
        clone.git("config --local core.bare false").run().await?;
        clone.git("config --local remote.origin.url").arg(&repo.clone_url).run().await?;
        for name in [".git/HEAD", MADE] {
            files::write(&new.join(name), format!("{commit}\n"))?;
        }
        // It may hold the agent's commits.
        match id(&folder, ".git/HEAD") == id(&folder, MADE) {
            true => files::remove(&folder).await?,
            false => self.move_aside(&folder).await?,
        }
        fs::rename(&new, &folder).at(&folder)
    }
}

fn id(folder: &Path, file: &str) -> Option<Sha> {
    object_id(&files::read_regular(&folder.join(file))?).ok()
}

/// The repository that a submodule's URL names, if it is on the same server as `repo`.
fn sibling(repo: &Repo, url: &str) -> Option<Repo> {
    let bare = |url: &'_ str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
    let (owner, name) = repo.slug.parts();
    let own = format!("{owner}/{name}");
    let (own_url, url) = (bare(&repo.clone_url), bare(url));
    let root = own_url.strip_suffix(&own)?;
    let host = Url::parse(root).ok().and_then(|it| it.host_str().map(str::to_owned));
    let over_ssh = |host: String| {
        let starts = [format!("git@{host}:"), format!("ssh://git@{host}/")];
        starts.iter().find_map(|start| url.strip_prefix(start.as_str()))
    };
    let other = (url.strip_prefix(root).or(url.strip_prefix("../../")).or(host.and_then(over_ssh)))
        .map(str::to_owned)
        .or_else(|| Some(format!("{owner}/{}", url.strip_prefix("../")?)))?;
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    other.split('/').all(is_plain).then_some(())?;
    let service = repo.slug.as_str().strip_suffix(&own)?;
    let slug: RepoSlug = format!("{service}{other}").parse().ok()?;
    let mut sibling = repo.clone();
    (sibling.id, sibling.clone_url) = (RepoId::new(slug.as_str()), format!("{root}{other}.git"));
    sibling.slug = slug;
    Some(sibling)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_repository_on_the_same_server_is_a_sibling() {
        let repo = Repo::builder().id(RepoId::new("1")).slug("acme/shop".parse().unwrap());
        let repo = repo.clone_url("https://git.test/acme/shop.git".into());
        let repo = repo.default_branch("main".parse().unwrap()).build();
        for url in [
            "https://git.test/acme/kit",
            "../kit.git",
            "../../acme/kit/",
            "git@git.test:acme/kit.git",
            "ssh://git@git.test/acme/kit.git",
        ] {
            let found = sibling(&repo, url).map(|it| it.clone_url);
            assert_eq!(found.as_deref(), Some("https://git.test/acme/kit.git"), "{url}");
        }
        for url in [
            "https://git.test.example/acme/kit",
            "https://git.test@example/acme/kit",
            "https://git.test/../kit",
            "http://git.test/acme/kit",
            "git@example:acme/kit",
            "../../../acme/kit",
            "/acme/kit",
            "./kit",
        ] {
            assert_eq!(sibling(&repo, url), None, "{url}");
        }
    }
}
