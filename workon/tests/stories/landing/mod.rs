//! Reviews with people, and merging. `ana` is the operator.

mod approvals;
mod crashes;
mod merging;
mod random;
mod stages;

use std::time::Duration;

use workon_core::{
    facts::{Author, Post, PrState, Reaction, ReviewState::*, Reviewer},
    item::Stage::{self, *},
    policy::{Mode, ReviewPolicy},
    ports::MergeMethod::Squash,
};
use workon_sim::{PostHandle, PrHandle};

use crate::harness::*;

const COPILOT: &str = "copilot-pull-request-reviewer[bot]";
const SECOND: Duration = Duration::from_secs(1);

/// A ticket in a repository whose one required check passes at once.
fn story(mode: Mode) -> Story {
    let mut s = Story::new();
    s.repo.ci(|_| vec![Job::passed("test")]).require_checks(&["test"]).set_writer("cy", true);
    s.policy.review = ReviewPolicy { invite: Vec::new(), ..ReviewPolicy::new(mode, "ana") };
    s.policy.review.reviewers =
        ["ana", ROBOT, "bo"].map(|login| Reviewer::Account(Author::person(login))).into();
    s
}

/// The same, taken as far as it goes without a person.
async fn begun(mode: Mode, settings: impl FnOnce(&mut Story)) -> (Story, PrHandle) {
    let mut s = story(mode);
    settings(&mut s);
    let pr = s.set_up().await;
    s.rest().await;
    (s, pr)
}

fn merging(s: &mut Story) {
    s.policy.review.merge = Some(Squash);
}

impl Story {
    /// Ticks until a tick writes nothing and takes no step, and gives the stage. No time passes.
    async fn rest(&self) -> Stage {
        for _ in 0..12 {
            let (line, calls) = self.requests(self.tick()).await;
            let result = line.report.outcome.to_string();
            let idle = result.starts_with("noop") || result == ESCALATED;
            if idle && calls.iter().all(|call| !call.write) {
                return self.status().await.stage;
            }
        }
        panic!("it never came to rest: {:#?}", self.status().await)
    }

    /// Deletes the store, and tracks the ticket again.
    async fn lose_store(&self) {
        self.world.forget();
        self.watch(self.target()).await;
    }

    /// The numbers of the gates that do not hold.
    async fn shut_gates(&self) -> Vec<u8> {
        self.status().await.gates.iter().filter(|it| !it.holds).map(|it| it.number).collect()
    }

    fn writes(&self, method: &str) -> usize {
        self.world.gate().calls().iter().filter(|call| call.is(Port::Forge, method)).count()
    }

    async fn log(&self) -> Vec<String> {
        let store = self.world.ports().store;
        store
            .log(&self.status().await.id)
            .await
            .expect("a log")
            .iter()
            .map(ToString::to_string)
            .collect()
    }
}

fn marked(pr: &PrHandle, kind: &str) -> Vec<Post> {
    let marker = format!("<!-- agent-{kind}:workon -->");
    let comments = pr.conversation().comments.into_iter();
    comments.filter(|post| post.body.lines().any(|line| line == marker)).collect()
}

fn rounds(pr: &PrHandle) -> usize {
    marked(pr, "engagement").len()
}

fn engagement(pr: &PrHandle) -> PostHandle {
    pr.find_comment(marked(pr, "engagement").pop().expect("the operator is engaged").id)
}

fn is_merged(pr: &PrHandle) -> bool {
    matches!(pr.state(), PrState::Merged(_))
}
