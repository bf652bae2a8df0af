//! Which comments and reviews are waiting for an answer.

use std::collections::{BTreeSet, HashMap};

use super::{bots, engagement, go_ahead::is_go_ahead, posts};
use crate::{
    Timestamp,
    facts::{Post, ReviewState, Snapshot, Thread},
    id::{FeedbackKey, FeedbackKind},
    item::{Asked, Note, Place, Version, Watermark},
    policy::{Mode, ReviewPolicy},
};

/// The most comments that one reply's key lists. Older ones are left to the next round.
const MAX_COVERED: usize = 200;

/// One piece of open feedback.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Open {
    pub asked: Asked,
    pub created: Timestamp,
    /// The unanswered text.
    pub body: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// In a thread, everything that trusted people and workon said, as (author, text).
    pub thread: Vec<(String, String)>,
}

/// Judges one snapshot's conversation.
pub(crate) struct Reader<'a> {
    snapshot: &'a Snapshot,
    watermark: &'a Watermark,
    policy: &'a ReviewPolicy,
    /// What workon's own posts say they answered, with the edit time.
    answered: HashMap<FeedbackKey, Option<Timestamp>>,
}

impl<'a> Reader<'a> {
    pub fn new(snapshot: &'a Snapshot, watermark: &'a Watermark, policy: &'a ReviewPolicy) -> Self {
        let mut answered = HashMap::new();
        for post in posts::all_ours(snapshot, &policy.marker) {
            for (key, edited) in post.answers() {
                let newest: &mut Option<Timestamp> = answered.entry(key).or_default();
                *newest = edited.max(*newest);
            }
        }
        Self { snapshot, watermark, policy, answered }
    }

    /// The people whose access decides what is open. With nothing unanswered there are none.
    pub fn people_to_check(&self) -> BTreeSet<String> {
        let mut authors: Vec<&Post> = self.top_level().map(|(_, post)| post).collect();
        for thread in &self.snapshot.conversation.threads {
            if self.unanswered_in(thread).next().is_some() {
                authors.extend(&thread.comments);
            }
        }
        authors.into_iter().filter_map(|post| self.person(post)).map(str::to_owned).collect()
    }

    /// All open feedback, oldest first, given which of [`Self::people_to_check`] may write.
    pub fn open(&self, writers: &BTreeSet<String>) -> Vec<Open> {
        let top_level = self.top_level().filter(|(_, post)| self.is_trusted(post, writers));
        let top_level = top_level.filter_map(|(kind, post)| {
            let place = if kind == FeedbackKind::Body { Place::ReviewBody } else { Place::Comment };
            open(kind, place, &[post])
        });
        let threads = self.snapshot.conversation.threads.iter();
        let mut all: Vec<_> =
            top_level.chain(threads.filter_map(|it| self.thread(it, writers))).collect();
        all.sort_by_key(|open| (open.created, open.asked.key));
        all
    }

    /// When feedback that counts was last given, answered or not.
    pub fn last_activity(&self) -> Option<Timestamp> {
        let conversation = &self.snapshot.conversation;
        let in_threads = conversation.threads.iter().flat_map(|thread| &thread.comments);
        let by_bots = in_threads.filter(|post| self.is_listed_bot(post));
        let reviews = conversation.reviews.iter().filter(|review| {
            let by_writer = review.by_writer && !posts::is_by(&review.post, &self.snapshot.viewer);
            by_writer && review.state != ReviewState::Approved
        });
        by_bots.chain(reviews.map(|review| &review.post)).map(|post| post.created_at).max()
    }

    /// The top-level comments that could be a person's answer to an escalation, oldest first.
    pub fn possible_answers(&self) -> impl Iterator<Item = (&'a str, &'a Post)> {
        let comments = self.snapshot.conversation.comments.iter();
        let comments = comments.filter(|post| !self.addresses_another(post));
        comments.filter_map(|post| Some((self.person(post)?, post)))
    }

    fn is_listed_bot(&self, post: &Post) -> bool {
        bots::is_listed(post, self.policy)
    }

    fn thread(&self, thread: &Thread, writers: &BTreeSet<String>) -> Option<Open> {
        let unanswered = self.unanswered_in(thread).filter(|post| self.is_trusted(post, writers));
        let unanswered: Vec<_> = unanswered.take(MAX_COVERED).collect();
        let first = thread.comments.first()?;
        let place = Place::Thread {
            id: thread.id.clone(),
            first: first.id,
            started_by_bot: self.is_listed_bot(first),
        };
        let open = open(FeedbackKind::Review, place, &unanswered)?;
        let said = thread.comments.iter().filter_map(|post| match self.ours(post) {
            Some(ours) => Some(("you".to_owned(), ours.text.to_owned())),
            None if self.is_trusted(post, writers) => {
                Some((post.author.as_ref()?.login.clone(), post.body.clone()))
            }
            None => None,
        });
        let (path, line) = (Some(thread.path.clone()), thread.line);
        Some(Open { path, line, thread: said.collect(), ..open })
    }

    /// Unanswered comments and review bodies, whoever wrote them.
    fn top_level(&self) -> impl Iterator<Item = (FeedbackKind, &'a Post)> {
        let conversation = &self.snapshot.conversation;
        // A reaction does not say which edit it was for, so it settles only the original.
        let comments = conversation.comments.iter().filter(|post| {
            post.our_reactions.is_empty() || version(FeedbackKind::Issue, post).edited.is_some()
        });
        let bodies = conversation.reviews.iter().filter(|review| {
            matches!(review.state, ReviewState::Commented | ReviewState::ChangesRequested)
        });
        let comments = comments.map(|post| (FeedbackKind::Issue, post));
        let bodies = bodies.map(|review| (FeedbackKind::Body, &review.post));
        comments.chain(bodies).filter(|(kind, post)| self.wants_answer(*kind, post))
    }

    /// A thread's unanswered comments, whoever wrote them.
    fn unanswered_in<'t>(&self, thread: &'t Thread) -> impl Iterator<Item = &'t Post> {
        let comments = if thread.resolved { &[][..] } else { &thread.comments };
        // A reply without a key answers all that came before it.
        let keyless = |post: &Post| self.ours(post).is_some_and(|ours| ours.key.is_none());
        let reply = comments.iter().rposition(keyless).map(|at| (at, comments[at].created_at));
        comments.iter().enumerate().filter_map(move |(at, post)| {
            let edited = version(FeedbackKind::Review, post).edited;
            let answered = reply.is_some_and(|(reply, time)| at < reply && edited <= Some(time));
            (!answered && self.wants_answer(FeedbackKind::Review, post)).then_some(post)
        })
    }

    fn wants_answer(&self, kind: FeedbackKind, post: &Post) -> bool {
        let (version, by_bot) = (version(kind, post), self.is_listed_bot(post));
        let replied = self.answered.get(&version.key).is_some_and(|at| *at >= version.edited);
        (by_bot || self.person(post).is_some())
            && !replied
            && !self.watermark.covers(&version, by_bot)
            && !post.body.trim().is_empty()
            && !self.addresses_another(post)
            && !self.is_procedure(kind, post)
            && !(by_bot && bots::is_notice(kind, &post.body))
    }

    /// A go-ahead, the plan and the engagement steer the review, and ask nothing of the agent.
    fn is_procedure(&self, kind: FeedbackKind, post: &Post) -> bool {
        let bears = |marker| engagement::bears(post, marker, self.snapshot);
        let go_ahead = self.policy.mode != Mode::Bots && is_go_ahead(&post.body);
        kind != FeedbackKind::Review
            && (go_ahead || bears(engagement::PLAN) || bears(engagement::ENGAGEMENT))
    }

    fn addresses_another(&self, post: &Post) -> bool {
        let Some(rest) = post.body.trim_start().strip_prefix('@') else { return false };
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next();
        let us = [self.snapshot.viewer.login.as_str(), "workon", ""];
        !us.iter().any(|us| name.is_some_and(|name| name.eq_ignore_ascii_case(us)))
    }

    fn ours<'p>(&self, post: &'p Post) -> Option<posts::Ours<'p>> {
        posts::ours(post, &self.snapshot.viewer, &self.policy.marker)
    }

    /// The login of the person who wrote it, unless a bot or workon did.
    fn person<'p>(&self, post: &'p Post) -> Option<&'p str> {
        let author = post.author.as_ref().filter(|author| !author.bot)?;
        self.ours(post).is_none().then_some(&author.login)
    }

    fn is_trusted(&self, post: &Post, writers: &BTreeSet<String>) -> bool {
        self.is_listed_bot(post) || self.person(post).is_some_and(|login| writers.contains(login))
    }
}

impl From<&Note> for Open {
    fn from(note: &Note) -> Self {
        // An annotation has no time of its own.
        let (key, created) = (note.key, Timestamp::UNIX_EPOCH);
        let covers = vec![Version { key, created, edited: None }];
        let author = note.check.clone();
        Self {
            asked: Asked { key, author, by_bots: true, place: Place::Annotation, covers },
            created,
            body: note.message.clone(),
            path: Some(note.path.clone()),
            line: Some(note.line),
            thread: Vec::new(),
        }
    }
}

fn version(kind: FeedbackKind, post: &Post) -> Version {
    let by_person = post.author.as_ref().is_some_and(|author| !author.bot);
    // Keys hold whole seconds.
    let edited = post.edited_at.and_then(|at| Timestamp::from_timestamp(at.timestamp(), 0));
    let key = FeedbackKey { kind, id: post.id };
    Version { key, created: post.created_at, edited: edited.filter(|_| by_person) }
}

/// The feedback that these unanswered posts make up, named after the newest.
fn open(kind: FeedbackKind, place: Place, posts: &[&Post]) -> Option<Open> {
    let newest = posts.last()?;
    let asked = Asked {
        key: version(kind, newest).key,
        author: newest.author.as_ref()?.login.clone(),
        by_bots: posts.iter().all(|post| post.author.as_ref().is_some_and(|author| author.bot)),
        place,
        covers: posts.iter().map(|post| version(kind, post)).collect(),
    };
    let body = posts.iter().map(|post| post.body.as_str()).collect::<Vec<_>>().join("\n\n");
    let (created, thread) = (newest.created_at, Vec::new());
    Some(Open { asked, created, body, path: None, line: None, thread })
}
