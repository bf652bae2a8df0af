//! A bare repository that follows one of the model's, and hands back what is pushed to it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use workon_core::id::{Branch, Sha};

use crate::state::{CommitData, Commits, File, State, Tree, changes};

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
/// fast-import makes commits only on a ref.
const SCRATCH_REF: &str = "refs/sim/scratch";
const SUBMODULE_MODE: u32 = 0o160_000;

pub(super) struct Mirror {
    path: PathBuf,
    repo: usize,
    commits: HashSet<Sha>,
    branches: BTreeMap<Branch, Sha>,
    default_branch: Option<Branch>,
}

impl Mirror {
    pub fn create(path: PathBuf, repo: usize) -> io::Result<Self> {
        let (commits, branches) = Default::default();
        let mirror = Self { path, repo, commits, branches, default_branch: None };
        run(mirror.git("init --bare --quiet --template= --object-format=sha1"), &[])?;
        Ok(mirror)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A git that takes no configuration and no repository from the user. No word holds a space.
    pub fn git(&self, words: &str) -> Command {
        let mut git = Command::new("git");
        for name in ["GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG_COUNT", "GIT_COMMON_DIR"]
        {
            git.env_remove(name);
        }
        git.env("GIT_DIR", &self.path);
        git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        for setting in ["core.fsync=none", "receive.autogc=false", "transfer.hideRefs=refs/sim"] {
            git.args(["-c", setting]);
        }
        git.args(words.split(' '));
        git
    }

    /// The fast-import stream that brings it up to date, and the default branch if that changed.
    pub fn script(&mut self, state: &State) -> io::Result<Script> {
        let repo = &state.repos[self.repo];
        let mut script = Script::default();
        for gone in self.branches.keys().filter(|branch| !repo.branches.contains_key(branch)) {
            writeln!(script.stream, "reset refs/heads/{gone}\nfrom {NO_COMMIT}")?;
        }
        for (branch, tip) in repo.branches.iter().filter(|it| self.branches.get(it.0) != Some(it.1))
        {
            for sha in state.commits.copy_into(&mut self.commits, tip) {
                script.commit(&state.commits, sha)?;
            }
            let tip = script.name(tip);
            writeln!(script.stream, "reset refs/heads/{branch}\nfrom {tip}")?;
        }
        if !script.stream.is_empty() {
            self.branches.clone_from(&repo.branches);
        }
        let old = self.default_branch.replace(repo.default_branch.clone());
        script.head = self.default_branch.clone().filter(|new| Some(new) != old.as_ref());
        Ok(script)
    }

    pub fn apply(&self, script: &Script) -> io::Result<()> {
        if !script.stream.is_empty() {
            run(self.git("fast-import --quiet --force"), &script.stream)?;
        }
        if let Some(branch) = &script.head {
            self.read(&format!("symbolic-ref HEAD refs/heads/{branch}"))?;
        }
        Ok(())
    }

    /// Copies a branch's new commits into the model, and gives its tip.
    pub fn import(&mut self, state: &mut State, branch: &Branch) -> io::Result<Option<Sha>> {
        let listed = self
            .read(&format!("for-each-ref --format=%(objectname)%(refname) refs/heads/{branch}"))?;
        let Some(tip) = listed.trim().strip_suffix(&format!("refs/heads/{branch}")) else {
            self.branches.remove(branch);
            return Ok(None);
        };
        let tip = parse(tip)?;
        let known: String = self.branches.values().map(|sha| format!("^{sha}\n")).collect();
        let list = self.git(&format!("rev-list --reverse --topo-order --stdin {tip}"));
        for sha in String::from_utf8_lossy(&run(list, known.as_bytes())?).lines() {
            let commit = self.read_commit(state, sha)?;
            state.commits.insert(parse(sha)?, commit);
            self.commits.insert(parse(sha)?);
        }
        self.branches.insert(branch.clone(), tip.clone());
        Ok(Some(tip))
    }

    fn read_commit(&self, state: &State, sha: &str) -> io::Result<CommitData> {
        let text = self.read(&format!("show --no-patch --format=%P%n%an%n%B {sha}"))?;
        let mut lines = text.splitn(3, '\n');
        let [parents, author, message] = [(); 3].map(|()| lines.next().unwrap_or_default());
        let parents = parents.split_whitespace().map(parse).collect::<io::Result<Vec<Sha>>>()?;
        let mut tree = Tree::new();
        for entry in self.read(&format!("ls-tree -r -z {sha}"))?.split_terminator('\0') {
            let (about, path) = entry.split_once('\t').unwrap_or_default();
            let mode = u32::from_str_radix(&about[..6], 8).map_err(io::Error::other)?;
            let id = about[about.len() - 40..].parse().map_err(|_| io::ErrorKind::InvalidData)?;
            let mut before = parents.iter().filter_map(|sha| state.commits[sha].tree.get(path));
            let bytes = match before.find(|file| file.id == id) {
                Some(file) => file.bytes.clone(),
                None if mode == SUBMODULE_MODE => [0].into(),
                None => run(self.git(&format!("cat-file blob {id}")), &[])?.into(),
            };
            tree.insert(path.to_owned(), File { id, mode, bytes });
        }
        Ok(CommitData::new(parents, tree, message, author, state.now))
    }

    fn read(&self, words: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&run(self.git(words), &[])?).into_owned())
    }
}

#[derive(Default)]
pub(super) struct Script {
    stream: Vec<u8>,
    /// fast-import knows the commits of its own stream only by their marks.
    marks: HashMap<Sha, usize>,
    head: Option<Branch>,
}

impl Script {
    fn name(&self, sha: &Sha) -> String {
        self.marks.get(sha).map_or_else(|| sha.to_string(), |mark| format!(":{mark}"))
    }

    fn commit(&mut self, commits: &Commits, sha: Sha) -> io::Result<()> {
        let (commit, mark) = (&commits[&sha], self.marks.len() + 1);
        writeln!(self.stream, "reset {SCRATCH_REF}\ncommit {SCRATCH_REF}\nmark :{mark}")?;
        writeln!(self.stream, "committer {}", commit.signature())?;
        self.data(format!("{}\n", commit.message).as_bytes())?;
        for (at, parent) in commit.parents.iter().enumerate() {
            let parent = self.name(parent);
            writeln!(self.stream, "{} {parent}", if at == 0 { "from" } else { "merge" })?;
        }
        for (path, file) in changes(commits.tree_before(&sha), &commit.tree) {
            let path = path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            match file {
                None => writeln!(self.stream, "D \"{path}\"")?,
                Some(File { mode: SUBMODULE_MODE, id, .. }) => {
                    writeln!(self.stream, "M {SUBMODULE_MODE:o} {id} \"{path}\"")?;
                }
                Some(file) => {
                    writeln!(self.stream, "M {:o} inline \"{path}\"", file.mode)?;
                    self.data(&file.bytes)?;
                }
            }
        }
        self.marks.insert(sha, mark);
        Ok(())
    }

    fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        writeln!(self.stream, "data {}", bytes.len())?;
        self.stream.extend_from_slice(bytes);
        writeln!(self.stream)
    }
}

fn parse(sha: &str) -> io::Result<Sha> {
    sha.parse().map_err(io::Error::other)
}

/// Feeds a git and gives its output.
pub(super) fn run(mut git: Command, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(io::Error::other(format!(
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr)
        ))),
    }
}
