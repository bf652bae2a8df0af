//! How things really stand at one moment, read from the model and not through a port.

use std::collections::BTreeMap;

use workon_core::{
    Timestamp,
    facts::{HappeningKind, PrState, RemovalCause},
    id::{Branch, PrNumber, Sha, ThreadId},
    policy::ReviewPolicy,
    ports::{Task, TaskKind},
};

use super::{
    ASIDE, ENGAGEMENT, GO_AHEAD, HOLD_LABEL, PAUSED, TO_COLLEAGUE, message::Message, remarks,
};
use crate::{
    ROBOT,
    state::{Note, PostState, Pr, PrKey, RepoState, State, ThreadState, TicketState},
};

/// The [bar](PrTruth::bar) that a resume overrules.
pub(super) const DEAD_BASE: &str = "its base's own pull request has ended";

/// Which of people's opinions are part of a truth.
#[derive(Clone, Copy)]
pub(super) struct AsOf {
    /// Those from before this port call.
    pub call: usize,
    /// Those that a read of the pull request could show by then.
    pub on_pr_by: Timestamp,
    /// The same for a read of the ticket.
    pub on_ticket_by: Timestamp,
}

impl AsOf {
    pub const END: Self =
        Self { call: usize::MAX, on_pr_by: Timestamp::MAX_UTC, on_ticket_by: Timestamp::MAX_UTC };
}

#[derive(Clone)]
pub(super) struct Truth {
    pub as_of: AsOf,
    pub pr: Option<PrTruth>,
    /// How many of the ticket's pull requests are not closed.
    pub live_prs: usize,
    pub ticket_state: String,
    pub description: String,
    pub withdrawn: bool,
    /// How often the ticket has moved.
    pub ticket_changes: usize,
    /// How many of members' comments on the ticket can answer a question.
    pub answers: usize,
    /// How many go-aheads there are, there and on the pull request. Each can restore a budget.
    pub go_aheads: usize,
    /// People's remarks that no reply quotes, outside the threads that a person has resolved.
    pub requests: Vec<String>,
    /// The head that the agent last set out from, which people may have pushed over since.
    pub ran_on: Option<Sha>,
    /// What that run was about, which may have changed before anyone was told of it.
    pub ran_for: Purpose,
}

/// The base tip that a run was merging, and the feedback that it was given.
pub(super) type Purpose = (Option<Sha>, Vec<String>);

/// The ticket's newest pull request.
#[derive(Clone)]
pub(super) struct PrTruth {
    pub number: PrNumber,
    pub state: PrState,
    pub head: Sha,
    pub base: Branch,
    pub retargets: usize,
    pub draft: bool,
    pub queued: bool,
    /// Why this head, or one that holds it, has left the merge queue each time.
    pub removals: Vec<RemovalCause>,
    pub green: bool,
    pub conflicts: bool,
    /// Whether it is behind a base that forbids that.
    pub lags: bool,
    /// What a person has put in the way of a merge, other than by words.
    pub bar: Option<&'static str>,
    /// The rule of its base that it does not meet.
    pub rule: Option<&'static str>,
    /// How many posts ask the operator for a review.
    pub engagements: usize,
    /// How often others have pushed to it.
    pub their_pushes: usize,
    /// How many remarks replies have quoted, and threads people have resolved.
    pub settled: usize,
    /// The remarks that replies quote.
    pub answered: Vec<String>,
    /// The remarks that no reply quotes, on the ticket or outside resolved threads.
    pub unanswered: Vec<String>,
    /// Those inside each thread that workon has resolved.
    pub buried: BTreeMap<ThreadId, Vec<String>>,
    /// The commits that a reply calls a fix, and the remote never had.
    pub unpushed_fixes: Vec<String>,
}

/// The forge's part of a truth, since the tracker and the forge each have a lag of their own.
#[derive(Clone)]
pub(super) struct ForgeTruth {
    pr: Option<PrTruth>,
    live_prs: usize,
    go_aheads: usize,
    requests: Vec<String>,
}

/// The ticket's part.
#[derive(Clone)]
pub(super) struct TicketTruth {
    state: String,
    description: String,
    withdrawn: bool,
    changes: usize,
    answers: usize,
    go_aheads: usize,
    answered: Vec<String>,
    unanswered: Vec<String>,
}

impl TicketTruth {
    pub fn of(state: &State, briefs: &[String]) -> Self {
        let ticket = &state.tickets[0];
        let notes = ticket.comments.iter();
        let notes = notes.filter(|it| !it.keyed && state.members.contains(&it.author));
        let notes: Vec<_> = notes.map(|it| it.body.as_str()).collect();
        let answered: Vec<_> = our_replies(state).flat_map(remarks).map(String::from).collect();
        let is_open = |remark: &&str| {
            !answered.iter().any(|it| it == remark) && !briefs.iter().any(|it| it == remark)
        };
        let said = notes.iter().copied().chain([&*ticket.description]).flat_map(remarks);
        let asks = |text: &str| text == GO_AHEAD || text == ASIDE || remarks(text).next().is_some();
        Self {
            state: ticket.state.name.clone(),
            description: ticket.description.clone(),
            withdrawn: is_withdrawn(ticket),
            changes: ticket.past_states.len(),
            answers: notes.iter().filter(|text| asks(text)).count(),
            go_aheads: notes.iter().filter(|text| is_go_ahead(text)).count(),
            unanswered: said.filter(is_open).map(String::from).collect(),
            answered,
        }
    }
}

impl ForgeTruth {
    pub fn of(state: &State) -> Self {
        let newest = our_prs(state).next_back();
        Self {
            pr: newest.map(|pr| PrTruth::of(state, pr)),
            live_prs: our_prs(state).filter(|pr| !matches!(pr.state, PrState::Closed(_))).count(),
            go_aheads: our_prs(state).map(go_aheads_on).sum(),
            requests: newest.map(|pr| requests(state, pr)).unwrap_or_default(),
        }
    }

    pub fn with(mut self, ticket: TicketTruth, as_of: AsOf) -> Truth {
        if let Some(pr) = &mut self.pr {
            pr.settled += ticket.answered.len();
            pr.answered.extend(ticket.answered);
            pr.unanswered.extend_from_slice(&ticket.unanswered);
        }
        Truth {
            as_of,
            pr: self.pr,
            live_prs: self.live_prs,
            ran_on: None,
            ran_for: Purpose::default(),
            withdrawn: ticket.withdrawn,
            ticket_changes: ticket.changes,
            answers: ticket.answers,
            go_aheads: ticket.go_aheads + self.go_aheads,
            requests: [self.requests, ticket.unanswered].concat(),
            ticket_state: ticket.state,
            description: ticket.description,
        }
    }
}

impl PrTruth {
    fn of(state: &State, pr: &Pr) -> Self {
        let (repo, key) = (&state.repos[0], PrKey { repo: 0, number: pr.number });
        let quoted: Vec<_> = our_posts(pr).flat_map(remarks).collect();
        let in_view = posts(pr).filter(|(_, resolved)| !resolved).map(|(post, _)| post);
        let resolved = pr.threads.iter().filter(|it| it.resolved && !it.dismissed);
        let buried = resolved.map(|it| (it.id.clone(), unquoted(it.comments.iter(), &quoted)));
        let for_colleague = |it: &ThreadState| it.comments.iter().any(|it| it.body == TO_COLLEAGUE);
        let is_dead_end = repo.pr_from(&pr.base).is_some_and(|it| it.state != PrState::Open);
        let bars = [
            (pr.labels.iter().any(|it| it == HOLD_LABEL), "it has a hold label"),
            (
                pr.threads.iter().any(|it| !it.resolved && for_colleague(it)),
                "a thread for a colleague is open",
            ),
            (is_dead_end, DEAD_BASE),
        ];
        let rules = [
            (state.lacks_checks(key), "its base's rules want a check"),
            (state.lacks_approvals(key), "its base's rules want an approval"),
            (state.must_update(key), "its base's rules want it up to date"),
        ];
        let first = |all: [(bool, &'static str); 3]| all.iter().find(|it| it.0).map(|it| it.1);
        let removals = pr.timeline.iter().filter_map(|happening| {
            let removal = happening.removal()?;
            state.commits.is_ancestor(&pr.head, removal.group.as_ref()?).then_some(removal.cause)
        });
        let lines = our_posts(pr).flat_map(str::lines);
        let fixes = lines.filter_map(|line| line.strip_prefix("Fixed in ")?.strip_suffix('.'));
        let pushed = |fix: &str| repo.published.iter().any(|sha| sha.as_str().starts_with(fix));
        Self {
            number: pr.number,
            state: pr.state,
            head: pr.head.clone(),
            base: pr.base.clone(),
            retargets: pr.timeline.iter().filter(|it| it.kind == HappeningKind::Retargeted).count(),
            draft: pr.draft,
            queued: pr.queued,
            removals: removals.collect(),
            engagements: our_posts(pr).filter(|post| post.contains(ENGAGEMENT)).count(),
            their_pushes: repo
                .pushes
                .iter()
                .filter(|it| it.branch == pr.branch && it.by.is_some())
                .count(),
            settled: quoted.len() + pr.threads.iter().filter(|it| it.dismissed).count(),
            green: is_green(repo, &pr.head),
            conflicts: state.conflicts(key),
            lags: state.must_update(key),
            bar: first(bars),
            rule: first(rules),
            answered: quoted.iter().map(|&it| it.into()).collect(),
            unanswered: unquoted(in_view, &quoted),
            buried: buried.collect(),
            unpushed_fixes: fixes.filter(|fix| !pushed(fix)).map(String::from).collect(),
        }
    }

    pub fn key(&self) -> PrKey {
        PrKey { repo: 0, number: self.number }
    }

    pub fn is_delivered(&self) -> bool {
        matches!(self.state, PrState::Merged(_)) && self.base.as_str() == "main"
    }

    /// What keeps it from being ready for a person, if anything does.
    pub fn flaw(&self) -> Option<String> {
        match self.unanswered.first() {
            _ if self.state != PrState::Open => Some("it has ended".into()),
            _ if self.conflicts => Some("it conflicts".into()),
            _ if !self.green => Some("its CI is not green".into()),
            _ if self.lags => Some("it is behind its base".into()),
            remark => remark.map(|remark| format!("{remark:?} is unanswered")),
        }
    }
}

/// The ticket's remarks that need no reply, since this task has them as its subject or as the
/// answer to an escalation.
pub(super) fn briefed(state: &State, task: &Task) -> Vec<String> {
    let ticket = &state.tickets[0];
    let is_question =
        |it: &Note| it.keyed && matches!(Message::read(&it.body), Message::Escalation(_));
    let since = match task.kind {
        TaskKind::Implement => Some(Timestamp::MIN_UTC),
        _ => ticket.comments.iter().find(|it| is_question(it)).map(|it| it.created_at),
    };
    let Some(since) = since else { return Vec::new() };
    let texts = ticket.comments.iter().filter(|it| !it.keyed && it.created_at >= since);
    let texts = texts.map(|it| &it.body);
    let said = texts.chain([&ticket.description]).flat_map(|text| remarks(text));
    let is_item = |remark| task.items.iter().any(|item| item.body.contains(remark));
    // Every prompt shows the ticket, but only as background.
    let (asked, _) = task.prompt.split_once("\n# The ticket\n").unwrap_or((&task.prompt, ""));
    let asked = if task.kind == TaskKind::Implement { &task.prompt } else { asked };
    said.filter(|&it| asked.contains(it) && !is_item(it)).map(String::from).collect()
}

/// Whether every job of a commit has passed, be it listed or not.
pub(super) fn is_green(repo: &RepoState, sha: &Sha) -> bool {
    let checks = repo.latest_checks(sha);
    !checks.is_empty() && checks.iter().all(|check| check.is_green())
}

pub(super) fn is_withdrawn(ticket: &TicketState) -> bool {
    ticket.archived
        || ticket.is_undelegated
        || ["Canceled", "Done", "Backlog", PAUSED].contains(&&*ticket.state.name)
        || ticket.assignee.as_ref().is_some_and(|name| name != ROBOT)
}

/// The pull requests that workon has opened, oldest first.
pub(super) fn our_prs(state: &State) -> impl DoubleEndedIterator<Item = &Pr> {
    state.repos[0].prs.iter().filter(|pr| pr.author == ROBOT)
}

/// workon's answers to feedback on the ticket.
pub(super) fn our_replies(state: &State) -> impl Iterator<Item = &str> {
    let ours = state.tickets[0].comments.iter().filter(|note| note.keyed);
    ours.map(|note| note.body.as_str()).filter(|text| Message::read(text) == Message::Reply)
}

fn requests(state: &State, pr: &Pr) -> Vec<String> {
    let quoted: Vec<_> = our_posts(pr).flat_map(remarks).collect();
    let in_threads = pr.threads.iter().filter(|it| !it.dismissed).flat_map(|it| &it.comments);
    let all = pr.comments.iter().chain(pr.reviews.iter().map(|it| &it.post)).chain(in_threads);
    unquoted(all.filter(|post| is_trusted(state, post)), &quoted)
}

fn is_trusted(state: &State, post: &PostState) -> bool {
    state.repos[0].can_write(&post.author) && !is_ours(post)
}

fn is_go_ahead(text: &str) -> bool {
    text == GO_AHEAD || text == "lgtm"
}

fn go_aheads_on(pr: &Pr) -> usize {
    pr.comments.iter().filter(|post| is_go_ahead(&post.body)).count()
}

/// Every post, with whether it is in a resolved thread.
fn posts(pr: &Pr) -> impl Iterator<Item = (&PostState, bool)> {
    let top_level = pr.comments.iter().chain(pr.reviews.iter().map(|review| &review.post));
    let threads = pr.threads.iter();
    let in_threads = threads.flat_map(|it| it.comments.iter().map(|post| (post, it.resolved)));
    top_level.map(|post| (post, false)).chain(in_threads)
}

fn unquoted<'a>(posts: impl Iterator<Item = &'a PostState>, quoted: &[&str]) -> Vec<String> {
    let said = posts.filter(|post| !is_ours(post)).flat_map(|post| remarks(&post.body));
    said.filter(|remark| !quoted.contains(remark)).map(String::from).collect()
}

fn is_ours(post: &PostState) -> bool {
    post.author == ROBOT && post.body.starts_with(ReviewPolicy::DEFAULT_MARKER)
}

pub(super) fn our_posts(pr: &Pr) -> impl Iterator<Item = &str> {
    posts(pr).filter(|(post, _)| is_ours(post)).map(|(post, _)| post.body.as_str())
}
