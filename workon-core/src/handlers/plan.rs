//! The plan comment: one for each pull request, edited in place.

use crate::{
    engine::{Fault, Session},
    facts::{Post, Reaction, Snapshot},
    policy::Mode,
    rules::{engagement, posts},
    text,
    write::{Write, key},
};

/// Posts it, or brings it up to date. Tells whether it had to be posted.
pub(crate) async fn update(s: &mut Session<'_>, snapshot: &Snapshot) -> Result<bool, Fault> {
    if s.policy.review.mode == Mode::Bots {
        return Ok(false);
    }
    let (found, key, text) = (find(s, snapshot), key::plan(), wording(s, snapshot));
    let write = match found {
        Some(post) => Write::Edit { comment: post.id, key, text },
        None => Write::Comment { key, text },
    };
    s.write(&write).await.map(|()| found.is_none())
}

/// Gives it its last line and its reaction, once the pull request has ended.
pub(crate) async fn close(
    s: &mut Session<'_>,
    snapshot: &Snapshot,
    shipped: bool,
) -> Result<(), Fault> {
    let Some(post) = find(s, snapshot).filter(|_| s.policy.review.mode != Mode::Bots) else {
        return Ok(());
    };
    let (last_line, reaction) =
        if shipped { ("Shipped.", Reaction::Rocket) } else { ("Declined.", Reaction::ThumbsDown) };
    if engagement::terminal(&post.body) != engagement::terminal(last_line) {
        let text = format!("{}\n\n{last_line}", wording(s, snapshot));
        s.write(&Write::Edit { comment: post.id, key: key::plan(), text }).await?;
    }
    if !post.our_reactions.contains(&reaction) {
        s.write(&Write::React { comment: post.id, reaction }).await?;
    }
    Ok(())
}

fn find<'a>(s: &Session<'_>, snapshot: &'a Snapshot) -> Option<&'a Post> {
    snapshot.conversation.comments.iter().find(|post| {
        let key =
            posts::ours(post, &snapshot.viewer, &s.policy.review.marker).and_then(|it| it.key);
        key.map_or_else(
            || engagement::bears(post, engagement::PLAN, snapshot),
            |it| it == key::plan(),
        )
    })
}

fn wording(s: &Session<'_>, snapshot: &Snapshot) -> String {
    let gates = s.item.review().map(|review| review.gates.as_slice()).unwrap_or_default();
    text::review::plan(&snapshot.pr, gates, &s.policy.review)
}
