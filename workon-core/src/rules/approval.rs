//! Who has approved the present head and base, and who objects.
//!
//! A review names its commit. A +1, a go-ahead and a cleared draft name nothing, so each counts
//! only if it appeared after workon had seen the head, or answers a comment that names the head.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    engagement::{self, Engagement},
    posts::{self, same_account},
    questions::{self, Move, TimedMove},
    remark::Remark,
    ticket_feedback::{Said, TicketReader},
};
use crate::{
    Timestamp,
    facts::{Author, HappeningKind, Post, Review, ReviewState, Snapshot},
    id::Sha,
    policy::{Credentials, Mode, ReviewPolicy, same_name},
    rules::lag::Skew,
    rules::review_record::{ReviewRecord, Subject},
};

/// Where people stand on the present head and base.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Approvals {
    pub operator: bool,
    /// The people with write access who approved, other than workon and the operator.
    pub writers: BTreeSet<String>,
    /// Whose request for changes stands, and whether they are a person with write access.
    pub objectors: BTreeMap<Author, bool>,
    /// Each approval that counts, by its id, with its time by the forge's clock.
    pub given_at: BTreeMap<String, Timestamp>,
}

/// One act of approval, whether or not it still counts.
#[derive(Debug)]
struct Sign<'a> {
    id: String,
    at: Timestamp,
    /// The writer who gave it. `None` for the operator.
    by: Option<&'a Author>,
    proof: Proof<'a>,
}

#[derive(Debug, PartialEq)]
enum Proof<'a> {
    /// It names a commit.
    Commit(Option<&'a Sha>),
    /// It is on the pull request, and is or is not known to answer a question about this head.
    Answer(bool),
    /// It is on the ticket, and only its time relates it to a head.
    Time,
}

/// Reads approvals from one snapshot.
pub(crate) struct Judge<'a> {
    snapshot: &'a Snapshot,
    policy: &'a ReviewPolicy,
    /// The head, and those that it is a clean base merge of.
    heads: Vec<Sha>,
    engagements: Vec<Engagement<'a>>,
}

impl ReviewPolicy {
    /// Whether an act of this account, which workon did not make itself, is the operator's.
    pub(crate) fn is_operator(&self, author: &Author, viewer: &Author) -> bool {
        match same_account(author, viewer) {
            _ if author.bot || self.mode == Mode::Bots => false,
            true => self.credentials == Credentials::Shared,
            false => self.operator.eq_ignore_ascii_case(&author.login),
        }
    }
}

/// When the operator last said to go ahead on the ticket, by the tracker's clock.
pub(crate) fn go_ahead_on(ticket: TicketReader<'_>, policy: &ReviewPolicy) -> Option<Timestamp> {
    let go_aheads = ticket.said().filter(|said| said.is_go_ahead() && is_operators(said, policy));
    go_aheads.map(|said| said.comment.created_at).max()
}

/// Whether the operator wrote this comment on the ticket.
pub(crate) fn is_operators(said: &Said<'_>, policy: &ReviewPolicy) -> bool {
    // Never by a name: anyone can take any name, even one that looks like an email address.
    said.comment.user.as_ref().is_some_and(|user| match &policy.operator_member {
        // Whoever has their login for an id is on a forge's own issue, where that setting means nothing.
        Some(operator) if user.login.as_deref() != Some(user.id.as_str()) => user
            .email
            .as_deref()
            .into_iter()
            .chain([user.id.as_str()])
            .any(|it| same_name(it, operator)),
        _ => user.login.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&policy.operator)),
    })
}

/// The id under which a go-ahead on the ticket is an approval.
pub(crate) fn ticket_go_ahead_id(at: Timestamp) -> String {
    format!("ticket {at}")
}

/// The same for one on the pull request.
pub(crate) fn go_ahead_id(post: &Post) -> String {
    format!("comment {}", post.id)
}

impl<'a> Judge<'a> {
    pub fn new(snapshot: &'a Snapshot, record: &ReviewRecord, policy: &'a ReviewPolicy) -> Self {
        let engagements = engagement::all(snapshot, &policy.marker);
        Self { snapshot, policy, heads: record.lineage(&snapshot.pr.head), engagements }
    }

    /// The newest engagement comment.
    pub fn round(&self) -> Option<&'a Post> {
        self.engagements.last().map(|it| it.post)
    }

    /// Marks what has lapsed, for good, and tells what stands. It works by the forge's clock.
    pub fn take_stock(&self, record: &mut ReviewRecord, now: Timestamp, forge: Skew) -> Approvals {
        let now = forge.to_service(now);
        let on_ticket = record
            .ticket_go_ahead
            .map(|at| (ticket_go_ahead_id(at), forge.to_service(record.tracker_skew.to_local(at))));
        let signs = self.signs(on_ticket);
        let answers = self.answers(record, forge);
        record.spent.extend(answers);
        let objections =
            self.opinions().filter(|(_, it)| it.state == ReviewState::ChangesRequested);
        let objections: Vec<_> = objections.collect();
        // What shares its second with the round came first, unless an earlier look shows otherwise.
        let in_this_round = |at: Timestamp, is_later: bool| {
            let round = self.round().map(|it| it.created_at.timestamp());
            Some(at.timestamp()) > round || Some(at.timestamp()) == round && is_later
        };

        let before = record.subject.take();
        let subject = self.subject(before.as_ref(), now);
        let mut lapsed: Vec<_> =
            signs.iter().filter(|it| self.has_lapsed(it, before.as_ref(), &subject)).collect();
        let has_moved = before.as_ref().is_some_and(|before| before.since != subject.since);
        // The ticket is not read with every look, so an old go-ahead there can turn up late.
        let is_later =
            |sign: &Sign<'_>| if sign.proof == Proof::Time { has_moved } else { before.is_some() };
        record.subject = Some(subject);
        for (author, review) in &objections {
            let (at, is_new) = (review.post.created_at, record.spent.insert(review_id(review)));
            let by_operator = self.is_operator(author);
            let counts = by_operator || review.by_writer && !author.bot;
            record.objected |= is_new && counts && in_this_round(at, before.is_some());
            let taken_back = |sign: &&Sign<'_>| {
                let second = sign.at.timestamp();
                sign.by.is_none() && (second < at.timestamp() || is_new && second == at.timestamp())
            };
            lapsed.extend(signs.iter().filter(taken_back).filter(|_| by_operator));
        }
        for sign in lapsed {
            match sign.by {
                _ if !record.spent.insert(sign.id.clone()) => {}
                None if in_this_round(sign.at, is_later(sign)) => {
                    record.closed_round = self.round().map(|it| it.id)
                }
                None => {}
                // However old it is, since whoever has approved is left out when the team is asked.
                Some(_) => record.team_asked = false,
            }
        }

        let unspent = || signs.iter().filter(|sign| !record.spent.contains(&sign.id));
        let may_approve = |sign: &&Sign<'_>| sign.by.is_none() || self.policy.mode != Mode::Solo;
        let operator = unspent().any(|sign| sign.by.is_none());
        let objectors = objections.iter().filter(|(by, _)| !(operator && self.is_operator(by)));
        Approvals {
            operator,
            given_at: unspent()
                .filter(may_approve)
                .map(|sign| (sign.id.clone(), sign.at))
                .collect(),
            writers: unspent().filter_map(|sign| Some(sign.by?.login.clone())).collect(),
            objectors: objectors.map(|&(by, it)| (by.clone(), it.by_writer && !by.bot)).collect(),
        }
    }

    /// The go-aheads, here and on the ticket, that answer an escalation.
    fn answers(&self, record: &ReviewRecord, forge: Skew) -> Vec<String> {
        let Snapshot { conversation, viewer, .. } = self.snapshot;
        let on_ticket = record.ticket_moves.iter().map(|&(at, what)| {
            let id = ticket_go_ahead_id(at);
            TimedMove {
                at: forge.to_service(record.tracker_skew.to_local(at)),
                on_ticket: true,
                what,
                id,
            }
        });
        let here = conversation.comments.iter().filter_map(|post| {
            let what = match posts::ours(post, viewer, &self.policy.marker) {
                Some(ours) => Move::of_ours(ours.text),
                None => Move::Says(self.operators_remark(post)?),
            };
            Some(TimedMove { at: post.created_at, on_ticket: false, what, id: go_ahead_id(post) })
        });
        questions::answers(here.chain(on_ticket).collect())
    }

    fn subject(&self, before: Option<&Subject>, now: Timestamp) -> Subject {
        let (head, base) = (self.snapshot.pr.head.clone(), engagement::base(self.snapshot));
        let asked = self.engagements.iter().find(|it| it.is_about(&self.heads, self.snapshot));
        let since = match (before, asked) {
            (Some(before), _) if self.heads.contains(&before.head) && before.base == base => {
                before.since
            }
            (None, Some(asked)) => asked.post.created_at + chrono::TimeDelta::seconds(1),
            _ => now,
        };
        let retarget = engagement::last_retarget(self.snapshot).map(|it| it.id.clone());
        Subject { head, base, retarget, since }
    }

    fn has_lapsed(&self, sign: &Sign<'_>, before: Option<&Subject>, now: &Subject) -> bool {
        let same_base = before.is_some_and(|before| before.base == now.base);
        match sign.proof {
            Proof::Commit(commit) if !commit.is_some_and(|it| self.heads.contains(it)) => true,
            Proof::Commit(_) if same_base => false,
            // The forge can change a base by itself, and then does not say when.
            Proof::Commit(_) if before.is_some_and(|before| before.retarget == now.retarget) => {
                true
            }
            Proof::Commit(_) => {
                engagement::last_retarget(self.snapshot).is_some_and(|it| sign.at <= it.at)
            }
            Proof::Answer(about_this_head) => before.map_or(!about_this_head, |before| {
                !same_base || !self.heads.contains(&before.head)
            }),
            Proof::Time => sign.at <= now.since,
        }
    }

    fn is_operator(&self, author: &Author) -> bool {
        self.policy.is_operator(author, &self.snapshot.viewer)
    }

    /// Each reviewer's last verdict. A comment takes back no verdict.
    fn opinions(&self) -> impl Iterator<Item = (&'a Author, &'a Review)> {
        let reviews = self.snapshot.conversation.reviews.iter();
        let verdicts = reviews.filter(|review| review.state != ReviewState::Commented);
        let by_author = verdicts.filter_map(|review| Some((review.post.author.as_ref()?, review)));
        by_author.collect::<BTreeMap<_, _>>().into_iter()
    }

    fn signs(&self, on_ticket: Option<(String, Timestamp)>) -> Vec<Sign<'a>> {
        let Snapshot { viewer, conversation, timeline, pr, .. } = self.snapshot;
        let of_review = |by, review: &'a Review| Sign {
            id: review_id(review),
            at: review.post.created_at,
            by,
            proof: Proof::Commit(review.commit.as_ref()),
        };
        let mut signs = Vec::new();
        for (author, review) in self.opinions().filter(|(_, it)| it.state == ReviewState::Approved)
        {
            if self.is_operator(author) {
                signs.push(of_review(None, review));
            } else if review.by_writer && !author.bot && !same_account(author, viewer) {
                signs.push(of_review(Some(author), review));
            }
        }

        let nod = |id, at, proof| Sign { id, at, by: None, proof };
        let is_current = |asked: &Engagement<'_>| asked.is_about(&self.heads, self.snapshot);
        let cleared = timeline.iter().rfind(|it| it.kind == HappeningKind::DraftCleared);
        if let Some(cleared) = cleared.filter(|_| self.policy.mode == Mode::Team && !pr.draft)
            && cleared.actor.as_ref().is_some_and(|actor| self.is_operator(actor))
        {
            let asked = self.engagements.iter().rfind(|it| it.post.created_at < cleared.at);
            let proof = Proof::Answer(asked.is_some_and(is_current));
            signs.push(nod(cleared.id.clone(), cleared.at, proof));
        }

        let Some(first) = self.engagements.first().map(|it| it.post.created_at) else {
            return signs;
        };
        signs.extend(
            on_ticket.filter(|(_, at)| *at >= first).map(|(id, at)| nod(id, at, Proof::Time)),
        );
        // Nobody can approve their own pull request, so on a shared account a review only comments.
        let reviews = conversation.reviews.iter().filter(|it| it.state == ReviewState::Commented);
        let go_aheads =
            reviews.filter(|it| it.post.created_at >= first && self.is_go_ahead(&it.post));
        signs.extend(go_aheads.map(|review| of_review(None, review)));

        let mut current = None;
        for post in &conversation.comments {
            if let Some(asked) = self.engagements.iter().find(|it| it.post.id == post.id) {
                let about_this_head = *current.insert(is_current(asked));
                // A writer can edit a comment that already has a +1 into an engagement.
                let thumbs = post.thumbs_up.iter().filter(|(by, at)| {
                    self.is_operator(by) && post.edited_at.is_none_or(|edited| edited < *at)
                });
                signs.extend(thumbs.map(|&(_, at)| {
                    nod(format!("+1 {} {at}", post.id), at, Proof::Answer(about_this_head))
                }));
            } else if let Some(about_this_head) = current.filter(|_| self.is_go_ahead(post)) {
                signs.push(nod(go_ahead_id(post), post.created_at, Proof::Answer(about_this_head)));
            }
        }
        signs
    }

    /// Anyone with write access can edit another's comment, so an edited one proves nothing.
    fn is_go_ahead(&self, post: &Post) -> bool {
        post.edited_at.is_none() && self.operators_remark(post).is_some_and(Remark::is_go_ahead)
    }

    fn operators_remark(&self, post: &Post) -> Option<Remark> {
        let is_theirs = post.author.as_ref().is_some_and(|author| self.is_operator(author))
            && posts::ours(post, &self.snapshot.viewer, &self.policy.marker).is_none();
        is_theirs.then(|| Remark::of(&post.body, &["workon", &self.snapshot.viewer.login]))
    }
}

fn review_id(review: &Review) -> String {
    format!("review {}", review.post.id)
}
