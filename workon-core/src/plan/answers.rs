//! Taking in what a batch found.

use std::iter::zip;

use super::{
    Plan,
    batches::{Answers, Batch, PrKey, Topic},
    entry::Entry,
};
use crate::{
    Timestamp,
    facts::{LastChange, Mergeability, Outline},
    ports::PortResult,
};

impl Plan {
    pub(super) fn answered(&mut self, batch: Batch, result: PortResult<Answers>, now: Timestamp) {
        let Batch { keys, group, topic, .. } = batch;
        let Some(group) = self.groups.get_mut(&group) else { return };
        let answers = group.beat.obey_limit(result);
        let backlog = group.backlog(topic);
        backlog.finish(answers.is_some());
        match answers {
            None if matches!(topic, Topic::WaitHints | Topic::Waits | Topic::HookedWaits) => {
                keys.iter().for_each(|(repo, _)| self.not_counted(repo));
            }
            // The next round covers it.
            None if topic == Topic::BaseHints => {}
            None => keys.into_iter().for_each(|key| backlog.add(key)),
            Some(Answers::LastChanges(all)) => {
                self.each_found(keys, all, topic, now, Self::last_change_is);
            }
            Some(Answers::Mergeability(all)) => {
                self.each_found(keys, all, topic, now, Self::mergeability_is);
            }
            Some(Answers::Outlines(all)) => {
                self.each_found(keys, all, topic, now, Self::outline_is)
            }
            Some(Answers::CheckCounts(all)) => {
                let found = zip(keys, all).filter_map(|(key, it)| Some((key, it?)));
                found.for_each(|(key, it)| self.counted(&key, &it, topic != Topic::WaitHints, now));
            }
        }
    }

    /// One that could not be read gets a look, which says why. It gets another only by a sweep.
    fn each_found<T>(
        &mut self,
        keys: Vec<PrKey>,
        answers: Vec<Option<T>>,
        topic: Topic,
        now: Timestamp,
        take_in: fn(&mut Self, PrKey, T, Timestamp),
    ) {
        for (key, answer) in zip(keys, answers) {
            self.edit_pr(&key, |entry| {
                let Some(heard) = entry.pr.as_mut().map(|pr| &mut pr.heard) else { return };
                heard.asked_at = Some(now);
                let was_missing = std::mem::replace(&mut heard.is_missing, answer.is_none());
                if answer.is_none() && (!was_missing || topic == Topic::Sweep) {
                    entry.wake(now);
                }
            });
            answer.into_iter().for_each(|it| take_in(self, key.clone(), it, now));
        }
    }

    fn last_change_is(&mut self, key: PrKey, change: LastChange, now: Timestamp) {
        let is_owed = self.edit_pr(&key, |entry| entry.last_change_is(change.updated_at, now));
        if let Some(group) = self.group_of(&key.0).filter(|_| is_owed) {
            group.own.expect(key.clone(), change.updated_at, now);
        }
        if let Some((base, tip)) = change.base {
            self.tip_is(&key.0, &base, &tip, now);
        }
    }

    fn mergeability_is(&mut self, key: PrKey, found: Mergeability, now: Timestamp) {
        let asks_again = self.edit_pr(&key, |entry: &mut Entry| {
            // A look that is under way has yet to store what it saw.
            if entry.unstored.look.is_none() {
                entry.mergeability_is(found, now);
            }
            entry.awaits_mergeability()
        });
        if let Some(group) = self.group_of(&key.0).filter(|_| asks_again) {
            group.backlog(Topic::Conflicts).put_off(key);
        }
    }

    fn outline_is(&mut self, key: PrKey, outline: Outline, now: Timestamp) {
        if self.repos.get_mut(&key.0).is_some_and(|it| it.waits.is_stirred_by(key.1, &outline)) {
            self.ask(Topic::WaitHints, key.clone());
        }
        self.edit_pr(&key, |entry| entry.outline_is(outline, now));
    }
}
