//! The little of one item that a driver keeps in memory.

use super::{Order, batches::PrKey, timing::LanePlace};
use crate::{
    Look, Timestamp,
    facts::{Mergeability, Mergeable, Outline},
    id::{Branch, ItemId, NodeId, PrNumber, RepoId, RepoSlug, Sha, TicketId},
    item::{Alias, BaseInterest, Party, REOPEN_WINDOW, WaitsFor},
    log::PrStatus,
    policy::Policy,
    ports::{Record, Revision},
    rules::roles::Claim,
};

/// How many polls the forge gets to work out a conflict before git is asked.
const PATIENCE: u8 = 6;

/// What a driver owes an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Duty {
    Drive,
    /// Stopped, or another owner's: only its teardown, and a command that resumes it.
    Finalize,
    /// Nothing, though it takes up room in its repository.
    Count,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub name: Alias,
    pub revision: Revision,
    pub duty: Duty,
    pub home: Option<NodeId>,
    party: Party,
    pub wait: WaitsFor,
    pub due: Option<Timestamp>,
    pub blocked: bool,
    pub torn_down: bool,
    /// Whether a change to its ticket could call for anything.
    pub hears_ticket: bool,
    pub stopped: bool,
    forgotten: bool,
    pub max_builds: Option<usize>,
    pub building_until: Option<Timestamp>,
    pub pr: Option<WatchedPr>,
    pub ticket: Option<WatchedTicket>,
    status: Option<PrStatus>,
    pub unstored: Unstored,
}

#[derive(Debug)]
pub(super) struct WatchedPr {
    pub repo: RepoId,
    pub slug: RepoSlug,
    pub number: PrNumber,
    pub head: Sha,
    pub base: Branch,
    pub outline: Option<Outline>,
    /// The base tip that it was last judged against.
    pub base_tip: Option<Sha>,
    pub base_interest: BaseInterest,
    pub checks_unsettled: bool,
    /// Whether a +1 or a word on the ticket could approve it.
    pub wants_go_ahead: bool,
    /// Whether workon's account opened it.
    pub ours: bool,
    pub heard: FeedNews,
}

impl WatchedPr {
    pub fn key(&self) -> PrKey {
        (self.repo.clone(), self.number)
    }
}

/// What feeds have said of a pull request. It outlasts looks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct FeedNews {
    /// When a batch last asked about it.
    pub asked_at: Option<Timestamp>,
    /// Whether that batch could not read it.
    pub is_missing: bool,
    /// The newest time of change that the account's list gave.
    pub listed: Option<Timestamp>,
    /// The newest that a batch gave, and whether it has done so twice.
    last_change: Option<(Timestamp, bool)>,
}

#[derive(Debug)]
pub(super) struct WatchedTicket {
    pub id: TicketId,
    pub claim: Claim,
    /// Whether a withdrawal would be no news.
    pub is_let_go: bool,
    /// Its time of last change, as last read.
    pub updated_at: Option<Timestamp>,
}

/// What has happened since it was stored, which only this driver knows.
#[derive(Debug, Default)]
pub(super) struct Unstored {
    /// A feed or a webhook says that it changed.
    pub wake: Option<Timestamp>,
    /// How often one has said so.
    pub news: u64,
    /// The time of change that a feed gave, where that is the only reason to wake it.
    changed_at: Option<Timestamp>,
    /// The newest times of change that feeds gave, which the next look's reads must reach.
    pub pr_changed_at: Option<Timestamp>,
    pub ticket_changed_at: Option<Timestamp>,
    pub ticket_changed: bool,
    /// A feed says that its ticket was withdrawn.
    pub withdrawn: bool,
    pub retry: Option<Timestamp>,
    pub signals: Vec<Revision>,
    /// The base moved, and being behind matters.
    pub wants_turn: bool,
    /// It was woken for a free slot or build, and has not taken it yet.
    pub called: bool,
    pub not_called_before: Option<Timestamp>,
    /// How many more polls to wait for the forge's word on a conflict.
    pub patience: Option<u8>,
    pub look: Option<Looking>,
    /// Where the queue has it.
    pub queued: LanePlace,
    pub queued_for_slot: Option<(bool, Revision)>,
}

#[derive(Debug)]
pub(super) struct Looking {
    pub revision: Revision,
    pub ticket_changed: bool,
    pub pr_changed_at: Option<Timestamp>,
    pub ticket_changed_at: Option<Timestamp>,
    pub signals: Vec<Revision>,
}

impl Entry {
    pub const CONDITIONS: [&str; 6] =
        ["working", "waiting", "queued", "blocked", "stopped", "closed"];

    pub fn new(
        record: Record,
        duty: Duty,
        before: Option<Self>,
        policy: &Policy,
        now: Timestamp,
    ) -> Self {
        let Record { mut item, control, revision } = record;
        item.obey(&control);
        let (torn_down, attention) = (item.is_torn_down(), &item.attention);
        let status = item.life.pr().map(|pr| pr.status);
        let is_recent =
            attention.outline.as_ref().is_some_and(|it| now < it.updated_at + REOPEN_WINDOW);
        let reopenable = is_recent && status == Some(PrStatus::Abandoned);
        let is_mine = duty != Duty::Count && policy.owner.as_ref() == Some(&control.owner);
        let may_go_on = is_recent && item.may_go_on() && control.stopped.is_none();
        let pr = item.life.pr().filter(|_| (!torn_down || reopenable) && !control.forgotten);
        let known = before.as_ref().and_then(|before| before.pr.as_ref());
        let pr = pr.map(|pr| WatchedPr {
            repo: pr.repo.id.clone(),
            slug: pr.repo.slug.clone(),
            number: pr.at.number,
            head: pr.head.sha.clone(),
            base: pr.base.clone(),
            outline: attention.outline.clone(),
            base_tip: attention.base_tip.clone(),
            base_interest: attention.base_interest,
            checks_unsettled: attention.checks_unsettled,
            wants_go_ahead: pr.review.wants_go_ahead,
            ours: pr.ours,
            heard: (known.filter(|it| it.repo == pr.repo.id && it.number == pr.at.number))
                .map(|it| it.heard)
                .unwrap_or_default(),
        });
        let ticket = item.ticket.as_ref().filter(|_| !control.forgotten);

        let mut unstored = before.map(|before| before.unstored).unwrap_or_default();
        unstored.called &= matches!(attention.wait, WaitsFor::AgentSlot | WaitsFor::BuildTurn)
            || unstored.wants_turn;
        unstored.ticket_changed |= ticket.is_some_and(|it| it.id.is_none() || it.holder.is_none());
        let mut entry = Self {
            name: item.lookup(),
            revision,
            duty,
            home: item.files.node.clone(),
            party: item.party(&control),
            wait: if torn_down { WaitsFor::Over } else { attention.wait },
            due: attention.due,
            blocked: !item.blocks.is_empty(),
            torn_down,
            hears_ticket: is_mine && (!torn_down || may_go_on),
            stopped: control.stopped.is_some() || item.withdrawn().is_some(),
            forgotten: control.forgotten,
            max_builds: item.repo_policy(policy).map(|repo| repo.max_builds),
            building_until: item.building_until(&control, policy),
            pr,
            ticket: ticket.and_then(|it| {
                Some(WatchedTicket {
                    id: it.id.clone()?,
                    claim: item.claim(),
                    // The teardown's own move of the ticket must not interrupt it.
                    is_let_go: it.withdrawn.is_some() || item.life.teardown().is_some(),
                    updated_at: it.updated_at,
                })
            }),
            status,
            unstored,
        };
        if entry.unstored.changed_at.is_some_and(|at| entry.has_seen(at)) {
            (entry.unstored.changed_at, entry.unstored.wake) = (None, None);
        }
        entry
    }

    /// Whether its last look saw all that changed up to that whole second.
    fn has_seen(&self, at: Timestamp) -> bool {
        let outline = self.pr.as_ref().and_then(|pr| pr.outline.as_ref());
        // An item that is driven, and was read within that second, has a timer to be read again.
        outline.is_some_and(|seen| {
            at < seen.updated_at
                || at == seen.updated_at && (!seen.fresh || self.is_active() && !self.stopped)
        })
    }

    /// Whether nothing can happen to it any more.
    pub fn is_finished(&self) -> bool {
        self.forgotten
            || self.torn_down && self.status == Some(PrStatus::Shipped) && !self.hears_ticket
    }

    pub fn is_active(&self) -> bool {
        self.duty == Duty::Drive && !self.torn_down
    }

    pub fn condition(&self) -> &'static str {
        let [working, waiting, queued, blocked, stopped, closed] = Self::CONDITIONS;
        match self.party {
            Party::Nobody => closed,
            _ if self.stopped => stopped,
            Party::Agent | Party::Workon => working,
            Party::Person if self.blocked => blocked,
            Party::Queue => queued,
            _ => waiting,
        }
    }

    /// When what is stored calls for a look, even if nothing changes.
    pub fn timer(&self) -> Option<Timestamp> {
        let ended = matches!(self.status, Some(PrStatus::Shipped | PrStatus::Abandoned));
        match (self.duty, self.wait) {
            (Duty::Count, _) | (_, WaitsFor::Over) => None,
            // Whoever began its teardown may be gone, and no feed will speak of it again.
            (Duty::Finalize, _) => ended.then(|| self.due.unwrap_or(Timestamp::MIN_UTC)),
            (Duty::Drive, WaitsFor::Nothing) => Some(Timestamp::MIN_UTC),
            (Duty::Drive, _) => self.due,
        }
    }

    /// When it next needs a look, and whether that is for a change rather than for a timer.
    pub fn next_look(&self) -> LanePlace {
        if self.duty == Duty::Count || self.is_finished() || self.unstored.look.is_some() {
            return None;
        }
        let timer = self.unstored.retry.or(self.timer());
        // Until its first look it is one of many; after one, it is in the middle of something.
        let going_on = self.wait == WaitsFor::Nothing
            && self.pr.as_ref().is_none_or(|pr| pr.outline.is_some());
        self.unstored.wake.map(|at| (true, at)).or(timer.map(|at| (going_on, at)))
    }

    pub fn wake(&mut self, at: Timestamp) {
        self.unstored.news += 1;
        self.unstored.changed_at = None;
        self.unstored.wake = Some(self.unstored.wake.map_or(at, |earlier| earlier.min(at)));
    }

    /// A feed gave this time of last change. A read whose own time is before `at_least` is stale.
    pub fn updated(&mut self, at: Timestamp, at_least: Timestamp, now: Timestamp) {
        if !self.has_seen(at) {
            let only_reason = self.unstored.wake.is_none() || self.unstored.changed_at.is_some();
            self.wake(now);
            self.unstored.changed_at = only_reason.then_some(at);
            self.unstored.pr_changed_at = self.unstored.pr_changed_at.max(Some(at_least));
        }
    }

    /// The same from a batch, which repeats it for ever. Tells whether the account's list owes it.
    ///
    /// Not every look stores what it saw, so a time counts only twice. The second time is for
    /// another change within the same second.
    pub fn last_change_is(&mut self, at: Timestamp, now: Timestamp) -> bool {
        let Some(WatchedPr { heard, ours, .. }) = &mut self.pr else { return false };
        let before = heard.last_change;
        heard.last_change = before.max(Some((at, before.is_some_and(|(it, _)| it == at))));
        let is_owed = *ours && before.is_some_and(|(it, _)| it < at);
        if heard.last_change != before {
            self.updated(at, at, now);
        }
        is_owed
    }

    /// A feed says that its ticket changed, perhaps with when. Tells whether that may be news.
    pub fn ticket_changed(&mut self, changed_at: Option<Timestamp>, wake_at: Timestamp) -> bool {
        let seen = self.ticket.as_ref().and_then(|ticket| ticket.updated_at);
        let is_news = changed_at.is_none() || changed_at > seen;
        if is_news {
            self.unstored.ticket_changed = true;
            self.unstored.ticket_changed_at = self.unstored.ticket_changed_at.max(changed_at);
            self.wake(wake_at);
        }
        is_news
    }

    /// Its base's tip is this now. Gives its pull request, if that is news to it.
    pub fn base_is(&mut self, tip: &Sha, now: Timestamp) -> Option<PrKey> {
        let pr = self.pr.as_mut().filter(|pr| pr.base_tip.as_ref().is_some_and(|it| it != tip))?;
        let key = pr.key();
        pr.base_tip = Some(tip.clone());
        if pr.outline.as_ref().is_some_and(|it| it.mergeable == Mergeable::Untold) {
            self.wake(now);
            return None;
        }
        self.unstored.patience.get_or_insert(PATIENCE);
        match pr.base_interest {
            BaseInterest::Any => self.wake(now),
            // While its checks run it would not be synced, and their end brings a look anyway.
            BaseInterest::Behind => self.unstored.wants_turn |= !pr.checks_unsettled,
            BaseInterest::Conflicts => {}
        }
        Some(key)
    }

    pub fn awaits_checks(&self) -> bool {
        self.is_active() && self.pr.as_ref().is_some_and(|pr| pr.checks_unsettled)
    }

    pub fn awaits_mergeability(&self) -> bool {
        self.is_active() && self.unstored.patience.is_some()
    }

    pub fn wants_go_ahead(&self) -> bool {
        self.is_active() && self.pr.as_ref().is_some_and(|pr| pr.wants_go_ahead)
    }

    pub fn wants_turn(&self) -> bool {
        self.is_active() && (self.wait == WaitsFor::BuildTurn || self.unstored.wants_turn)
    }

    pub fn mergeability_is(&mut self, found: Mergeability, now: Timestamp) {
        let patience =
            self.unstored.patience.take().filter(|_| found.mergeable == Mergeable::Unknown);
        self.unstored.patience = patience.and_then(|polls| polls.checked_sub(1));
        if self.is_newly_conflicting(found) || self.is_active() && patience == Some(0) {
            self.wake(now);
        }
    }

    /// Takes in whether it must be brought up to date, and tells whether a conflict calls for a look.
    fn is_newly_conflicting(&mut self, found: Mergeability) -> bool {
        let Some(pr) = &self.pr else { return false };
        let seen = pr.outline.as_ref();
        self.unstored.wants_turn |= found.must_update
            && !self.stopped
            && !pr.checks_unsettled
            && !self.blocked
            && !seen.is_some_and(|it| it.must_update);
        let was_known = seen.is_some_and(|it| it.mergeable == Mergeable::Conflicting);
        self.is_active() && found.mergeable == Mergeable::Conflicting && !was_known
    }

    pub fn outline_is(&mut self, outline: Outline, now: Timestamp) {
        let conflicts = self.is_newly_conflicting((&outline).into());
        let Some(pr) = &mut self.pr else { return };
        let changed = pr.outline.as_ref().is_none_or(|seen| {
            seen.digest != outline.digest || seen.updated_at < outline.updated_at
        });
        if changed || conflicts {
            // Another owner's item is never stored from here, so this is all that remembers it.
            self.unstored.pr_changed_at = self.unstored.pr_changed_at.max(Some(outline.updated_at));
            pr.outline = Some(outline);
            self.wake(now);
        }
    }

    pub fn start_look(
        &mut self,
        id: &ItemId,
        node: Option<NodeId>,
        has_ticket_feed: bool,
        unattended: bool,
    ) -> Order {
        let Unstored {
            pr_changed_at,
            ticket_changed_at,
            ticket_changed,
            withdrawn,
            signals,
            called,
            queued,
            queued_for_slot,
            ..
        } = std::mem::take(&mut self.unstored);
        let look = Look {
            ticket_unchanged: has_ticket_feed && !ticket_changed,
            revive: true,
            impatient: true,
            unattended,
            pr_changed_at,
            ticket_changed_at,
            ..Look::default()
        };
        let looking = Looking {
            revision: self.revision,
            ticket_changed,
            pr_changed_at,
            ticket_changed_at,
            signals,
        };
        self.unstored = Unstored {
            look: Some(looking),
            called,
            queued,
            queued_for_slot,
            ..Unstored::default()
        };
        Order::Look { item: id.clone(), name: self.name.clone(), look, node, supersedes: withdrawn }
    }
}
