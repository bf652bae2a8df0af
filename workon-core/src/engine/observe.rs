//! Reading the pull request and the ticket, and bringing the item in line with them.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt as _, TryStreamExt as _, stream};

use super::{Fault, Session};
use crate::{
    decide::Scene,
    facts::{PrState, Repo, Snapshot, Ticket},
    handlers::ci::overdue_subject,
    id::{Digest, PrRef, RepoSlug, TicketId, TicketKey},
    item::{Alias, Cause, Glance, Watermark},
    policy::RepoPolicy,
    ports::{PortError, PortResult},
    rules::{
        approval, base,
        ci::{self, CiVerdict, Circumstances},
        feedback::{Open, Reader},
    },
};

const CONCURRENT_LOOKUPS: usize = 8;

impl Session<'_> {
    /// The pull request as this session last read it.
    pub async fn snapshot(&mut self) -> Result<Arc<Snapshot>, Fault> {
        match &self.snapshot {
            Some(snapshot) => Ok(snapshot.clone()),
            None => self.look_again().await,
        }
    }

    /// Reads the item's pull request anew.
    pub async fn look_again(&mut self) -> Result<Arc<Snapshot>, Fault> {
        let pr = self.item.pr.as_ref().ok_or_else(|| PortError::not_found("there is no PR yet"))?;
        self.read_pr(&pr.at.clone()).await
    }

    pub async fn read_pr(&mut self, pr: &PrRef) -> Result<Arc<Snapshot>, Fault> {
        let snapshot = Arc::new(self.ports.forge.snapshot(pr).await?);
        Ok(self.snapshot.insert(snapshot).clone())
    }

    /// The item's ticket, read once a session.
    pub async fn ticket(&mut self) -> Result<Arc<Ticket>, Fault> {
        if let Some(ticket) = &self.ticket {
            return Ok(ticket.clone());
        }
        let record =
            self.item.ticket.clone().ok_or_else(|| PortError::not_found("there is no ticket"))?;
        self.read_ticket(&record.key, record.id.as_ref()).await
    }

    /// Reads the item's ticket anew, as is due before moving it.
    pub async fn ticket_again(&mut self) -> Result<Arc<Ticket>, Fault> {
        self.ticket = None;
        self.ticket().await
    }

    async fn read_ticket(
        &mut self,
        key: &TicketKey,
        id: Option<&TicketId>,
    ) -> Result<Arc<Ticket>, Fault> {
        let ticket = self.ports.tracker.ticket(key, id).await?;
        if id.is_none() {
            let keys =
                ticket.former_keys.iter().chain([&ticket.key]).cloned().map(Alias::TicketKey);
            self.ensure_sole(keys.chain([Alias::TicketId(ticket.id.clone())]).collect()).await?;
        }
        Ok(self.keep_ticket(ticket))
    }

    fn keep_ticket(&mut self, ticket: Ticket) -> Arc<Ticket> {
        self.item.see_ticket(&ticket, self.line(&ticket.title), self.policy.roles.of(&ticket));
        let go_ahead = approval::go_ahead_on(&ticket, &self.policy.review);
        self.item.edit_review(|review| review.ticket_go_ahead = go_ahead);
        self.ticket.insert(Arc::new(ticket)).clone()
    }

    /// Ties the item to the ticket that was named. `false` if it already has a different one.
    pub async fn name_ticket(&mut self, key: &TicketKey) -> Result<bool, Fault> {
        let named = self.item.has_alias(&Alias::TicketKey(key.clone()));
        if let Some(known) = self.item.ticket.clone().filter(|_| !named) {
            let ticket = self.ports.tracker.ticket(key, None).await?;
            if known.id.as_ref() != Some(&ticket.id) && !ticket.former_keys.contains(&known.key) {
                return Ok(false);
            }
            self.keep_ticket(ticket);
        }
        self.item.name_ticket(key);
        Ok(true)
    }

    /// Makes sure that no other item has this pull request.
    pub async fn ensure_sole_pr(&mut self, snapshot: &Snapshot) -> Result<(), Fault> {
        let by_id = Alias::PrId(snapshot.repo.id.clone(), snapshot.pr.number);
        self.ensure_sole(vec![by_id, Alias::PrName(snapshot.pr_ref())]).await
    }

    async fn ensure_sole(&mut self, names: Vec<Alias>) -> Result<(), Fault> {
        for name in names.into_iter().filter(|name| !self.item.has_alias(name)).collect::<Vec<_>>()
        {
            match self.ports.store.find(&name).await? {
                Some(_) if !self.is_stored() => return Err(Fault::Elsewhere(name)),
                Some(other) => {
                    let (this, other) = (self.item.name(), other.item.name());
                    let message = format!(
                        "{other} is already tracked apart from {this}; `workon stop {this}` leaves the work to it"
                    );
                    return Err(PortError::refused(message).into());
                }
                None => {}
            }
        }
        Ok(())
    }

    pub fn repo(&self) -> PortResult<Repo> {
        self.item
            .repo
            .clone()
            .ok_or_else(|| PortError::not_found("its repository is not known yet"))
    }

    pub fn repo_policy(&self) -> PortResult<RepoPolicy> {
        self.item.repo_policy(self.policy).ok_or_else(|| match self.item.repo_slug() {
            Some(slug) => PortError::misconfigured(unlisted(slug)),
            None => PortError::not_found("its repository is not known yet"),
        })
    }

    pub async fn open_feedback(&self, snapshot: &Snapshot) -> PortResult<Vec<Open>> {
        let empty = Watermark::default();
        let watermark = self.item.pr.as_ref().map_or(&empty, |pr| &pr.watermark);
        let reader = Reader::new(snapshot, watermark, &self.policy.review);
        Ok(reader.open(&self.writers(snapshot, reader.people_to_check()).await?))
    }

    /// Those of these people who have write access.
    pub async fn writers(
        &self,
        snapshot: &Snapshot,
        people: BTreeSet<String>,
    ) -> PortResult<BTreeSet<String>> {
        let lookups = stream::iter(people).map(|login| async move {
            let can_write = self.ports.forge.can_write(&snapshot.repo.slug, &login).await?;
            Ok(can_write.then_some(login))
        });
        let found: Vec<_> = lookups.buffer_unordered(CONCURRENT_LOOKUPS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Records the pull request's identity and head. Tells whether the head is new.
    pub fn see(&mut self, snapshot: &Snapshot) -> bool {
        self.item.see_pr(snapshot, self.line(&snapshot.pr.title), self.now())
    }

    /// Judges a snapshot, and lets go of every block whose cause has gone.
    pub async fn scene(&mut self, snapshot: Arc<Snapshot>) -> Result<Scene, Fault> {
        let open = snapshot.pr.state == PrState::Open;
        // A failed lookup must leave the new head unrecorded, or `pr-push` would call it seen.
        let mut feedback = if open { self.open_feedback(&snapshot).await? } else { Vec::new() };
        let head_is_new = self.see(&snapshot);
        let (now, mut ci) = (self.now(), self.judge_ci(&snapshot));
        if open {
            self.verify_merges(&snapshot).await?;
            feedback.extend(self.open_notes(&snapshot, &ci).await?);
            ci = self.judge_eviction(&snapshot).await?.unwrap_or(ci);
        }
        let fingerprint = self.fingerprint(&snapshot, &feedback);
        let scene = Scene { snapshot, feedback, ci, fingerprint, head_is_new, now };
        if open {
            self.follow(&scene);
            self.note_review(&scene);
        }
        let glance = Glance::of(&scene, &self.policy.ci, |text| self.line(text));
        if let Some(pr) = &mut self.item.pr {
            pr.glance = Some(glance);
        }
        Ok(scene)
    }

    pub(super) fn conflicts(&self, snapshot: &Snapshot) -> Option<bool> {
        base::conflicts(snapshot, self.item.pr.as_ref().and_then(|pr| pr.probe.as_ref()))
    }

    fn judge_ci(&self, snapshot: &Snapshot) -> CiVerdict {
        let (pr, policy, head) = (&snapshot.pr, &self.policy.ci, self.item.head());
        let given = Circumstances {
            sha: &pr.head,
            required: &snapshot.rules.required_checks,
            first_seen: head.map_or(self.now(), |head| head.first_seen),
            checks_expected: head.is_some_and(|head| head.earlier_had_checks)
                || ci::ran_earlier(snapshot, policy)
                || self.conflicts(snapshot) == Some(true),
            now: self.now(),
        };
        CiVerdict::of(&snapshot.checks, given, policy)
    }

    fn fingerprint(&self, snapshot: &Snapshot, feedback: &[Open]) -> Digest {
        let tip = snapshot.pr.standing.iter().map(|standing| standing.base_tip.to_string());
        let checks = ci::counted(&snapshot.checks, &self.policy.ci);
        let checks = checks.iter().map(|check| format!("{} {:?}", check.name, check.conclusion));
        let feedback = feedback.iter().flat_map(|open| &open.asked.covers);
        let feedback = feedback.map(|version| format!("{} {:?}", version.key, version.edited));
        let removal = snapshot.last_removal().map(|(happening, _)| happening.id.clone());
        let head = [snapshot.pr.head.to_string()].into_iter().chain(removal);
        Digest::of(head.chain(tip).chain(checks).chain(feedback))
    }

    fn follow(&mut self, scene: &Scene) {
        let Scene { snapshot, ci, now, .. } = scene;
        let conflicts = self.conflicts(snapshot);
        let ran = snapshot.checks.sha == snapshot.pr.head
            && ci::counted(&snapshot.checks, &self.policy.ci)
                .iter()
                .any(|check| ci::has_run(check));
        if let Some(pr) = &mut self.item.pr {
            let activity =
                Reader::new(snapshot, &pr.watermark, &self.policy.review).last_activity();
            pr.quiet_since = pr.quiet_since.max(activity.filter(|at| at <= now));
            if let Some(head) = &mut pr.head {
                head.had_checks |= ran;
                head.rerun_awaited_since.take_if(|_| !matches!(ci, CiVerdict::Red { .. }));
                head.pending_since = (!ci.is_settled()).then(|| head.pending_since.unwrap_or(*now));
            }
            if ci.is_settled() && !matches!(ci, CiVerdict::Red { .. }) {
                pr.red_on_base.clear();
            }
        }
        if ci.is_settled() || conflicts == Some(true) && !ci.is_running() {
            self.item.set_building_in(None);
        }

        let green = *ci == CiVerdict::Green;
        let restored = self.item.budgets.follow(&snapshot.pr.commits, &snapshot.pr.head, green);
        let level = snapshot.pr.standing.as_ref().is_some_and(|standing| !standing.behind);
        let needs_base = self.item.pr.as_ref().is_some_and(|pr| !pr.red_on_base.is_empty());
        let lags = !level && (needs_base || base::behind_matters(snapshot, &self.policy.base));
        let no_longer_overdue =
            ci.is_settled() && self.still_blocked(Cause::Ci, &overdue_subject()).is_some();
        let gone = [
            (Cause::Ci, no_longer_overdue || restored || green || *ci == CiVerdict::NoCi),
            (Cause::Reviews, scene.feedback.is_empty()),
            (Cause::Conflict, conflicts == Some(false) && !lags),
            (Cause::Setup, true),
            (Cause::Scope, true),
        ];
        for (cause, _) in gone.into_iter().filter(|(_, gone)| *gone) {
            // An answer about a problem that has gone must not steer the agent on another.
            self.item.guidance.remove(&cause);
            self.lift(cause);
        }
        let idle = scene.feedback.is_empty() && conflicts == Some(false) && green;
        if idle && self.item.job.is_none() {
            self.item.unblock(Cause::Spending);
            self.item.guidance.remove(&Cause::Spending);
        }
    }
}

pub(super) fn unlisted(repo: &RepoSlug) -> String {
    format!("{repo} is not among the config's repositories; add a [[repo]] for it")
}
