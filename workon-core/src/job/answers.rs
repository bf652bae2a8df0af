//! From the agent's decisions on feedback to the writes that tell the reviewers.

use crate::{
    agent::{Reply, ReplyDecision},
    dialect::ForgeDialect,
    facts::Reaction,
    id::{FeedbackKey, Sha},
    item::Write,
    policy::Resolve,
    rules::{
        feedback::{Asked, Place},
        posts::answer_key,
    },
    text::pr::answer,
};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Replies {
    pub writes: Vec<Write>,

    /// What the agent skipped, or called fixed without changing anything.
    pub left_open: Vec<FeedbackKey>,
}

/// What has changed, which lets feedback be called fixed.
#[derive(Clone, Copy)]
pub(crate) enum Fix<'a> {
    /// The remote now has this commit.
    Commit(&'a Sha),
    /// Only the pull request's title or description.
    Words,
}

pub(crate) fn answers(
    asked: &[Asked],
    replies: &[Reply],
    fix: Option<Fix<'_>>,
    resolve: Resolve,
    forge: ForgeDialect,
) -> Replies {
    let mut answers = Replies::default();
    let mut resolves = Vec::new();
    let commit = if let Some(Fix::Commit(commit)) = fix { Some(commit) } else { None };
    for asked in asked {
        let reply = replies.iter().find(|reply| reply.key == asked.key);
        let Some(reply) = reply.filter(|it| it.decision != ReplyDecision::Fixed || fix.is_some())
        else {
            answers.left_open.push(asked.key);
            continue;
        };

        let post =
            answer(asked, reply, commit, forge).map(|text| (answer_key(&asked.covers), text));
        answers.writes.extend(post.map(|(key, text)| match asked.place {
            Place::Thread { first, .. } => Write::Reply { key, first, text },
            Place::Comment | Place::ReviewBody | Place::Annotation => Write::Comment { key, text },
            Place::Ticket => Write::TicketComment { key, text },
        }));
        match &asked.place {
            Place::Comment if reply.decision == ReplyDecision::Question => {}
            Place::Comment => answers.writes.push(Write::React {
                comment: asked.key.id,
                reaction: match reply.decision {
                    ReplyDecision::Declined => Reaction::ThumbsDown,
                    _ => Reaction::ThumbsUp,
                },
            }),
            Place::Thread { id, started_by_bot, .. } => {
                let stays_open =
                    matches!(reply.decision, ReplyDecision::Hold | ReplyDecision::Question);
                if resolve.covers(*started_by_bot) && !stays_open {
                    resolves.push(Write::Resolve(id.clone()));
                }
            }
            Place::ReviewBody | Place::Annotation | Place::Ticket => {}
        }
    }
    // Last, so that one more look can tell which threads have had something new.
    answers.writes.append(&mut resolves);
    answers
}

#[cfg(test)]
mod tests;
