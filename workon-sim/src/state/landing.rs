//! Review requests, drafts, the merge queue and merging.

use workon_core::{
    facts::{Author, Happening, HappeningKind, PrState, Removal, RemovalCause, Reviewer},
    id::{CommentId, FeedbackKey, FeedbackKind, Sha},
    ports::{Pinned, PortError, PortResult},
};

use super::{PrKey, State, account, check_length};
use crate::ROBOT;

const QUEUE: &str = "github-merge-queue[bot]";

impl State {
    pub fn record(&mut self, key: PrKey, actor: &str, kind: HappeningKind) {
        let pr = self.touch(key);
        let id = format!("EV_{}_{}_{}", key.repo, key.number, pr.timeline.len());
        pr.timeline.push(Happening { id, at: pr.updated_at, actor: account(actor), kind });
    }

    pub fn edit_comment(&mut self, key: PrKey, id: CommentId, body: &str) -> PortResult<()> {
        check_length(body)?;
        let now = self.second();
        let post = self[key].post(FeedbackKey { kind: FeedbackKind::Issue, id })?;
        (post.body, post.edited_at) = (body.to_owned(), Some(now));
        self.touch(key);
        Ok(())
    }

    pub fn request_review(&mut self, key: PrKey, reviewer: &Reviewer) -> PortResult<()> {
        if let Reviewer::Account(Author { login, bot: false }) = reviewer {
            if login.eq_ignore_ascii_case(&self[key].author) {
                return Err(PortError::refused("Review cannot be requested from the author."));
            }
            if !self.repos[key.repo].can_write(login) {
                return Err(PortError::refused(
                    "Reviews may only be requested from collaborators.",
                ));
            }
        }
        if !self[key].requested.contains(reviewer) {
            self.touch(key).requested.push(reviewer.clone());
        }
        Ok(())
    }

    pub fn clear_draft(&mut self, key: PrKey, by: &str) {
        if std::mem::take(&mut self[key].draft) {
            self.record(key, by, HappeningKind::DraftCleared);
        }
    }

    pub fn enqueue(&mut self, key: PrKey, by: &str) {
        if std::mem::replace(&mut self[key].queued, true) {
            return;
        }
        let (head, tip) = (self[key].head.clone(), self.base_or_first_tip(key));
        let message = format!("Merge group {} of #{}", self[key].timeline.len(), key.number);
        let tree = self.commits.merge(&tip, &head).0;
        let group = self.commit(vec![tip, head], tree, &message, by);
        self.commits.copy_into(&mut self.repos[key.repo].published, &group);
        self[key].group = Some(group);
        self.record(key, by, HappeningKind::Enqueued);
    }

    pub fn dequeue(&mut self, key: PrKey, cause: RemovalCause) {
        if std::mem::take(&mut self[key].queued) {
            let reason = match cause {
                RemovalCause::Merged => "MERGE",
                RemovalCause::Withdrawn => "MANUAL",
                RemovalCause::Evicted => "CI_FAILURE",
            };
            let removal = Removal { cause, reason: reason.into(), group: self[key].group.clone() };
            self.record(key, QUEUE, HappeningKind::Dequeued(removal));
        }
    }

    /// Squashes it into its base, whatever the rules say.
    pub fn squash(&mut self, key: PrKey, by: &str) -> Sha {
        let (pr, tip) = (&self[key], self.base_or_first_tip(key));
        let (base, message) = (pr.base.clone(), format!("{} (#{})", pr.title, pr.number));
        let tree = self.commits.merge(&tip, &pr.head).0;
        let sha = self.commit(vec![tip], tree, &message, by);
        self.end_pr(key, PrState::Merged);
        self.push(key.repo, &base, &sha, Some(by));
        sha
    }

    /// workon's merge or, with `queue`, its entry into the queue. Every method squashes.
    pub fn land(&mut self, key: PrKey, head: &Sha, queue: bool) -> PortResult<Pinned> {
        let pr = &self[key];
        let rules = self.repos[key.repo].rules.get(&pr.base);
        let obstructed = match self.merge_state(key) {
            "BLOCKED" => true,
            // A queue brings the base in by itself.
            "BEHIND" => !queue,
            _ => self.conflicts(key),
        };
        if pr.head != *head {
            return Ok(Pinned::Moved);
        } else if pr.state != PrState::Open || pr.draft || obstructed {
            return Err(PortError::refused("Pull Request is not mergeable"));
        } else if let Some(refusal) = &self.repos[key.repo].merge_refusal {
            return Err(PortError::refused(refusal));
        } else if queue != rules.is_some_and(|rules| rules.merge_queue) {
            return Err(PortError::refused("That is not how this base takes changes"));
        }
        match queue {
            true => self.enqueue(key, ROBOT),
            false => drop(self.squash(key, ROBOT)),
        }
        Ok(Pinned::Done)
    }

    fn base_or_first_tip(&self, key: PrKey) -> Sha {
        self.base_tip(key).unwrap_or(&self[key].first_base_tip).clone()
    }
}
