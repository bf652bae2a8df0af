//! The record of every write, with how things stood when it took effect.

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    sync::{Arc, Mutex},
    time::Duration,
};

use workon_core::{
    Timestamp,
    facts::PrState,
    id::{Branch, Sha},
};

use super::{
    ASIDE, End, Invariant, SECRET, Stance, Violation,
    checks::Case,
    opinion::Opinion,
    remarks,
    truth::{AsOf, ForgeTruth, Purpose, TicketTruth, Truth, briefed, is_withdrawn, our_prs},
};
use crate::{
    Call, Port, Process, PushRecord, World,
    gate::Watcher,
    history::{Reviewer, Setting, Venue},
    lock,
    state::{File, State, changes},
    world::Model,
};

const RECENT: Duration = Duration::from_secs(15);
/// How soon a message whose answer was lost is sent again.
const RESENT_WITHIN: Duration = Duration::from_secs(3);

/// Watches the first ticket and the first repository of a world.
#[derive(Clone)]
pub(crate) struct Witness(Arc<Mutex<Journal>>);

pub(super) struct Journal {
    pub setting: Setting,
    /// The time that the history has taken.
    pub span: RangeInclusive<Timestamp>,
    pub moments: Vec<Moment>,
    /// The first write that was made without a lease.
    pub unleased: Option<Call>,
    /// The first save that stored the secret.
    pub stored_secret: Option<Call>,
    /// The files that the agent wrote on this machine.
    pub work: Vec<(String, File)>,
    pub opinions: Vec<Opinion>,
    /// The requests that were open when the merge queue merged it.
    pub left_in_queue: Vec<String>,
    pub stores_lost: usize,
    pub resumes: usize,
    pub endless: Option<String>,
    /// The branches as each process last read them.
    observed: HashMap<usize, BTreeMap<Branch, Sha>>,
    /// The writes that have not taken effect: the lease that each was sent under, and the truths.
    under_way: HashMap<usize, (Option<u64>, Vec<Truth>)>,
    /// The last comment on the ticket under each lease, until one lands: when it was sent, and the truths.
    unlanded: HashMap<Option<u64>, (Timestamp, Vec<Truth>)>,
    /// What each process's last read of the pull request could show.
    looks: HashMap<usize, Shown>,
    /// The remarks on the ticket that reached the agent other than as feedback.
    briefs: Vec<String>,
    /// How many writes there were to anything but the store.
    writes: usize,
    /// How many of them only ended stray processes, as each look at a held change does.
    sweeps: usize,
    ran_on: Option<Sha>,
    ran_for: Purpose,
    notes_seen: usize,
    pushes_seen: usize,
}

/// What reads of both services would show at one call.
#[derive(Clone)]
struct Shown {
    forge: ForgeTruth,
    ticket: TicketTruth,
    as_of: AsOf,
}

impl Shown {
    fn truth(self) -> Truth {
        self.forge.with(self.ticket, self.as_of)
    }

    /// The same after a later read of the ticket alone.
    fn with_ticket_of(self, later: &Self) -> Self {
        let as_of = AsOf { on_pr_by: self.as_of.on_pr_by, ..later.as_of };
        Self { ticket: later.ticket.clone(), as_of, ..self }
    }
}

/// A remote write, or a run of the agent.
pub(super) struct Moment {
    pub call: Call,
    pub lease: Option<u64>,
    /// How often the item had been resumed by then.
    pub resumes: usize,
    pub effect: Effect,
    pub truth: Truth,
    /// How things stood when it was sent, and where reads lag, how they then seemed to stand.
    pub sent: Vec<Truth>,
}

impl Moment {
    /// How things seemed to stand when it was sent.
    pub fn seen(&self) -> &Truth {
        self.sent.last().unwrap_or(&self.truth)
    }

    /// What a read would have shown just as it was sent, which may be later than its look.
    pub fn shown(&self) -> &Truth {
        let at = self.sent.first().map(|it| it.as_of.call);
        self.sent.iter().rfind(|it| Some(it.as_of.call) == at).unwrap_or(&self.truth)
    }

    /// What was wrong when it was sent, unless no read at that moment would have shown any wrong.
    pub fn knowable<T>(&self, wrong: impl Fn(&Truth) -> Option<T>) -> Option<T> {
        self.sent.iter().map(wrong).collect::<Option<Vec<_>>>()?.into_iter().next()
    }
}

pub(super) enum Effect {
    /// A comment on the ticket.
    Told(String),
    Pushed {
        push: PushRecord,
        observed: Option<Sha>,
    },
    Ran {
        worked: bool,
    },
    /// A merge, or an entry into the queue.
    Merged,
    Other,
}

impl Witness {
    pub fn attach(world: &World, setting: Setting) -> Self {
        let journal = Arc::new(Mutex::new(Journal {
            setting,
            span: world.now()..=world.now(),
            moments: Vec::new(),
            unleased: None,
            stored_secret: None,
            work: Vec::new(),
            opinions: Vec::new(),
            left_in_queue: Vec::new(),
            stores_lost: 0,
            resumes: 0,
            endless: None,
            observed: HashMap::new(),
            under_way: HashMap::new(),
            unlanded: HashMap::new(),
            looks: HashMap::new(),
            briefs: Vec::new(),
            writes: 0,
            sweeps: 0,
            ran_on: None,
            ran_for: Purpose::default(),
            notes_seen: 0,
            pushes_seen: 0,
        }));
        world.gate().watch(journal.clone());
        Self(journal)
    }

    /// Whether a check of the newest pull request has failed.
    pub fn is_red(world: &World) -> bool {
        let state = world.state();
        let is_red = |head| state.repos[0].latest_checks(head).iter().any(|it| it.is_red());
        our_prs(&state).next_back().is_some_and(|pr| is_red(&pr.head))
    }

    pub fn is_withdrawn(world: &World) -> bool {
        is_withdrawn(&world.state().tickets[0])
    }

    /// Notes what someone has just said, if there is a pull request to say it of.
    pub fn hear(&self, world: &World, by: Reviewer, stance: Stance, venue: Venue) {
        let (state, mut journal) = (world.state(), lock(&self.0));
        let truth = journal.truth(&state, AsOf::END);
        let Some(pr) = truth.pr else { return };
        let lag = state.lag(if venue == Venue::Pr { Port::Forge } else { Port::Tracker });
        journal.opinions.push(Opinion {
            by,
            stance,
            venue,
            head: pr.head,
            base: pr.base,
            at: state.now,
            shown_at: state.now + lag,
            calls: world.gate().count(),
            pushes: state.repos[0].pushes.len(),
            all_answered: truth.requests.is_empty(),
        });
    }

    /// Notes that the merge queue is about to merge it, which is nobody's decision on its requests.
    pub fn see_queue_merge(&self, world: &World) {
        let (state, mut journal) = (world.state(), lock(&self.0));
        journal.left_in_queue = journal.truth(&state, AsOf::END).requests;
    }

    pub fn writes(&self) -> usize {
        lock(&self.0).writes
    }

    /// How many writes were work, which has to come to an end.
    pub fn work_done(&self) -> usize {
        let seen = lock(&self.0);
        seen.writes - seen.sweeps
    }

    /// Notes that the store was deleted, and what had been spent with it.
    pub fn excuse_budgets(&self) {
        lock(&self.0).stores_lost += 1;
    }

    /// Notes that the item was resumed, which restores its budgets as a new store does.
    pub fn note_resume(&self) {
        self.excuse_budgets();
        lock(&self.0).resumes += 1;
    }

    /// Notes that a person took over. The first change is then theirs, for the ticket as it stood
    /// when workon set out on it, whether or not a crash kept the agent from starting.
    pub fn note_take_over(&self, world: &World) {
        let log = world.store().log_entries();
        let began = log.iter().find(|it| it.message == "the agent starts on the ticket");
        let state = world.state();
        let Some(began) = began.filter(|_| our_prs(&state).next().is_none()) else { return };
        let notes = state.tickets[0].comments.iter();
        let task = notes.filter(|it| !it.keyed && it.created_at <= began.at + state.tracker_ahead);
        lock(&self.0).briefs.extend(task.flat_map(|it| remarks(&it.body)).map(String::from));
    }

    /// Notes that the disk was lost, and any unpushed work with it.
    pub fn excuse_work(&self) {
        lock(&self.0).work.clear();
    }

    /// Notes that the history is over, while the clock can still be read.
    pub fn close(&self, world: &World) {
        // Reading the model also ends the jobs whose time has come.
        let now = world.state().now;
        let mut journal = lock(&self.0);
        journal.span = *journal.span.start()..=now;
    }

    pub fn note_endless(&self, what: String) {
        lock(&self.0).endless.get_or_insert(what);
    }

    pub fn check(&self, world: &World, invariant: Invariant) -> Result<(), Violation> {
        let breach = self.judge(world, |case| case.breach(invariant));
        breach.map_or(Ok(()), |detail| Err(Violation { invariant, detail }))
    }

    pub fn end(&self, world: &World) -> End {
        self.judge(world, End::of)
    }

    fn judge<T>(&self, world: &World, judge: impl FnOnce(&Case<'_>) -> T) -> T {
        let (state, journal) = (world.state(), lock(&self.0));
        let now = journal.truth(&state, AsOf::END);
        judge(&Case { world, state: &state, journal: &journal, now })
    }
}

impl Watcher for Mutex<Journal> {
    fn sent(&self, process: &Process, call: Call) {
        let is_look = call.is(Port::Forge, "snapshot");
        if call.port == Port::Store || !(call.write || is_look) {
            return;
        }
        let (mut state, mut journal) = (process.world.state(), lock(self));
        if is_look {
            let look = journal.shown(&mut state, call);
            journal.looks.insert(call.process, look);
            return;
        }
        // Only a merge needs a read just before it. A message may tell of a look seconds ago.
        let look = journal.looks.get(&call.process).filter(|_| is_message(call));
        let is_recent = |at: Timestamp| at < state.now && state.now <= at + RECENT;
        let look = look.filter(|it| is_recent(it.as_of.on_pr_by)).cloned();
        let (lease, mut truths) = (process.life.store.item_lease(), Vec::new());
        if call.is_remote() {
            truths.push(journal.truth(&state, AsOf { call: call.index, ..AsOf::END }));
            if !(state.lag(Port::Forge) + state.lag(Port::Tracker)).is_zero() {
                let shown = journal.shown(&mut state, call);
                // Since that look it may have waited for the tracker, and heard more there.
                truths.extend(look.clone().map(|then| then.with_ticket_of(&shown).truth()));
                truths.push(shown.truth());
            }
        }
        truths.extend(look.map(Shown::truth));
        if is_message(call) {
            // One that is sent again was written for how things stood the first time.
            match journal.unlanded.remove(&lease) {
                Some((at, first)) if state.now <= at + RESENT_WITHIN => truths = first,
                _ => _ = journal.unlanded.insert(lease, (state.now, truths.clone())),
            }
        }
        journal.under_way.insert(call.index, (lease, truths));
    }

    fn took_effect(&self, process: &Process, call: Call, state: &State) {
        lock(self).see(process, call, state);
    }
}

fn is_message(call: Call) -> bool {
    call.is(Port::Tracker, "comment") || call.is(Port::Tracker, "post")
}

impl Journal {
    fn truth(&self, state: &State, as_of: AsOf) -> Truth {
        ForgeTruth::of(state).with(TicketTruth::of(state, &self.briefs), as_of)
    }

    /// What reads would show at this call.
    fn shown(&self, state: &mut Model<'_>, call: Call) -> Shown {
        let as_of = AsOf { call: call.index, on_pr_by: state.now, on_ticket_by: state.now };
        let ticket = state.shown_by(Port::Tracker, |it| TicketTruth::of(it, &self.briefs));
        Shown { forge: state.shown_by(Port::Forge, ForgeTruth::of), ticket, as_of }
    }

    fn see(&mut self, process: &Process, call: Call, state: &State) {
        let world = &process.world;
        if call.port == Port::Store {
            // Reading the store after each save is slow, so it is done only where there are secrets.
            if self.setting.secrets && call.method == "save" && self.stored_secret.is_none() {
                let stored =
                    serde_json::to_string(&world.store().records().pop().map(|it| it.item));
                self.stored_secret = stored.is_ok_and(|it| it.contains(SECRET)).then_some(call);
            }
        } else if call.is(Port::Forge, "snapshot") || call.is(Port::Git, "fetch") {
            self.observed.insert(call.process, state.repos[0].branches.clone());
        } else if call.write {
            self.writes += 1;
            self.sweeps += usize::from(call.is(Port::Shell, "end_strays"));
            let (lease, sent) = self.under_way.remove(&call.index).unwrap_or_default();
            if is_message(call) {
                self.unlanded.remove(&lease);
            }
            // A daemon shows at once that it has heard someone, whoever has the item.
            let is_greeting =
                ["progress", "delegate", "acknowledge"].iter().any(|it| call.is(Port::Tracker, it));
            self.unleased = self.unleased.or((lease.is_none() && !is_greeting).then_some(call));
            if call.is_remote() || call.port == Port::Agent {
                let effect = self.effect(world, state, call, sent.first());
                let truth = Truth {
                    ran_on: self.ran_on.clone(),
                    ran_for: self.ran_for.clone(),
                    ..self.truth(state, AsOf { call: call.index, ..AsOf::END })
                };
                let resumes = self.resumes;
                self.moments.push(Moment { call, lease, resumes, effect, truth, sent });
            }
        }
    }

    fn effect(&mut self, world: &World, state: &State, call: Call, sent: Option<&Truth>) -> Effect {
        match call.port {
            Port::Forge if matches!(call.method, "merge" | "enqueue") => {
                let was_out = sent.and_then(|it| it.pr.as_ref()).is_some_and(|pr| !pr.queued);
                let pr = our_prs(state).next_back().filter(|_| was_out);
                let is_in =
                    pr.is_some_and(|pr| pr.queued || matches!(pr.state, PrState::Merged(_)));
                if is_in { Effect::Merged } else { Effect::Other }
            }
            // Only the pull request keeps which description the work was done for, besides the store.
            Port::Forge if call.method == "open_pr" && self.stores_lost > 0 => {
                self.briefs.extend(remarks(&state.tickets[0].description).map(String::from));
                Effect::Other
            }
            Port::Tracker => {
                let mut ours = state.tickets[0].comments.iter().filter(|note| note.keyed);
                let Some(note) = ours.nth(self.notes_seen) else { return Effect::Other };
                self.notes_seen += 1;
                Effect::Told(note.body.clone())
            }
            Port::Git => {
                let mut ours = state.repos[0].pushes.iter().filter(|push| push.by.is_none());
                let Some(push) = ours.nth(self.pushes_seen) else { return Effect::Other };
                self.pushes_seen += 1;
                let observed = self.observed.get(&call.process).and_then(|it| it.get(&push.branch));
                Effect::Pushed { push: push.clone(), observed: observed.cloned() }
            }
            Port::Agent => {
                let pr = our_prs(state).next_back().zip(self.observed.get(&call.process));
                self.ran_on = pr.and_then(|(pr, observed)| observed.get(&pr.branch)).cloned();
                let merges = state.disk.worktrees.values().any(|it| it.merging.is_some());
                let base = pr.and_then(|(pr, observed)| observed.get(&pr.base)).filter(|_| merges);
                let task = world.agent().tasks().pop();
                self.briefs.extend(task.iter().flat_map(|task| briefed(state, task)));
                let items = task.map(|task| task.items).unwrap_or_default();
                let given = items.iter().flat_map(|item| remarks(&item.body)).map(String::from);
                let asides =
                    items.iter().filter(|it| it.body.contains(ASIDE)).map(|_| ASIDE.into());
                self.ran_for = (base.cloned(), given.chain(asides).collect());
                let before = self.work.len();
                for worktree in state.disk.worktrees.values() {
                    // The agent may have committed, so the last commit's changes count too.
                    let untouched = match &worktree.merging {
                        Some(merging) => &merging.work,
                        None if state.repos[0].published.contains(&worktree.head) => {
                            &state.commits[&worktree.head].tree
                        }
                        None => state.commits.tree_before(&worktree.head),
                    };
                    for (path, file) in changes(untouched, &worktree.files) {
                        let work = file.map(|file| (path.to_owned(), file.clone()));
                        self.work.extend(work.filter(|work| !self.work.contains(work)));
                    }
                }
                Effect::Ran { worked: self.work.len() > before }
            }
            _ => Effect::Other,
        }
    }
}
