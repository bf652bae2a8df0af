//! `ticket-ready`: claim, pull request, label, invitation, in review.
//!
//! Each step is recorded when it is done, and one that is not recorded is checked before it is taken.

use std::sync::Arc;

use super::{again, invite, plan, requester, teardown};
use crate::{
    Timestamp,
    decide::Step,
    effect::{Attach, DelegateTicket, Effect, FindPrs, Label, ReadPr, ReadRepo},
    facts::{Delegate, Identity, Link, PrState, PrSummary, Role, Snapshot, TicketUpdate},
    id::{Digest, PrRef, RepoSlug},
    item::{Cause, Claimed, SetupStep, Work},
    job::agent,
    look::{
        Flow, Halt, Machine, Phase, answers, commands,
        escalate::{awaits_label, escalate, relabel_subject, still_blocked},
        key, observe, outbox, post, read, session, ticket,
    },
    outcome::{Noop, Outcome, Report},
    policy::{Mode, same_name},
    ports::PortError,
    rules::{
        lag::Change,
        profiles,
        roles::{self, Holder, Rights, Withdrawal},
        routing::{self, Routing},
    },
    text::escalation::Escalation,
};

pub(crate) fn run(m: &mut Machine<'_>) -> Flow<Report> {
    if m.item.life.pr_ref().is_none() {
        match if m.is_stored { ticket::withdrawal(m)? } else { None } {
            Some(why)
                if m.item.claimed() == Claimed::Yes
                    || matches!(
                        why,
                        Withdrawal::Deleted | Withdrawal::Undelegated | Withdrawal::Unlabelled
                    ) =>
            {
                return ticket::withdraw(m, why);
            }
            Some(why @ Withdrawal::Reassigned) if m.item.claimed() == Claimed::Maybe => {
                return ticket::withdraw(m, why);
            }
            // It is refused below, and nobody need hear more of it.
            why @ Some(Withdrawal::Finished) => m.item.edit_ticket(|it| it.withdrawn = why),
            _ => {}
        }
        if let Some(tie) = find_repo(m)? {
            let refusal = claimable(m, false)?.err();
            return Ok(refusal.unwrap_or_else(|| {
                escalate(m, Cause::Setup, tie_subject(), Escalation::repo_tie(&tie))
            }));
        }
    }
    let Some(snapshot) = find_pr(m)? else { return begin(m) };
    let is_asked_after = |ended| {
        let ended = m.reads.forge_skew.to_local(ended);
        asked_at(m).is_some_and(|at| ended.timestamp() < at.timestamp())
    };
    let is_asked_again = match snapshot.pr.state {
        PrState::Open => false,
        PrState::Closed(at) => is_asked_after(at),
        PrState::Merged(at) => is_asked_after(at) && is_available(m)?,
    };
    if is_asked_again {
        return replace(m, &snapshot);
    }
    if m.item.sentence.is_some() {
        observe::see(m, &snapshot);
        m.item.leave_sentence();
        read::forget_ticket(m);
    }
    if snapshot.pr.state == PrState::Open {
        return present(m, &snapshot);
    }
    if m.trigger.tick().is_some() {
        observe::see(m, &snapshot);
        return m.goto(Phase::Act(Step::Teardown));
    }
    if let PrState::Closed(_) = snapshot.pr.state {
        return Ok(
            Outcome::Stale.because(format!("{} was closed after this event", snapshot.pr_ref()))
        );
    }
    observe::see(m, &snapshot);
    finish(m);
    Ok(Noop::AlreadySetUp.because(format!("{} is merged", snapshot.pr_ref())))
}

/// Whether the ticket is in a state from which work is picked up.
pub(super) fn is_available(m: &mut Machine<'_>) -> Flow<bool> {
    let ticket = read::ticket(m)?;
    Ok(m.policy.roles.of(&ticket) == Some(Role::Available))
}

/// Fails unless the ticket exists and has a repository to go to.
pub(super) fn check_ready(m: &mut Machine<'_>) -> Flow<()> {
    if find_repo(m)?.is_none() {
        // If its pull request is tracked alone, this joins the two before a second item is stored.
        find_pr(m)?;
    }
    Ok(())
}

/// When the ticket was asked for: by this event, or else before.
fn asked_at(m: &Machine<'_>) -> Option<Timestamp> {
    m.trigger.asks_at().or(m.item.ticket.as_ref()?.asked_at)
}

/// Settles which repository the ticket goes to. Gives the candidates if that is a tie.
fn find_repo(m: &mut Machine<'_>) -> Flow<Option<Vec<RepoSlug>>> {
    let (ticket, item) = (read::ticket(m)?, &m.item);
    let begun = item
        .repo_slug()
        .filter(|_| item.life.branches().0.is_some() || !item.former_prs.is_empty());
    let known = begun.or(m.trigger.repo()).or(item.repo_slug()).cloned();
    let slug = match known
        .map_or_else(|| routing::for_named(&ticket.key, &ticket.labels, m.policy), Routing::To)
    {
        Routing::To(slug) => slug,
        Routing::Tie(candidates) => return Ok(Some(candidates)),
        Routing::Nowhere => {
            let (key, team) = (&ticket.key, ticket.key.team());
            return Err(PortError::misconfigured(format!("no repository is known for {key}"))
                .with_remedy(format!(
                    "run workon inside a clone, or list {team:?} in the teams of a [[repo]]"
                ))
                .into());
        }
    };
    let (account, repo) = m.ask(ReadRepo { slug: slug.clone() })?;
    if m.item.life.repo().is_some_and(|known| known.id != repo.id) {
        m.item.repo_names.clear();
    }
    m.item.repo_names.extend([slug, repo.slug.clone()]);
    if let Some(start) = m.item.life.start_mut() {
        (start.account, start.repo) = (Some(account), Some(repo));
    }
    m.repo_policy()?;
    if m.item.blocks.get(&Cause::Setup).is_some_and(|block| block.subject == tie_subject()) {
        m.item.unblock(Cause::Setup);
    }
    Ok(None)
}

fn tie_subject() -> Digest {
    Digest::of(["repository"])
}

/// The ticket's pull request: the recorded one, or else one found by its key or its link.
fn find_pr(m: &mut Machine<'_>) -> Flow<Option<Arc<Snapshot>>> {
    if m.item.life.pr_ref().is_some() {
        return read::pr(m).map(Some);
    }
    let (ticket, repo) = (read::ticket(m)?, m.repo()?.slug);
    let (links, pr_at) =
        (ticket.links.iter().filter(|it| !it.only_related), m.forge_dialect().pr_at);
    let linked =
        links.filter_map(|link| m.item.repo_names.iter().find_map(|it| pr_at(it, &link.url)));
    let linked = linked.collect();
    let mut found = m.ask(FindPrs { repo: repo.clone(), key: key::pr(&ticket.id), linked })?;
    let unseen = &m.item.unseen;
    let is_awaited =
        unseen.may_appear(&Change::Opened, m.now) && !unseen.is_acknowledged(&Change::Opened);
    if is_awaited && found.iter().all(|pr| pr.state != PrState::Open) && m.pause() {
        m.forget(|effect| matches!(effect, Effect::FindPrs(_)));
        read::forget_ticket(m);
        return Err(Halt::Moved);
    }
    let replaced =
        |pr: &PrSummary| m.item.former_prs.iter().any(|(number, _)| *number == pr.number);
    found.retain(|pr| pr.state == PrState::Open || pr.ours && !replaced(pr));
    found.sort_by_key(|pr| (pr.state == PrState::Open, pr.ours, pr.number));
    while let Some(best) = found.pop() {
        let snapshot = m.ask(ReadPr { pr: PrRef { repo: repo.clone(), number: best.number } })?;
        // One that had ended when workon first saw it is the ticket's only by its key.
        if best.state != PrState::Open && !snapshot.pr.body.contains(&key::pr(&ticket.id).hidden())
        {
            continue;
        }
        // Anyone can get a pull request linked, even one between two of the repository's own branches.
        let person = snapshot.pr.author.iter().filter(|it| !it.bot).map(|it| it.login.clone());
        if best.ours
            || !snapshot.pr.from_fork && snapshot.pr.author.as_ref().is_none_or(|it| it.bot)
            || !read::writers(m, &snapshot, person.collect())?.is_empty()
        {
            read::ensure_sole_pr(m, &snapshot)?;
            return Ok(Some(snapshot));
        }
    }
    Ok(None)
}

/// Puts an ended pull request behind the item, and starts again.
fn replace(m: &mut Machine<'_>, ended: &Snapshot) -> Flow<Report> {
    if let Err(refusal) = claimable(m, true)? {
        return Ok(refusal);
    }
    observe::see(m, ended);
    m.item.life.teardown_mut().into_iter().for_each(|it| it.asked_again = true);
    teardown::run(m)?;
    let asked_at = asked_at(m);
    again::start_over(m, ended)?;
    m.item.edit_ticket(|ticket| ticket.asked_at = asked_at);
    read::forget_ticket(m);
    m.goto(Phase::Act(Step::Setup))
}

/// Claims a ticket that has no pull request.
fn begin(m: &mut Machine<'_>) -> Flow<Report> {
    let update = match claimable(m, false)? {
        Ok(update) => update,
        Err(refusal) => return Ok(refusal),
    };
    if let Some(report) =
        commands::obey(m)?.or_else(|| check_wording(m)).or_else(|| check_profile(m))
    {
        return Ok(report);
    }
    if let Some(account) = m.item.life.start().and_then(|start| start.account.clone()) {
        requester::find(m, &account)?;
    }
    let is_new = m.item.claimed() != Claimed::Yes;
    if is_new {
        let asked_at = asked_at(m);
        m.item.edit_ticket(|ticket| ticket.asked_at = ticket.asked_at.max(asked_at));
        // Nothing is claimed that cannot be started.
        if let Some(report) = agent::take_turn(m)? {
            return Ok(report);
        }
    }
    m.progress.admitted = true;
    answers::hear(m)?;
    ticket::acknowledge(m)?;
    ticket::put_back_if_clear(m)?;
    // A person who puts a blocked ticket back means it to stay there.
    if is_new || m.trigger.event().is_some() || m.item.blocks.is_empty() {
        claim(m, update)?;
    }
    outbox::send(m)?;
    m.goto(Phase::Implement)
}

/// Asks for the label again, if nobody can tell how the ticket read when it was labelled.
fn check_wording(m: &mut Machine<'_>) -> Option<Report> {
    let record = m.item.ticket.as_ref().filter(|it| it.handed_at.is_some())?;
    if record.trusted.as_ref().is_some_and(|it| it.has_gap()) {
        let what = Escalation::label_again(&m.policy.intake_label);
        let subject = relabel_subject(m);
        return Some(escalate(m, Cause::Setup, subject, what));
    }
    if awaits_label(m) {
        m.item.unblock(Cause::Setup);
    }
    None
}

/// Tells a person if the ticket's labels name no single profile.
fn check_profile(m: &mut Machine<'_>) -> Option<Report> {
    let (wishes, known) = (&m.item.ticket.as_ref()?.wishes, &m.policy.profiles);
    let named =
        profiles::of_labels(wishes, known).err().filter(|_| m.item.choices.profile.is_none());
    let subject = Digest::of(["profile"]);
    let Some(named) = named else {
        if still_blocked(m, Cause::Setup, &subject).is_some() {
            m.item.unblock(Cause::Setup);
        }
        return None;
    };
    let what = Escalation::no_profile(&named, known);
    Some(escalate(m, Cause::Setup, subject, what))
}

fn claimable(m: &mut Machine<'_>, opened_pr: bool) -> Flow<Result<TicketUpdate, Report>> {
    ticket::put_back_if_clear(m)?;
    let ticket = read::ticket(m)?;
    if ticket::is_set_aside(m, &ticket) {
        return Ok(Ok(TicketUpdate::default()));
    }
    let named = m.trigger.asks_at().is_some() || m.item.ticket.as_ref().is_some_and(|it| it.named);
    let rights = Rights {
        named,
        ours: opened_pr || m.item.claimed() != Claimed::No,
        begun: m.item.claimed() == Claimed::Yes,
    };
    Ok(roles::claim(&ticket, rights, &m.policy.roles)
        .map_err(|why| Outcome::NotClaimable.because(why)))
}

fn claim(m: &mut Machine<'_>, change: TicketUpdate) -> Flow<()> {
    let (ticket, named) = (read::ticket(m)?, m.trigger.asks_at().is_some());
    let holder =
        Holder::from(change.assignee.as_ref().or(ticket.assignee.as_ref().map(|user| &user.id)));
    m.item.edit_ticket(|it| {
        (it.claimed, it.named) = (it.claimed.max(Claimed::Maybe), it.named || named)
    });
    if ticket.identity != Identity::Person
        && ticket.delegate == Delegate::Nobody
        && m.item.claimed() != Claimed::Yes
    {
        // First, since a tracker may open a session for a delegation that has none.
        session::open(m)?;
        post::cosmetic(m, DelegateTicket { ticket: ticket.id.clone() })?;
    }
    m.item.edit_ticket(|it| it.is_delegated |= ticket.delegate == Delegate::Us);
    if change != TicketUpdate::default() {
        // After a crash, whoever else then has it was given it since.
        let before = Holder::from(ticket.assignee.as_ref().map(|user| &user.id));
        m.item.edit_ticket(|it| it.holder = Some(before));
        ticket::update(m, change, Role::InProgress)?;
    }
    m.item
        .edit_ticket(|it| (it.claimed, it.named, it.holder) = (Claimed::Yes, false, Some(holder)));
    Ok(())
}

/// The steps after the pull request exists.
fn present(m: &mut Machine<'_>, snapshot: &Snapshot) -> Flow<Report> {
    observe::see(m, snapshot);
    let (pr, review, ours) = (&snapshot.pr, &m.policy.review, m.pr()?.ours);
    if m.item.claimed() != Claimed::Yes {
        requester::find(m, &snapshot.viewer)?;
        match claimable(m, ours)? {
            Ok(update) => claim(m, update)?,
            Err(refusal) => return Ok(refusal),
        }
    } else if !m.pr()?.setup.is_empty()
        && let Some(report) = ticket::heed_withdrawal(m)?
    {
        return Ok(report);
    }
    m.progress.admitted = true;
    while let Some(step) = m.pr()?.setup.first().copied() {
        match step {
            SetupStep::Attach if m.item.ticket.is_none() => {}
            SetupStep::Attach => {
                outbox::send(m)?;
                let ticket = read::ticket(m)?;
                if !ticket.links.iter().any(|link| link.url == pr.url) {
                    let title = m.line(&format!("PR #{}: {}", pr.number, pr.title));
                    m.ask(Attach {
                        ticket: ticket.id.clone(),
                        link: Link { title, url: pr.url.clone(), only_related: false },
                    })?;
                }
            }
            SetupStep::InReview if review.mode == Mode::Bots => ticket::advance(m, Role::InReview)?,
            _ if !ours => {}
            SetupStep::Label => {
                let has_it = pr.labels.iter().any(|it| same_name(it, &review.label));
                if !has_it && !review.label.is_empty() {
                    post::cosmetic(m, Label { pr: snapshot.pr_ref(), name: review.label.clone() })?;
                }
                requester::assign(m, snapshot)?;
            }
            SetupStep::Invite => invite::run(m, snapshot)?,
            SetupStep::InReview => plan::update(m, snapshot)?,
        }
        m.item.edit_pr(|pr| _ = pr.setup.remove(&step));
    }
    finish(m);
    m.item.attention.again();
    let has_acted = m.progress.wrote || m.trigger.tick().is_some();
    Ok(if has_acted { Outcome::Acted } else { Outcome::Noop(Noop::AlreadySetUp) }
        .because(format!("{} is set up", pr.url)))
}

fn finish(m: &mut Machine<'_>) {
    m.progress.admitted = true;
    m.item.skip_setup();
    m.item.job.take_if(|job| job.work == Work::Implement);
}
