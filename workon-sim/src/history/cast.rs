//! The people and bots of a history, and the events that their deeds cause.

use std::{collections::VecDeque, time::Duration};

use workon_core::{
    event::{Event, EventKind, PrEvent},
    facts::{PrState, Reaction, ReviewState},
    policy::Mode,
};

use super::{
    Author, BaseMove, Behaviour, Deed, Nod, Place, Reviewer, Setting,
    programs::{BASE_CI, CI, CONTESTED, aside, job},
};
use crate::{
    CODEX, PostHandle, PrHandle, ROBOT, TicketHandle, World,
    invariants::{ENGAGEMENT, Opinion, REMARK, Stance, UNTRUSTED},
};

pub(super) struct Cast {
    pub world: World,
    pub ticket: TicketHandle,
    pub setting: Setting,
    pub behaviours: VecDeque<Behaviour>,
    pub meanwhile: Vec<Deed>,
    pub late: Vec<Event>,
    pub opinions: Vec<Opinion>,
    /// People's remarks, each with its number.
    editable: Vec<(usize, PostHandle)>,
    deeds: usize,
}

impl Cast {
    pub fn new(world: &World, setting: Setting) -> Self {
        let description = format!("Take a code at the checkout.{}", aside(setting));
        Self {
            world: world.clone(),
            ticket: world.ticket("Add discount codes").describe(&description).label("workon"),
            setting,
            behaviours: VecDeque::new(),
            meanwhile: Vec::new(),
            late: Vec::new(),
            opinions: Vec::new(),
            editable: Vec::new(),
            deeds: 0,
        }
    }

    pub fn pr(&self) -> Option<PrHandle> {
        self.world.repo().prs().pop()
    }

    pub fn event(&self, kind: EventKind) -> Event {
        Event { ticket: self.ticket.key(), ts: self.world.now().into(), kind }
    }

    pub fn pr_event(&self, kind: PrEvent) -> Option<Event> {
        Some(self.event(EventKind::Pr(kind, self.pr()?.pr_ref())))
    }

    /// Does the deed if it can be done, and gives its event if it has one.
    pub fn perform(&mut self, deed: Deed) -> Option<Event> {
        // The forge cannot tell two edits in one second apart.
        self.world.advance(Duration::from_secs(1));
        self.deeds += 1;
        let (nth, aside) = (self.deeds, aside(self.setting));
        self.pr().inspect(|pr| _ = pr.set_mergeability_known(!self.setting.undecided));
        match deed {
            Deed::Answer => drop(self.ticket.comment("ana", &format!("Try again.{aside}"))),
            Deed::Heckle => drop(self.ticket.comment("mallory", UNTRUSTED)),
            Deed::Base(change) => {
                let own = (&*format!("base/{nth}.txt"), "moved\n");
                let other = match change {
                    BaseMove::Clean => (BASE_CI, "Green"),
                    BaseMove::Red => (BASE_CI, "Red"),
                    BaseMove::Conflicting => (CONTESTED, &*format!("theirs {nth}\n")),
                };
                self.world.repo().commit("main", &[own, other], "bo");
                return self.pr_event(PrEvent::BaseAdvanced);
            }
            _ => return self.on_pr(&self.pr()?, deed).and_then(|kind| self.pr_event(kind)),
        }
        None
    }

    fn on_pr(&mut self, pr: &PrHandle, deed: Deed) -> Option<PrEvent> {
        let (repo, facts, nth) = (pr.repo(), pr.facts(), self.deeds);
        let (branch, open) = (facts.branch.as_str(), facts.state == PrState::Open);
        match deed {
            Deed::Remark(author, place) => self.remark(pr, author, place)?,
            Deed::Edit(which) => {
                let (number, post) = pick(&self.editable, which)?;
                post.edit(&self.wording(*number));
            }
            Deed::Resolve(which) => drop(pick(&pr.threads(), which)?.resolve()),
            Deed::Approve(by) if open => {
                pr.approve(by.login());
                self.opine(pr, by, Stance::Approves);
            }
            Deed::Object(by) if open => {
                pr.review(by.login(), ReviewState::ChangesRequested, "");
                self.opine(pr, by, Stance::Objects);
            }
            Deed::Nod(way) if open => self.nod(pr, way)?,
            Deed::ClearDraft if open && facts.draft => {
                pr.clear_draft(Reviewer::Operator.login());
                if self.setting.mode == Mode::Team {
                    self.opine(pr, Reviewer::Operator, Stance::Nods);
                }
            }
            Deed::Push(build) | Deed::BotPush(build) if open => {
                let pusher = if deed == Deed::Push(build) { "ana" } else { "pre-commit-ci[bot]" };
                let files =
                    [(&*format!("people/{nth}.txt"), "mine\n"), (CI, &format!("{build:?}"))];
                pr.commit(&files, pusher);
            }
            Deed::Reword if open => drop(repo.reword(branch, &format!("Reword {nth}"), "ana")),
            Deed::Rewind if open && facts.commits.len() > 1 => {
                repo.force_push(branch, &repo.parents(&facts.head)[0], "ana");
            }
            Deed::Evict(build) if facts.queued => {
                drop(pr.evict([job("test", build, self.setting)]))
            }
            Deed::Dequeue if facts.queued => drop(pr.set_queued(false)),
            Deed::Close if open => pr.close(),
            Deed::Reopen if matches!(facts.state, PrState::Closed(_)) => pr.reopen(),
            Deed::Merge if open && !self.world.state().conflicts(pr.key) => drop(pr.merge()),
            _ => return None,
        }
        Some(match deed {
            Deed::Remark(..) | Deed::Edit(_) | Deed::Resolve(_) => PrEvent::Comment,
            Deed::Push(_) | Deed::BotPush(_) | Deed::Reword | Deed::Rewind => PrEvent::Push,
            Deed::Evict(_) => PrEvent::CiFailure,
            Deed::Close => PrEvent::Closed,
            Deed::Merge => PrEvent::Merged,
            _ => PrEvent::ConvergenceCheck,
        })
    }

    fn remark(&mut self, pr: &PrHandle, author: Author, place: Place) -> Option<()> {
        let trusted = self.wording(self.deeds);
        let (login, text) = match author {
            Author::Bot => (CODEX, &*trusted),
            Author::Person => ("ana", &*trusted),
            Author::AccountHolder => (ROBOT, &*trusted),
            Author::Stranger => ("mallory", UNTRUSTED),
        };
        let post = match place {
            Place::Comment => pr.comment(login, text),
            Place::Review => pr.review(login, ReviewState::Commented, text),
            Place::NewThread | Place::LateThread => pr.thread(login, text).first(),
            Place::Thread(which) => pick(&pr.threads(), which)?.reply(login, text),
        };
        if place == Place::LateThread {
            post.backdate(Duration::from_secs(3600));
        }
        if matches!(author, Author::Person | Author::AccountHolder) {
            self.editable.push((self.deeds, post));
        }
        Some(())
    }

    fn nod(&mut self, pr: &PrHandle, way: Nod) -> Option<()> {
        let comments = pr.conversation().comments;
        let asked = comments.iter().rfind(|post| post.body.contains(ENGAGEMENT))?;
        let operator = if self.setting.shared { ROBOT } else { Reviewer::Operator.login() };
        match way {
            Nod::Thumb if !asked.thumbs_up.is_empty() => return None,
            Nod::Thumb => drop(pr.find_comment(asked.id).react(operator, Reaction::ThumbsUp)),
            Nod::Reply => drop(pr.comment(operator, "lgtm")),
            Nod::OnTicket => drop(self.ticket.comment(Reviewer::Operator.login(), "lgtm")),
        }
        self.opine(pr, Reviewer::Operator, Stance::Nods);
        Some(())
    }

    fn opine(&mut self, pr: &PrHandle, by: Reviewer, stance: Stance) {
        let (calls, pushes) = (self.world.gate().count(), pr.repo().all_pushes().len());
        self.opinions.push(Opinion { by, stance, head: pr.head(), calls, pushes });
    }

    fn wording(&self, number: usize) -> String {
        format!("{REMARK}{number} as of {}.{}", self.deeds, aside(self.setting))
    }
}

fn pick<T>(all: &[T], which: usize) -> Option<&T> {
    all.get(which.checked_rem(all.len())?)
}
