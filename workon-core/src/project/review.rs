//! A milestone's review: the agent's task, its one status update, and the gaps that it files.

mod machine;

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use self::machine::Course;
pub use self::machine::{ReviewNext, ReviewTransition};
use super::{
    Index, Load, MilestoneGate, Portfolio,
    graph::{Graph, MilestoneGroup},
};
use crate::{
    Settings, Timestamp,
    agent::{Ending, Gap, Meter, MilestoneVerdict, RepoRef, Task},
    facts::{
        Authorship, Discussion, Health, ProjectName, ProjectTicket, Role, StatusUpdate, Ticket,
        Voice,
    },
    id::{Branch, Digest, ItemId, MilestoneId, TicketId, WriteKey},
    job::agent::MAX_FAILURES,
    log::LogKind,
    look::key,
    policy::{RepoPolicy, same_name},
    ports::{NewTicket, PortError, PortResult, Workspace},
    rules::{instructions::Instructions, remark::Remark, routing::Routing},
    text::{
        project::{self as words, MilestoneBrief},
        prompt::{Brief, Context},
    },
};

/// What is remembered of a milestone's reviews.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PastReviews {
    pub verdict: Option<ShortVerdict>,
    /// What the verdict says, until all of that is in the tracker.
    pub unposted: Option<Unposted>,
    /// The members for which a person gave the go-ahead.
    pub waived: Option<Digest>,
    /// The comment that gave it, which counts once.
    heard: Option<String>,
    /// Runs since the last verdict. Each is counted before it starts.
    attempts: u32,
}

/// A verdict in short. The status update ends with it, so that a new store finds it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ShortVerdict {
    pub health: Health,
    pub membership: Digest,
    /// Whether this review or an earlier one was at risk.
    was_at_risk: bool,
    /// Whether this review or an earlier one filed tickets.
    has_filed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Unposted {
    body: String,
    gaps: Vec<Gap>,
}

impl ShortVerdict {
    /// Gaps are filed by the first review that finds any and by the first that is at risk, and then never.
    fn after(last: Option<&Self>, verdict: &MilestoneVerdict, membership: Digest) -> (Self, bool) {
        let (was_at_risk, has_filed) =
            last.map_or((false, false), |it| (it.was_at_risk, it.has_filed));
        let at_risk = verdict.health == Health::AtRisk;
        let files = !verdict.gaps.is_empty() && !was_at_risk && (at_risk || !has_filed);
        let (was_at_risk, has_filed) = (was_at_risk || at_risk, has_filed || files);
        (Self { health: verdict.health, membership, was_at_risk, has_filed }, files)
    }

    fn reference(&self) -> String {
        let flags = u8::from(self.was_at_risk) + 2 * u8::from(self.has_filed);
        format!("workon review {}{flags}", self.membership)
    }

    fn of_update(update: &StatusUpdate) -> Option<Self> {
        let (_, rest) = update.body.rsplit_once("workon review ")?;
        let word = rest.split(|c: char| !c.is_ascii_hexdigit()).next()?;
        let (membership, flags) = word.split_at_checked(word.len().checked_sub(1)?)?;
        let (membership, flags) = (Digest::new(membership), flags.parse::<u8>().ok()?);
        Some(Self {
            health: update.health,
            membership,
            was_at_risk: flags & 1 != 0,
            has_filed: flags & 2 != 0,
        })
    }
}

/// A review that is due, and how far it has come. See [`step`](Self::step).
pub struct MilestoneReview<'a> {
    graph: Graph<'a>,
    group: usize,
    settings: &'a Settings,
    /// The milestone's status update, if it has one.
    update: Option<StatusUpdate>,
    state: PastReviews,
    id: ItemId,
    course: Course,
}

impl<'a> MilestoneReview<'a> {
    /// The review of a milestone, if it is due or is not posted yet.
    pub fn due(
        portfolio: &'a Portfolio,
        load: &'a Load,
        settings: &'a Settings,
        milestone: &MilestoneId,
        update: Option<StatusUpdate>,
    ) -> Option<Self> {
        let graph = Graph::new(portfolio, load, &settings.policy);
        let is_due = |it: &MilestoneGroup<'_>| {
            it.milestone.id == *milestone && it.gate == MilestoneGate::Reviewing
        };
        let group = graph.groups.iter().position(is_due)?;
        let (state, course) = (graph.groups[group].review(), Course::default());
        let id = ItemId::new(format!("review-{:.10}", Digest::of([milestone.as_str()])));
        Some(Self { graph, group, settings, update, state, id, course })
    }

    /// The name of its worktree, and of its runs in the ledger.
    pub fn id(&self) -> &ItemId {
        &self.id
    }

    /// The project that its milestone is in.
    pub fn project(&self) -> &'a ProjectName {
        &self.group().project.project.name
    }

    /// Puts it in the index, with what its last step logged. `false` if its project has been removed.
    pub fn keep(&self, index: &mut Index, now: Timestamp) -> bool {
        for (kind, message, once) in &self.course.log {
            index.log(&self.project().id, *kind, message.clone(), once.as_ref(), now);
        }
        self.group().keep(self.state.clone(), index)
    }

    /// Takes a verdict that only the status update has, as after the loss of the store.
    fn recover(&mut self) -> bool {
        let is_lost = self.state.verdict.is_none();
        self.state.verdict =
            self.state.verdict.take().or_else(|| ShortVerdict::of_update(self.update.as_ref()?));
        is_lost && self.state.verdict.is_some()
    }

    /// Whether the agent must run. One whose runs all ended workon is concluded without it.
    fn needs_agent(&mut self) -> bool {
        if self.state.unposted.is_none() && self.state.attempts >= MAX_FAILURES {
            self.conclude(words::unreviewed("workon was ended during its runs"));
        }
        self.state.unposted.is_none()
    }

    /// Takes in how a run ended. An ending that gives no verdict comes back.
    fn ran(&mut self, ending: Ending) -> Option<Ending> {
        let plain = |health, summary| MilestoneVerdict { health, summary, gaps: Vec::new() };
        self.conclude(match ending {
            Ending::Reviewed(verdict) => verdict,
            Ending::Done(verdict) => plain(Health::OnTrack, verdict.summary.unwrap_or_default()),
            Ending::NeedsHuman(why) | Ending::Rerun(why) => plain(Health::AtRisk, why),
            Ending::Failed(why) if self.state.attempts >= MAX_FAILURES => words::unreviewed(&why),
            other => return Some(other),
        });
        None
    }

    /// The repository that most of its tickets go to, and one of those tickets.
    fn home(&self) -> PortResult<(RepoPolicy, &'a ProjectTicket)> {
        let (graph, group, mut repos) = (&self.graph, self.group(), BTreeMap::<_, Vec<_>>::new());
        // People may have done all of a milestone, in teams that have no repository.
        let voters = match group.members.iter().any(|&at| matches!(graph.route(at), Routing::To(_)))
        {
            true => group.members.clone(),
            false => graph.members(group.project).collect(),
        };
        for at in voters {
            if let Routing::To(slug) = graph.route(at) {
                repos.entry(slug).or_default().push(graph.nodes[at].ticket);
            }
        }
        let most = repos.into_iter().max_by_key(|(_, tickets)| tickets.len());
        let name = &group.milestone.name;
        most.and_then(|(slug, tickets)| Some((graph.policy.repo(&slug)?, *tickets.first()?)))
            .ok_or_else(|| {
                PortError::misconfigured(format!("no ticket of {name} has a repository"))
                    .with_remedy("list its team in a [[repo]]")
            })
    }

    /// The agent's task, still without a worktree or a budget. It has nothing that a guest wrote last.
    fn task(
        &self,
        at: &Workspace,
        base: &Branch,
        instructions: &Instructions,
        discussions: Vec<(Discussion, Authorship)>,
    ) -> PortResult<Task> {
        let (graph, group, (repo, _)) = (&self.graph, self.group(), self.home()?);
        let by_guests = discussions.iter().filter(|(_, authors)| authors.title.is_some());
        let retitled: HashSet<_> = by_guests.map(|(it, _)| it.ticket.clone()).collect();
        let tickets = group.members.iter().map(|&member| {
            let mut ticket = graph.nodes[member].ticket.clone();
            if retitled.contains(&ticket.id) {
                ticket.title.clear();
            }
            (ticket, graph.route(member) != Routing::To(repo.slug.clone()))
        });
        let discussions = discussions.into_iter().map(|(mut discussion, authors)| {
            if authors.description.is_some() {
                discussion.description.clear();
            }
            discussion
        });
        let brief = Brief::ReviewMilestone(MilestoneBrief {
            project: self.project().name.clone(),
            milestone: group.milestone.clone(),
            tickets: tickets.collect(),
            discussions: discussions.collect(),
            thread: self.update.iter().flat_map(|update| update.comments.clone()).collect(),
        });
        let context = Context {
            base: Some(base),
            instructions: Some(instructions),
            verify: &repo.verify,
            ..Context::default()
        };
        let prompt = self.settings.prompts.render(&brief, &context, &self.settings.redactor)?;
        let (worktree, ticket_id, items, files, memory, budget_usd) = Default::default();
        let (kind, item, meter) = (brief.kind(), at.item.clone(), Meter::default());
        let repo = Some(RepoRef { id: at.repo.id.clone(), slug: repo.slug.clone() });
        Ok(Task {
            profile: None,
            kind,
            prompt,
            worktree,
            ticket_id,
            items,
            files,
            attachments: Vec::new(),
            item,
            repo,
            memory,
            budget_usd,
            meter,
        })
    }

    /// The tickets for its gaps. They are like this one of its [`home`](Self::home), so they go there too.
    fn tickets_for(
        &self,
        gaps: &[Gap],
        sibling: &Ticket,
    ) -> PortResult<Vec<(WriteKey, NewTicket)>> {
        let (group, (repo, _), team) = (self.group(), self.home()?, sibling.key.team());
        let state =
            self.settings.policy.roles.state(sibling, Role::Available).ok_or_else(|| {
                PortError::misconfigured(format!(
                    "{team} has no available state; map one in {}",
                    self.settings.policy.roles.setting
                ))
            })?;
        let routes = |label: &&String| repo.labels.iter().any(|it| same_name(it, label));
        let ticket = |gap: &Gap| NewTicket {
            title: gap.title.clone(),
            description: words::gap(gap, group.milestone),
            project: group.project.project.name.id.clone(),
            milestone: group.milestone.id.clone(),
            sibling: sibling.id.clone(),
            state: state.id.clone(),
            labels: sibling.labels.iter().filter(routes).cloned().collect(),
        };
        Ok(gaps
            .iter()
            .map(|gap| (key::notice("gap", &[&gap.title.to_lowercase()]), ticket(gap)))
            .collect())
    }

    /// What to say of a verdict whose gaps have these tickets: its key, its text, and whether a person is needed.
    fn summary(&self, verdict: &ShortVerdict, gaps: &[TicketId]) -> (Digest, String, bool) {
        let (graph, milestone) = (&self.graph, self.group().milestone);
        // A gap that an earlier review filed keeps its ticket, which may be done.
        let is_open = |id: &&TicketId| graph.find(id).is_none_or(|at| !graph.nodes[at].released);
        let open = gaps.iter().filter(is_open).count();
        let is_stuck = verdict.health == Health::AtRisk && open == 0;
        let what = Digest::of([milestone.id.as_str(), &verdict.reference()]);
        (what, words::reviewed(milestone, verdict.health, open), is_stuck)
    }

    fn conclude(&mut self, verdict: MilestoneVerdict) {
        let (group, verdict) = (self.group(), words::tidy(verdict, &self.settings.redactor));
        let (short, files) =
            ShortVerdict::after(self.state.verdict.as_ref(), &verdict, group.membership.clone());
        let body = words::update(group.milestone, &verdict, files, &short.reference());
        let unposted = Some(Unposted { body, gaps: if files { verdict.gaps } else { Vec::new() } });
        let heard = self.state.heard.take();
        self.state =
            PastReviews { verdict: Some(short), unposted, heard, ..PastReviews::default() };
    }

    fn group(&self) -> &MilestoneGroup<'a> {
        &self.graph.groups[self.group]
    }
}

impl Portfolio {
    /// Puts a member's go-ahead in the index, if this update has one that came after its verdict.
    ///
    /// It counts once, and for the milestone's tickets of that moment.
    pub fn hear_go_ahead(
        &self,
        update: &StatusUpdate,
        index: &mut Index,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<()> {
        let mut later =
            update.comments.iter().rev().filter(|it| it.created_at >= update.written_at);
        let (comment, name) = later.find_map(|it| match &it.voice {
            Voice::Member(name) if Remark::of(&it.body, &["workon"]).is_go_ahead() => {
                Some((Some(it.id.clone()), name))
            }
            _ => None,
        })?;
        let load = Load::default();
        let graph = Graph::new(self, &load, &settings.policy);
        let group = graph.groups.iter().find(|group| group.milestone.id == update.milestone);
        let group =
            group.filter(|it| it.gate == MilestoneGate::AtRisk && it.review().heard != comment)?;
        group.keep(
            PastReviews {
                waived: Some(group.membership.clone()),
                heard: comment,
                ..group.review()
            },
            index,
        );
        let message =
            settings.line(&format!("{name} gave the go-ahead for {}", group.milestone.name));
        index.log(&group.project.project.name.id, LogKind::Resume, message, None, now);
        Some(())
    }
}

impl MilestoneGroup<'_> {
    fn review(&self) -> PastReviews {
        self.project.reviews.get(&self.milestone.id).cloned().unwrap_or_default()
    }

    fn keep(&self, review: PastReviews, index: &mut Index) -> bool {
        let tracked = index.projects.get_mut(&self.project.project.name.id);
        tracked.map(|it| it.reviews.insert(self.milestone.id.clone(), review)).is_some()
    }
}
