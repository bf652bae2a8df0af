//! Comments, reviews and threads in GitHub's graph.

use serde_json::{Value, json};
use workon_core::facts::{Reaction, ReviewState};

use super::time;
use crate::{
    ROBOT,
    http::graph::{Node, Object, connection, node, object},
    state::{PostState, RepoState, ReviewEntry, ThreadState, account},
};

/// Each reaction, with its names in GraphQL and in REST.
pub(super) const REACTIONS: [(Reaction, &str, &str); 3] = [
    (Reaction::ThumbsUp, "THUMBS_UP", "+1"),
    (Reaction::ThumbsDown, "THUMBS_DOWN", "-1"),
    (Reaction::Rocket, "ROCKET", "rocket"),
];

pub(super) fn actor(login: &str) -> Value {
    let kind = |bot| if bot { "Bot" } else { "User" };
    json!(account(login).map(|it| json!({ "__typename": kind(it.bot), "login": it.login })))
}

fn post<'a>(post: &PostState, mut fields: Value) -> Node<'a> {
    fields["fullDatabaseId"] = post.id.to_string().into();
    fields["author"] = actor(&post.author);
    fields["body"] = post.body.clone().into();
    fields["createdAt"] = time(post.created_at).into();
    fields["lastEditedAt"] = post.edited_at.map(time).into();
    Node::Json(fields)
}

pub(super) fn comment<'a>(comment: &PostState) -> Node<'a> {
    let groups = REACTIONS.map(|(reaction, content, _)| {
        let ours = comment.reactions.iter().any(|(by, it)| by == ROBOT && *it == reaction);
        json!({ "content": content, "viewerHasReacted": ours })
    });
    post(comment, json!({ "reactionGroups": groups }))
}

pub(super) fn review<'a>(repo: &RepoState, review: &ReviewEntry) -> Node<'a> {
    let fields = json!({
        "state": match review.state {
            ReviewState::Approved => "APPROVED",
            ReviewState::ChangesRequested => "CHANGES_REQUESTED",
            ReviewState::Commented => "COMMENTED",
            ReviewState::Dismissed => "DISMISSED",
        },
        "submittedAt": time(review.post.created_at),
        "authorCanPushToRepository": repo.can_write(&review.post.author),
    });
    post(&review.post, fields)
}

pub(super) fn thread(thread: &ThreadState) -> Object<'_> {
    object("PullRequestReviewThread", move |field, args| {
        Some(match field {
            "id" => node!(thread.id),
            "isResolved" => node!(thread.resolved),
            "path" => node!(thread.path),
            "line" | "originalLine" => node!(thread.line),
            "comments" => {
                let reply = |it: &PostState| post(it, json!({ "state": "SUBMITTED" }));
                connection("PullRequestReviewCommentConnection", &thread.comments, args, reply)
                    .into()
            }
            _ => return None,
        })
    })
}
