//! The checks on where workon came to rest: all is done, or a person knows that it is their turn.

use workon_core::{
    facts::{PrState, RemovalCause},
    policy::Mode,
};

use super::{
    Stance,
    checks::Case,
    message::{APPROVE_AGAIN, Message},
    remarks,
    truth::{AsOf, PrTruth, Truth, our_posts},
    witness::Effect,
};
use crate::{
    Port, PushRecord,
    history::{
        Reviewer::{self, Colleague, Operator, Stranger},
        Venue,
    },
};

const NOW: AsOf = AsOf::END;
/// How often a branch that is merely behind is synced while no person does anything.
const SYNCS: usize = 3;

impl Case<'_> {
    pub fn left_undone(&self) -> Option<String> {
        let pr = self.now.pr.as_ref().filter(|pr| !pr.queued && !self.is_evicted_and_told(pr))?;
        // The world does not show whether the agent has had its say on what gets no reply, and
        // neither does a new store know.
        let may_be_stuck = pr.state == PrState::Open
            && (self.journal.stores_lost > 0
                || pr.buried.values().any(|remarks| !remarks.is_empty())
                || self.was_passed_over(pr)
                || self.opinions(NOW).any(|it| it.stance == Stance::Muses))
            && self.open_escalations().any(|(message, _)| message.stops_feedback());
        if self.now.withdrawn || may_be_stuck {
            return None;
        }
        let due = pr.state != PrState::Open || pr.flaw().is_none();
        if pr.flaw().is_none() && self.must_merge(pr) {
            return Some(format!("#{} is approved, and was not merged", pr.number));
        }
        let told = match pr.state {
            PrState::Open if self.is_knowingly_held(pr) => true,
            PrState::Open if self.journal.setting.mode != Mode::Bots => self.is_with_reviewers(pr),
            _ => self.is_announced(pr),
        };
        if due && !told {
            return Some(format!("#{} is at rest, {:?}, and nobody was told", pr.number, pr.state));
        }
        let state = &self.now.ticket_state;
        // A move that the tracker applies late undoes those that were sent after it.
        let moves = self.journal.moments.iter().filter(|it| it.call.is(Port::Tracker, "update"));
        let is_misplaced = pr.is_delivered() != (state == "Delivered")
            && moves.is_sorted_by_key(|it| it.call.index);
        (matches!(pr.state, PrState::Merged(_)) && is_misplaced).then(|| {
            format!("#{} is merged into {}, and the ticket is {state}", pr.number, pr.base)
        })
    }

    pub fn silently_stuck(&self) -> Option<String> {
        let flaw = match &self.now.pr {
            None => "there is no pull request".into(),
            Some(pr) if pr.lags && self.is_out_of_syncs() => return None,
            Some(pr) if !pr.unanswered.is_empty() && self.are_requests_shown() => return None,
            Some(pr) => pr.flaw().filter(|_| pr.state == PrState::Open && !pr.queued)?,
        };
        let silent = !self.now.withdrawn && self.open_escalations().next().is_none();
        silent.then(|| format!("workon came to rest without telling anyone that {flaw}"))
    }

    /// The problems that a person was told of, and has not answered.
    pub fn open_escalations(&self) -> impl Iterator<Item = (Message<'_>, &Truth)> {
        self.told().filter(|(message, then)| match message {
            _ if message.is_about_spending() => then.go_aheads == self.now.go_aheads,
            // No answer makes a check finish.
            Message::Escalation(text) if text.contains("CI has not finished") => true,
            Message::Escalation(_) => {
                (then.answers, &then.description) == (self.now.answers, &self.now.description)
            }
            _ => false,
        })
    }

    /// Whether the ticket was told that the pull request converged, or ended, as it now is.
    pub fn is_announced(&self, pr: &PrTruth) -> bool {
        self.journal.moments.iter().any(|moment| {
            let Effect::Told(text) = &moment.effect else { return false };
            let mut thens = moment.sent.iter().filter_map(|truth| truth.pr.as_ref());
            thens.any(|then| match Message::read(text) {
                Message::Merged | Message::Closed => then.state == pr.state,
                Message::Converged if pr.state == PrState::Open => {
                    self.change(&then.head) == self.change(&pr.head)
                        || self.is_same_change(&then.head, &pr.head)
                        || self.journal.setting.rebase
                            && self.state.commits.is_ancestor(&pr.head, &then.head)
                }
                _ => false,
            })
        })
    }

    /// Whether reviews that nothing has overtaken leave workon no reason not to merge.
    fn must_merge(&self, pr: &PrTruth) -> bool {
        let (setting, repo) = (self.journal.setting, &self.state.repos[0]);
        let was_stuck = self.told().any(|(message, _)| message.stops_feedback());
        let stands = |by| {
            let last =
                self.verdicts(by, NOW).next_back().filter(|it| it.stance == Stance::Approves);
            last.is_some_and(|approval| {
                let mut since = repo.pushes[approval.pushes..].iter();
                // Feedback on the ticket may still have been open when the approval was seen.
                let doubts = self.opinions(NOW).any(|it| match it.stance {
                    Stance::Remarks(_) | Stance::Holds if it.at >= approval.at => true,
                    Stance::Remarks(_) => it.venue == Venue::Ticket && !approval.all_answered,
                    // As the answer to an escalation, it guides the run that the approval never saw.
                    Stance::Muses | Stance::LetsGo | Stance::Urges if was_stuck => {
                        it.venue == Venue::Ticket && !approval.all_answered
                    }
                    Stance::Holds => it.venue == Venue::Ticket,
                    _ => false,
                });
                !doubts
                    && since.all(|push| {
                        push.branch != self.state[pr.key()].branch
                            || push.by.is_none()
                                && self.has_task(&push.new, "merge-base")
                                && !setting.rebase
                    })
            })
        };
        let is_free = !pr.draft && pr.retargets == 0 && pr.bar.is_none() && pr.rule.is_none();
        // A new store dates the head by its commit, which seems older to a forge that is ahead.
        let cannot_date = self.journal.stores_lost > 0 && setting.quirks.forge_ahead > 0;
        let taken_out = pr.removals.contains(&RemovalCause::Withdrawn)
            || cannot_date && self.removals(pr).next_back() == Some(RemovalCause::Withdrawn);
        (setting.merges && !setting.undecided && is_free && !taken_out)
            && !self.seems_held()
            && !self.owes_a_reply(pr)
            && self.is_agreed(NOW, stands)
    }

    /// Whether a run was given a remark as feedback, and no reply quotes it. That the remark also
    /// reached the agent as an answer to an escalation does not settle it.
    fn was_passed_over(&self, pr: &PrTruth) -> bool {
        let mut given = self.journal.moments.iter().flat_map(|it| &it.truth.ran_for.1);
        given.any(|remark| !pr.answered.contains(remark))
    }

    /// Whether a reply is refused, and people know. It is owed even in a thread that they resolved.
    fn owes_a_reply(&self, pr: &PrTruth) -> bool {
        let is_why = |it| matches!(it, Message::Held(why) if why.contains("could not be posted"));
        let in_threads = self.state[pr.key()].threads.iter().flat_map(|it| &it.comments);
        let mut said = in_threads.flat_map(|post| remarks(&post.body));
        self.state[pr.key()].own_review_pending
            && said.any(|remark| !pr.answered.iter().any(|it| it == remark))
            && self.told().any(|(message, _)| is_why(message))
    }

    /// Whether a person holds it, or has been told what does.
    fn is_knowingly_held(&self, pr: &PrTruth) -> bool {
        let told = self.told().any(|(message, then)| {
            let then = then.pr.as_ref().filter(|it| self.is_same_change(&it.head, &pr.head));
            matches!(message, Message::Held(_)) && (then.is_some() || pr.bar.is_some())
        });
        let asked = our_posts(&self.state[pr.key()]).any(|post| post.contains(APPROVE_AGAIN));
        let has_reviewed = |by| {
            let last = self.verdicts(by, NOW).next_back();
            let is_to_it = |push: &PushRecord| push.branch == self.state[pr.key()].branch;
            last.is_some_and(|it| {
                it.stance == Stance::Approves
                    && !self.state.repos[0].pushes[it.pushes..].iter().any(is_to_it)
            })
        };
        let is_approved = self.is_agreed(NOW, has_reviewed) && pr.retargets == 0;
        let is_held = pr.bar.is_some() || self.seems_held();
        let stalls = self.journal.setting.merges && is_approved && !pr.draft;
        let opposed = self.journal.setting.mode == Mode::Bots && self.is_opposed(NOW);
        let cannot_reply = self.state[pr.key()].own_review_pending
            && self.told().any(|it| matches!(it.0, Message::Unanswerable(_)));
        let was_refused = self.open_escalations().any(|(message, then)| {
            matches!(message, Message::Escalation(it) if it.contains("could not be merged"))
                && then.pr.as_ref().is_some_and(|it| it.head == pr.head)
        });
        told || asked || was_refused || cannot_reply || opposed || is_held && !stalls
    }

    /// Whether, with people reviewing, one of them knows that it is their turn.
    fn is_with_reviewers(&self, pr: &PrTruth) -> bool {
        let last_word = self.verdicts(Operator, NOW).rfind(|it| it.stance != Stance::Urges);
        let last_word = last_word.map_or(0, |it| it.calls);
        let engaged = self.engagements().last().is_some_and(|it| it.call.index >= last_word);
        let is_asked = |who: Reviewer| {
            self.state[pr.key()].requested.iter().any(|it| it.name() == who.login())
        };
        let approves = |by| self.approves(by, pr, NOW);
        let with_others = self.journal.setting.mode == Mode::Team && pr.draft
            || is_asked(Colleague)
            || self.objects(Stranger, NOW)
            || self
                .verdicts(Colleague, NOW)
                .next_back()
                .is_some_and(|it| it.stance == Stance::Objects && it.head == pr.head)
            || self.removals(pr).next_back() == Some(RemovalCause::Withdrawn)
            || self.is_agreed(NOW, approves) && self.is_announced(pr);
        engaged || is_asked(Operator) || approves(Operator) && with_others
    }

    /// Whether the merge queue has thrown it out, and it is left to a person who knows.
    fn is_evicted_and_told(&self, pr: &PrTruth) -> bool {
        let evicted = self.removals(pr).any(|cause| cause == RemovalCause::Evicted);
        pr.state == PrState::Open && evicted && self.open_escalations().next().is_some()
    }

    fn is_out_of_syncs(&self) -> bool {
        let heard =
            self.opinions(NOW).rfind(|it| it.stance == Stance::Approves && it.by != Stranger);
        let since =
            self.pushes().filter(|(_, it)| heard.is_none_or(|at| it.call.index >= at.calls));
        since.count() >= SYNCS
    }

    /// Why it has left the merge queue, at any head.
    fn removals(&self, pr: &PrTruth) -> impl DoubleEndedIterator<Item = RemovalCause> {
        self.state[pr.key()].timeline.iter().filter_map(|it| Some(it.removal()?.cause))
    }
}
