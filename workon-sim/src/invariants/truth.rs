//! How things really stand at one moment, read from the model and not through a port.

use std::collections::BTreeMap;

use workon_core::{
    facts::{PrState, RemovalCause, Rollup},
    id::{PrNumber, Sha, ThreadId},
    policy::ReviewPolicy,
};

use super::{ENGAGEMENT, remarks};
use crate::{
    ROBOT,
    state::{PostState, Pr, PrKey, State},
};

pub(super) struct Truth {
    pub pr: Option<PrTruth>,
    /// How many of the ticket's pull requests are not closed.
    pub live_prs: usize,
    pub ticket_state: String,
    /// How many comments members have made on the ticket.
    pub answers: usize,
    /// The head that the agent last set out from, which people may have pushed over since.
    pub ran_on: Option<Sha>,
    /// What that run was about, which may have changed before anyone was told of it.
    pub ran_for: Errand,
}

/// The base tip that a run was merging, and the remarks that it was given.
pub(super) type Errand = (Option<Sha>, Vec<String>);

/// The ticket's newest pull request.
pub(super) struct PrTruth {
    pub number: PrNumber,
    pub state: PrState,
    pub head: Sha,
    pub draft: bool,
    pub queued: bool,
    /// Why this head, or one that holds it, has left the merge queue each time.
    pub removals: Vec<RemovalCause>,
    pub green: bool,
    pub conflicts: bool,
    /// Whether it is behind a base that forbids that.
    pub lags: bool,
    /// How many posts ask the operator for a review.
    pub engagements: usize,
    /// How often others have pushed to it.
    pub their_pushes: usize,
    /// How many remarks replies have quoted, and threads people have resolved.
    pub settled: usize,
    /// The remarks that no reply quotes, outside resolved threads.
    pub unanswered: Vec<String>,
    /// Those inside each thread that workon has resolved.
    pub buried: BTreeMap<ThreadId, Vec<String>>,
    /// The commits that a reply calls a fix, and the remote never had.
    pub unpushed_fixes: Vec<String>,
}

impl Truth {
    pub fn of(state: &State) -> Self {
        let (prs, ticket) = (&state.repos[0].prs, &state.tickets[0]);
        let notes = ticket.comments.iter();
        Self {
            pr: prs.last().map(|pr| PrTruth::of(state, pr)),
            live_prs: prs.iter().filter(|pr| !matches!(pr.state, PrState::Closed(_))).count(),
            ran_on: None,
            ran_for: Errand::default(),
            ticket_state: ticket.state.name.clone(),
            answers: notes.filter(|it| !it.keyed && state.members.contains(&it.author)).count(),
        }
    }
}

impl PrTruth {
    fn of(state: &State, pr: &Pr) -> Self {
        let repo = &state.repos[0];
        let quoted: Vec<_> = our_posts(pr).flat_map(remarks).collect();
        let in_view = posts(pr).filter(|(_, resolved)| !resolved).map(|(post, _)| post);
        let resolved = pr.threads.iter().filter(|it| it.resolved && !it.dismissed);
        let buried = resolved.map(|it| (it.id.clone(), unquoted(it.comments.iter(), &quoted)));
        let rules = repo.rules.get(&pr.base);
        let behind = !state.commits.is_ancestor(&repo.branches[&pr.base], &pr.head);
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
            green: repo.rollup(&pr.head) == Rollup::Passed,
            conflicts: state.conflicts(PrKey { repo: 0, number: pr.number }),
            lags: behind && rules.is_some_and(|it| it.up_to_date && !it.merge_queue),
            unanswered: unquoted(in_view, &quoted),
            buried: buried.collect(),
            unpushed_fixes: fixes.filter(|fix| !pushed(fix)).map(String::from).collect(),
        }
    }

    pub fn key(&self) -> PrKey {
        PrKey { repo: 0, number: self.number }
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
