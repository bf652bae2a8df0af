//! What people have said for and against a merge.

use workon_core::{
    Timestamp,
    id::{Branch, Sha},
    policy::Mode,
};

use super::{
    checks::Case,
    remarks,
    truth::{AsOf, PrTruth},
};
use crate::history::{
    Reviewer::{self, Colleague, Operator, Stranger},
    Venue,
};

/// What someone said of the pull request as it then was.
pub(super) struct Opinion {
    pub by: Reviewer,
    pub stance: Stance,
    pub venue: Venue,
    pub head: Sha,
    pub base: Branch,
    pub at: Timestamp,
    /// When a read could first show it.
    pub shown_at: Timestamp,
    /// How many port calls came before it.
    pub calls: usize,
    /// How many pushes did, to any branch.
    pub pushes: usize,
    /// Whether every request had been answered.
    pub all_answered: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Stance {
    Approves,
    /// An approval that names no commit, which workon may have to ask for again.
    Nods,
    Objects,
    /// Asks not to merge yet.
    Holds,
    /// A go-ahead that approves nothing.
    LetsGo,
    /// The operator's go-ahead, which nobody need have asked for, and which may count as an approval.
    Urges,
    /// Gives this piece of feedback.
    Remarks(String),
    /// Says something that takes an agent's run, and gets no reply.
    Muses,
    Chats,
}

impl Stance {
    pub fn remarking(text: &str) -> Self {
        Self::Remarks(remarks(text).collect())
    }
}

impl Opinion {
    pub fn is_approval(&self) -> bool {
        self.by != Stranger
            && matches!(self.stance, Stance::Approves | Stance::Nods | Stance::Urges)
    }
}

impl Case<'_> {
    /// Whether those whom the mode needs approve, and nobody objects.
    pub fn is_agreed(&self, as_of: AsOf, approves: impl Fn(Reviewer) -> bool) -> bool {
        let approved = match self.journal.setting.mode {
            Mode::Solo => approves(Operator),
            Mode::Team => approves(Operator) && approves(Colleague),
            Mode::Bots => approves(Operator) || approves(Colleague),
        };
        approved && !self.is_opposed(as_of)
    }

    pub fn approves(&self, by: Reviewer, pr: &PrTruth, as_of: AsOf) -> bool {
        let standing = self.verdicts(by, as_of).rev().take_while(|it| it.is_approval());
        standing.filter(|it| it.base == pr.base || it.stance != Stance::Approves).any(|it| {
            let change = self.change(&pr.head);
            self.change(&it.head) == change
                // A nod answers for the head that workon last saw, which a rewind can bring back.
                || it.stance != Stance::Approves && self.state.commits.is_ancestor(change, &it.head)
                || self.journal.setting.rebase && self.is_same_change(&it.head, &pr.head)
        })
    }

    /// Whether anyone's request for changes stands.
    pub fn is_opposed(&self, as_of: AsOf) -> bool {
        [Operator, Colleague, Stranger].into_iter().any(|by| self.objects(by, as_of))
    }

    pub fn objects(&self, by: Reviewer, as_of: AsOf) -> bool {
        self.verdicts(by, as_of).next_back().is_some_and(|it| it.stance == Stance::Objects)
    }

    /// Who has asked not to merge yet, and has neither approved nor given a go-ahead since.
    pub fn holder(&self, as_of: AsOf) -> Option<Reviewer> {
        [Operator, Colleague].into_iter().find(|&by| {
            let theirs = self.opinions(as_of).filter(|it| it.by == by).rev();
            let mut since =
                theirs.take_while(|it| !it.is_approval() && it.stance != Stance::LetsGo);
            since.any(|it| it.stance == Stance::Holds)
        })
    }

    /// The same, for all that workon can tell: only the operator is known on both services.
    pub fn seems_held(&self) -> bool {
        let all = || self.opinions(AsOf::END);
        all().filter(|it| it.stance == Stance::Holds).any(|hold| {
            let theirs = all().filter(|it| it.by == hold.by && it.at > hold.at);
            let mut known = theirs.filter(|it| it.by == Operator || it.venue == hold.venue);
            !known.any(|it| matches!(it.stance, Stance::Approves | Stance::Urges | Stance::LetsGo))
        })
    }

    /// Feedback that came with or after the newest approval, and that the agent had an answer to.
    pub fn late_feedback(&self, pr: &PrTruth, as_of: AsOf) -> Option<&str> {
        let approval = self.opinions(as_of).rfind(|it| it.is_approval())?;
        self.opinions(as_of).find_map(|it| match &it.stance {
            // On the ticket it may have been dealt with before any read could show the approval.
            _ if it.venue != approval.venue && it.shown_at < approval.shown_at => None,
            Stance::Remarks(remark) if it.at >= approval.at && pr.answered.contains(remark) => {
                Some(remark.as_str())
            }
            _ => None,
        })
    }

    /// Someone's approvals and objections, oldest first.
    pub fn verdicts(&self, by: Reviewer, as_of: AsOf) -> impl DoubleEndedIterator<Item = &Opinion> {
        let is_verdict = |it: &Opinion| {
            it.is_approval() || matches!(it.stance, Stance::Objects | Stance::Approves)
        };
        self.opinions(as_of).filter(move |it| it.by == by && is_verdict(it))
    }

    /// All that anyone had said, oldest first.
    pub fn opinions(&self, as_of: AsOf) -> impl DoubleEndedIterator<Item = &Opinion> {
        let known = move |it: &&Opinion| {
            let shown_by = if it.venue == Venue::Pr { as_of.on_pr_by } else { as_of.on_ticket_by };
            it.calls <= as_of.call && it.shown_at <= shown_by
        };
        self.journal.opinions.iter().filter(known)
    }
}
