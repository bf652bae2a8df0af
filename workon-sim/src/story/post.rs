//! Comments, reviews and threads.

use std::time::Duration;

use chrono::SubsecRound;
use workon_core::{
    facts::{Post, Reaction, ReviewState, Thread},
    id::{FeedbackKey, FeedbackKind, ThreadId},
};

use super::pr::our_texts;
use crate::{PrHandle, state::PostState};

/// A comment, or the body of a review.
#[derive(Clone)]
pub struct PostHandle {
    pub(super) pr: PrHandle,
    pub(super) key: FeedbackKey,
}

impl PostHandle {
    /// Replaces its text.
    pub fn edit(&self, body: &str) -> &Self {
        let now = self.pr.world.state().touch(self.pr.key).updated_at;
        self.with(|post| (post.body, post.edited_at) = (body.to_owned(), Some(now)));
        self
    }

    /// Dates it this much earlier, like one that was drafted long before it was published.
    pub fn backdate(&self, by: Duration) -> &Self {
        self.with(|post| post.created_at = (post.created_at - by).trunc_subsecs(0));
        self.pr.world.state()[self.pr.key].comments.sort_by_key(|post| post.created_at);
        self
    }

    /// Reacts to it.
    pub fn react(&self, login: &str, reaction: Reaction) -> &Self {
        let now = self.pr.world.state().second();
        self.with(|post| post.react(login, reaction, now));
        self
    }

    /// Dismisses the review that it is.
    #[track_caller]
    pub fn dismiss(&self) {
        assert_eq!(self.key.kind, FeedbackKind::Body, "only a review can be dismissed");
        let mut state = self.pr.world.state();
        let reviews = state.touch(self.pr.key).reviews.iter_mut();
        reviews
            .filter(|it| it.post.id == self.key.id)
            .for_each(|it| it.state = ReviewState::Dismissed);
    }

    /// Deletes the top-level comment that it is.
    #[track_caller]
    pub fn delete(self) {
        assert_eq!(self.key.kind, FeedbackKind::Issue, "only a top-level comment can be deleted");
        self.pr.world.state().touch(self.pr.key).comments.retain(|post| post.id != self.key.id);
    }

    /// Its kind and id.
    pub fn key(&self) -> FeedbackKey {
        self.key
    }

    /// The post, as the ports give it.
    pub fn facts(&self) -> Post {
        self.with(|post| post.facts())
    }

    /// How workon's account has reacted to it.
    pub fn our_reactions(&self) -> Vec<Reaction> {
        self.facts().our_reactions
    }

    fn with<T>(&self, act: impl FnOnce(&mut PostState) -> T) -> T {
        act(self.pr.world.state()[self.pr.key].post(self.key).expect("the post was not deleted"))
    }
}

/// A review thread.
#[derive(Clone)]
pub struct ThreadHandle {
    pub(super) pr: PrHandle,
    pub(super) index: usize,
}

impl ThreadHandle {
    /// Replies in it.
    pub fn reply(&self, author: &str, body: &str) -> PostHandle {
        let id = self.pr.world.state().reply(self.pr.key, self.index, author, body);
        self.pr.post(FeedbackKind::Review, id)
    }

    /// Resolves it.
    pub fn resolve(&self) -> &Self {
        let mut state = self.pr.world.state();
        state.set_resolved(self.pr.key, self.index, true);
        state[self.pr.key].threads[self.index].dismissed = true;
        self
    }

    /// Opens it again.
    pub fn unresolve(&self) -> &Self {
        self.pr.world.state().set_resolved(self.pr.key, self.index, false);
        self
    }

    /// The comment that started it.
    pub fn first(&self) -> PostHandle {
        self.pr.post(FeedbackKind::Review, self.facts().comments[0].id)
    }

    /// Its id.
    pub fn id(&self) -> ThreadId {
        self.facts().id
    }

    /// Whether it is resolved.
    pub fn is_resolved(&self) -> bool {
        self.facts().resolved
    }

    /// The text of what workon's account posted in it, oldest first.
    pub fn our_replies(&self) -> Vec<String> {
        our_texts(self.facts().comments)
    }

    /// The thread, as the ports give it.
    pub fn facts(&self) -> Thread {
        self.pr.world.state()[self.pr.key].threads[self.index].facts()
    }
}
