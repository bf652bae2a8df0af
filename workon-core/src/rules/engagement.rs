//! The two comments that workon keeps for people.

use super::posts;
use crate::{
    facts::{Happening, HappeningKind, Post, Snapshot},
    id::{Digest, Sha, WriteKey},
};

pub(crate) const ENGAGEMENT: &str = "<!-- agent-engagement:workon -->";
pub(crate) const PLAN: &str = "<!-- agent-plan:workon -->";
const ENGAGE: &str = "engage";

const TERMINAL: [&str; 9] =
    ["done", "declined", "shipped", "acknowledged", "wontfix", "dismissed", "resolved", "✓", "✅"];

/// A comment that asked the operator to review.
#[derive(Debug)]
pub(crate) struct Engagement<'a> {
    pub post: &'a Post,
    /// The head and the [`base`] that it asked about.
    asked_about: Option<(Sha, String)>,
}

impl Engagement<'_> {
    /// Whether it asked about one of these heads, on the present base.
    pub fn is_about(&self, heads: &[Sha], snapshot: &Snapshot) -> bool {
        let same =
            |(head, on): &(Sha, String)| heads.contains(head) && on == base(snapshot).as_str();
        self.asked_about.as_ref().is_some_and(same)
    }
}

/// Every engagement comment, oldest first.
pub(crate) fn all<'a>(snapshot: &'a Snapshot, marker: &str) -> Vec<Engagement<'a>> {
    let engagement = |post: &'a Post| {
        let key = posts::ours(post, &snapshot.viewer, marker)?.key?;
        let mut words = key.as_str().split(' ');
        words.next().filter(|word| *word == ENGAGE)?;
        let mut asked_about = || Some((words.next()?.parse().ok()?, words.next()?.to_owned()));
        Some(Engagement { post, asked_about: asked_about() })
    };
    snapshot.conversation.comments.iter().filter_map(engagement).collect()
}

/// The key of the next engagement comment. The one before it tells one round from the next.
pub(crate) fn next_key(snapshot: &Snapshot, previous: Option<&Post>) -> WriteKey {
    let previous = previous.map_or(0, |it| it.id.0);
    WriteKey::new(format!("{ENGAGE} {} {} {previous}", snapshot.pr.head, base(snapshot)))
}

pub(crate) fn last_retarget(snapshot: &Snapshot) -> Option<&Happening> {
    snapshot.timeline.iter().rfind(|it| it.kind == HappeningKind::Retargeted)
}

/// Changes whenever the pull request is given another base, even one that it had before.
pub(crate) fn base(snapshot: &Snapshot) -> Digest {
    Digest::of([snapshot.pr.base.as_str(), last_retarget(snapshot).map_or("", |it| &it.id)])
}

/// Whether workon's account wrote it, with this marker alone on a line.
pub(crate) fn bears(post: &Post, marker: &str, snapshot: &Snapshot) -> bool {
    posts::is_by(post, &snapshot.viewer) && post.body.lines().any(|line| line.trim() == marker)
}

/// The word with which one of workon's posts closes its matter, in lower case.
pub(crate) fn terminal(text: &str) -> Option<&'static str> {
    let last = text.trim_end().lines().next_back()?.trim();
    let word = last.strip_suffix('.').unwrap_or(last);
    TERMINAL.into_iter().find(|known| known.eq_ignore_ascii_case(word))
}
