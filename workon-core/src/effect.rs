//! What the state machine asks of the outside world, and what it is answered.
//!
//! An effect is plain data. An executor carries it out through the ports, and gives the answer to
//! the next [`step`](crate::step). Each is safe to carry out again after a crash.

#![allow(missing_docs, reason = "a request's fields are the arguments of the call that it names")]

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use crate::{
    Timestamp,
    facts::{
        Author, Authorship, Background, Check, Checks, Discussion, Health, LineNote, Link,
        Overview, PrSummary, Reaction, Repo, Reviewer, SessionPost, Snapshot, Ticket,
    },
    id::{
        Branch, CommentId, Digest, MilestoneId, PrNumber, PrRef, ProjectId, RepoId, RepoSlug,
        RunId, SessionId, Sha, ThreadId, TicketId, TicketKey, WriteKey,
    },
    item::{Alias, Switch},
    notice::Notice,
    ports::{
        AgentRun, ChangedLines, Conflict, FileStat, Merge, MergeMethod, NewCommit, NewPr,
        NewTicket, Pinned, Push, RepoRef, Rerun, Task, TicketUpdate, Workspace,
    },
    rules::{
        attachments::Attachment, ci_log::Diagnosis, instructions::Instructions, screen::Finding,
        symptom::Symptom,
    },
};

/// One kind of [`Effect`], which knows the type of its answer.
pub(crate) trait Request: Into<Effect> {
    type Answer;

    fn answer(answer: &Answer) -> Option<Self::Answer>;
}

/// Each line is a request, its answer and, if it changes anything, what a dry run says of it.
macro_rules! effects {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* } -> $answer:ty $(, $does:literal)?;)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq)]
            pub struct $name { $(pub $field: $type),* }

            impl From<$name> for Effect {
                fn from(request: $name) -> Self {
                    Self::$name(request)
                }
            }

            impl Request for $name {
                type Answer = $answer;

                fn answer(answer: &Answer) -> Option<$answer> {
                    if let Answer::$name(answer) = answer { Some(Clone::clone(answer)) } else { None }
                }
            }
        )*

        /// One thing to find out or to do.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Effect { $($name($name)),* }

        /// What came of the [`Effect`] of the same name.
        #[derive(Clone, Debug)]
        pub enum Answer { $($name($answer)),* }

        impl Effect {
            /// What it changes, as a verb with its object. `None` if it only reads.
            pub fn change(&self) -> Option<&'static str> {
                match self { $(Self::$name(_) => None$(.or(Some($does)))?),* }
            }
        }
    };
}

effects! {
    // The forge.
    ReadRepo { slug: RepoSlug } -> (Author, Repo);
    ReadPr { pr: PrRef } -> Arc<Snapshot>;
    FindPrs { repo: RepoSlug, key: WriteKey, linked: Vec<PrNumber> } -> Vec<PrSummary>;
    /// Those of these people who may write to the repository.
    Writers { repo: RepoSlug, people: BTreeSet<String> } -> BTreeSet<String>;
    LoginOf { repo: RepoSlug, id: String } -> Option<String>;
    OpenPr { repo: RepoSlug, new: NewPr } -> PrNumber, "open the pull request";
    Comment { pr: PrRef, key: WriteKey, body: String } -> (), "comment on the pull request";
    Reply { pr: PrRef, key: WriteKey, first: CommentId, body: String } -> (), "reply in a thread";
    EditComment { pr: PrRef, comment: CommentId, body: String } -> (), "update its plan comment";
    EditPr { pr: PrRef, title: String, body: String } -> (), "change the title or description";
    React { pr: PrRef, comment: CommentId, reaction: Reaction } -> (), "react to a comment";
    Resolve { pr: PrRef, thread: ThreadId } -> (), "resolve a thread";
    Label { pr: PrRef, name: String } -> (), "label the pull request";
    Assign { pr: PrRef, login: String } -> (), "assign the pull request";
    ClearDraft { pr: PrRef } -> (), "mark the draft as ready for review";
    RequestReview { pr: PrRef, reviewer: Reviewer } -> (), "ask for a review";
    RepeatPush { pr: PrRef, head: Sha } -> (), "repeat a push that the forge missed";
    MergePr { pr: PrRef, head: Sha, method: MergeMethod } -> Pinned, "merge the pull request";
    Enqueue { pr: PrRef, head: Sha } -> Pinned, "put the pull request in the merge queue";

    // Its CI.
    ReadChecks { repo: RepoSlug, sha: Sha } -> Checks;
    ReadLineNotes { repo: RepoSlug, sha: Sha } -> Arc<[LineNote]>;
    /// Reads what a failed check left behind, and works out why it failed.
    Diagnose { repo: RepoSlug, check: Check, keeps_log: bool } -> Diagnosis;
    /// Those of these paths that define workflows.
    Workflows { paths: Vec<String> } -> Vec<String>;
    RunAgain { repo: RepoSlug, run: RunId } -> Rerun, "run the failed jobs again";

    // The tracker.
    ReadTicket { key: TicketKey, id: Option<TicketId> } -> Arc<Ticket>;
    ReadBackground { ticket: TicketId, text: String } -> Arc<Background>;
    ReadAuthorship { ticket: TicketId } -> Authorship;
    /// Those of these names that are members'.
    Members { ticket: TicketKey, names: BTreeSet<String> } -> BTreeSet<String>;
    /// The ids that comments with these keys would have.
    CommentIds { ticket: TicketId, keys: Vec<WriteKey> } -> Vec<Option<String>>;
    CommentOnTicket { ticket: TicketId, key: WriteKey, body: String } -> (), "comment on the ticket";
    Attach { ticket: TicketId, link: Link } -> (), "attach the pull request to the ticket";
    UpdateTicket { ticket: TicketId, update: TicketUpdate } -> (), "move or assign the ticket";
    DelegateTicket { ticket: TicketId } -> (), "delegate the ticket to itself";
    PostMessage { ticket: TicketId, session: SessionId, key: WriteKey, post: SessionPost } -> (), "post in the ticket's session";

    // Progress on the ticket. An executor gives up on each of these after a moment.
    Acknowledge { ticket: TicketId, comment: String } -> (), "react to a comment on the ticket";
    OpenSession { ticket: TicketId } -> SessionId, "open a session on the ticket";
    PostProgress { ticket: TicketId, session: SessionId, key: WriteKey, post: SessionPost } -> (), "post its progress";
    ShowOverview { ticket: TicketId, session: SessionId, overview: Overview } -> (), "update the session's plan";

    // Its projects.
    /// Each with who wrote its ticket.
    ReadDiscussions { milestone: MilestoneId } -> Vec<(Discussion, Authorship)>;
    FileTicket { key: WriteKey, ticket: NewTicket } -> TicketId, "file a ticket";
    PostUpdate { project: ProjectId, milestone: MilestoneId, health: Health, body: String } -> (), "post the milestone's status update";
    /// Reads these tickets into the stored graph.
    ScanTickets { tickets: Vec<TicketId> } -> (), "add tickets to the project's graph";
    /// Tells a person that a project is stuck, once for each `what`.
    Alert { project: ProjectId, what: Digest, message: String } -> (), "ask for a person";

    // The repository's clone.
    Fetch { repo: Repo, branches: Vec<Branch> } -> Vec<Option<Sha>>;
    IsAncestor { repo: Repo, ancestor: Sha, commit: Sha } -> bool;
    Messages { repo: Repo, base: Sha, head: Sha } -> Vec<String>;
    Diffstat { repo: Repo, base: Sha, head: Sha } -> Vec<FileStat>;
    Diff { repo: Repo, base: Sha, head: Sha } -> String;
    MergeBase { repo: Repo, one: Sha, other: Sha } -> Sha;
    ReadChangedLines { repo: Repo, base: Sha, head: Sha } -> ChangedLines;
    IsCleanMerge { repo: Repo, result: Sha, head: Sha, base: Sha } -> bool;
    Conflicts { repo: Repo, head: Sha, other: Sha } -> Vec<Conflict>;
    ReadFile { repo: Repo, commit: Sha, paths: &'static [&'static str] } -> Option<String>;
    ReadInstructions { repo: Repo, commit: Sha } -> Arc<Instructions>;
    /// What is wrong with the commits that `head` has and all of `known` lack.
    Screen { repo: Repo, head: Sha, known: Vec<Sha> } -> Vec<Finding>;
    PushCommit { repo: Repo, branch: Branch, commit: Sha, expected: Option<Sha> } -> Push, "push";

    // The item's worktree.
    /// What is wrong with what no commit can hold there.
    ScreenWorktree { at: Workspace } -> Vec<Finding>;
    WithMarkers { at: Workspace, paths: Vec<String> } -> Vec<String>;
    /// Ends what a former driver left running there, and tells whether git can still use it.
    Reenter { at: Workspace } -> bool, "go on with its unfinished change";
    /// The same ending, and then a clean checkout. An item with no worktree takes a spare that is ready.
    Checkout { at: Workspace, commit: Sha } -> CheckedOut, "make a change";
    /// The same, but never in a spare. With the worktree's path.
    CheckoutToRead { at: Workspace, commit: Sha } -> PathBuf, "check out the base";
    /// Removes that worktree, whatever is in it, and forgets the agent's conversation there.
    Discard { at: Workspace } -> (), "remove the worktree";
    HandOver { at: Workspace, branch: Branch } -> (), "hand its worktree over";
    Restore { at: Workspace, parked: String, since: Sha } -> bool, "put back its unfinished work";
    /// Writes these named texts as files for the agent, and those of these links that are uploads.
    PutFiles { at: Workspace, texts: Vec<(String, Arc<str>)>, ticket: Option<TicketId>, links: Vec<String> } -> Vec<Attachment>, "give the agent its files";
    /// With the names of the work that the commit leaves out.
    Commit { at: Workspace, since: Sha, new: NewCommit } -> (Sha, Vec<String>), "commit";
    MergeIn { at: Workspace, other: Sha, new: NewCommit } -> Merge, "merge the base in";
    Flatten { at: Workspace, onto: Sha, new: NewCommit } -> Option<Sha>, "rebase";
    Squash { at: Workspace, known: Vec<Sha>, new: NewCommit } -> Sha, "make its commits one";
    /// Runs the `setup` commands, unless the dependencies are the `installed` ones. With those that are now.
    Install { at: Workspace, commands: Commands, installed: Option<Digest> } -> (Ran, Option<Digest>), "run `setup`";
    /// With the tracked files that the commands changed.
    Verify { at: Workspace, commands: Commands } -> (Ran, Vec<String>), "run `verify`";
    /// How `setup` and `verify` fail on a commit of the base, in a worktree apart. They run once for each.
    VerifyBase { repo: Repo, commit: Sha, setup: Commands, verify: Commands } -> Option<Symptom>, "run `verify` on the base";
    /// Runs the `teardown` commands and removes the worktree, unless it holds work that was never pushed.
    Dismantle { at: Workspace, commands: Commands, pushed: Option<Sha>, was_made: bool } -> Dismantled, "remove its worktree";

    // The agent.
    /// Takes an agent slot, which is kept while [`Machine::needs_slot`](crate::Machine::needs_slot).
    AgentTurn { how: Asking } -> Turn;
    /// See [`Agent::reviews_changes`](crate::ports::Agent::reviews_changes).
    AgentReviews { profile: Option<String> } -> bool;
    RunAgent { task: Task } -> AgentRun, "run the agent";
    PauseAgents { reason: String, retry_at: Option<Timestamp> } -> Pause, "pause all agent work";
    ForgetConversation {} -> (), "forget the agent's conversation";

    // Other items, and the operator.
    /// The first of these names that another item has, with what a person calls that item.
    Holder { names: Vec<Alias> } -> Option<(Alias, String)>;
    /// Whether fewer other items are being built there. No other asks until this item is next stored.
    BuildTurn { repo: RepoId, most: usize } -> bool;
    SetSwitch { switch: Switch } -> (), "note what a person has asked";
    Notify { notice: Notice } -> (), "send a notification";
}

/// A repository's `setup`, `verify` or `teardown` commands. The first that fails ends them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commands {
    pub lines: Vec<String>,
    pub repo: RepoRef,
    /// See [`ShellCall::is_base_setup`](crate::ports::ShellCall::is_base_setup).
    pub is_base_setup: bool,
}

/// What came of some [`Commands`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ran {
    pub failure: Option<CommandFailure>,
    /// The hosts that they were refused.
    pub refused: Vec<String>,
}

/// How an agent slot is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    /// Wait until one is free.
    Wait,
    /// Take one if it is free now.
    Try,
    /// Only tell whether one would be had.
    Peek,
}

/// What a checkout found in the way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckedOut {
    /// The worktree.
    pub path: PathBuf,
    /// Whether it is new to the item, so that no file there is an agent's.
    pub is_new: bool,
    /// If it was a spare until now, the dependencies that `setup` has installed there.
    pub installed: Option<Digest>,
    /// The ref that now holds the work which was there.
    pub parked: Option<String>,
    /// See [`Git::left_out`](crate::ports::Git::left_out).
    pub left_out: Vec<String>,
}

/// What became of a worktree that is no longer needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dismantled {
    /// It is gone, perhaps after a `teardown` command failed.
    Removed(Ran),
    /// It holds work that was never pushed, and stays here.
    Kept(PathBuf),
}

/// Whether the agent may run now.
#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    /// It may, with this many dollars left for the day if that is limited.
    Granted(Option<f64>),
    /// Every slot is taken.
    Busy,
    Paused(Pause),
}

/// A pause of all agent work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    pub reason: String,
    pub until: Timestamp,
    /// Whether nobody has been told of it yet.
    pub is_news: bool,
}

pub use crate::text::prompt::CommandFailure;
