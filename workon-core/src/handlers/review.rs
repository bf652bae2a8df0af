//! Asking the review bot, the operator or the team for a review.
//!
//! The engagement comment comes last, so that a round which has one has everything else.

use crate::{
    decide::Observation,
    effect::{ClearDraft, RequestReview},
    facts::{Author, Reviewer, Role, Snapshot},
    item::{Stage, WaitsFor},
    log::LogKind,
    look::{Flow, Machine, Once, Phase, catch, key, observe, post, ticket, waiting},
    outcome::{Outcome, Report},
    policy::{Credentials, Mode},
    ports::PortError,
    rules::{bots::COPILOT, engagement, posts::same_account, review, review_record::CopilotRound},
    text,
};

pub(crate) fn ask(m: &mut Machine<'_>, seen: &Observation) -> Flow<Report> {
    waiting::end(m);
    // What ended the last round is stored as spent first, or a crash would have it end this one too.
    m.item.edit_pr(|pr| pr.review.objected = false);
    let note = match m.item.stage() {
        Stage::ReadyForCopilotReview => ask_copilot(m, &seen.snapshot)?,
        stage => ask_people(m, seen, stage)?,
    };
    m.log(LogKind::Info, &note);
    m.goto(Phase::Asked(note))
}

/// Sees which stage the request has led to.
pub(crate) fn asked(m: &mut Machine<'_>, note: String) -> Flow<Report> {
    observe::again(m)?;
    let awaited = m.item.review().filter(|it| !it.stage.asks() && it.stage < Stage::ReadyForMerge);
    if let Some(what) = awaited.map(|it| text::review::waiting(it.stage, &it.awaiting)) {
        waiting::begin(m, WaitsFor::Person, &what);
    }
    Ok(Outcome::Acted.because(note))
}

fn ask_copilot(m: &mut Machine<'_>, snapshot: &Snapshot) -> Flow<String> {
    if m.once(Once::Start) {
        let round = CopilotRound {
            at: m.now,
            reviews: review::copilot_reviews(snapshot).count(),
            confirmed: false,
        };
        m.item.edit_pr(|pr| pr.review.copilot = Some(round));
    }
    if !request(m, snapshot, Reviewer::Account(Author::bot(COPILOT)))? {
        m.item.edit_pr(|pr| pr.review.copilot_refused = true);
        return Ok("going on without Copilot".into());
    }
    begin_review(m)?;
    m.item.edit_pr(|pr| pr.review.copilot.iter_mut().for_each(|round| round.confirmed = true));
    Ok("asked Copilot for a review".into())
}

fn ask_people(
    m: &mut Machine<'_>,
    Observation { snapshot, approvals, checks_left, .. }: &Observation,
    stage: Stage,
) -> Flow<String> {
    let (policy, pr) = (&m.policy.review, &snapshot.pr);
    let for_team = policy.mode == Mode::Team && stage == Stage::ReadyForPublicReview;
    let round = engagement::all(snapshot, &policy.marker).pop().map(|it| it.post);
    let engage = !(review::is_engaged(&m.pr()?.review, round) || for_team && approvals.operator);
    let shared = policy.credentials == Credentials::Shared;
    if policy.mode == Mode::Solo && pr.draft {
        m.ask(ClearDraft { pr: snapshot.pr_ref() })?;
    }

    let mut reviewers = Vec::new();
    if engage && !shared && !approvals.operator {
        reviewers.push(Reviewer::Account(Author::person(&policy.operator)));
    }
    if for_team {
        let approved =
            |name: &str| approvals.writers.iter().any(|it| it.eq_ignore_ascii_case(name));
        reviewers.extend(
            review::team(policy, &snapshot.viewer).filter(|it| !approved(it.name())).cloned(),
        );
    }
    // Only its author can lift a request for changes.
    for (objector, _) in approvals.objectors.iter().filter(|(_, by_writer)| **by_writer) {
        if !reviewers.iter().any(|it| it.name().eq_ignore_ascii_case(&objector.login)) {
            reviewers.push(Reviewer::Account(objector.clone()));
        }
    }
    let mut asked = Vec::new();
    for reviewer in reviewers {
        let name = reviewer.name().to_owned();
        asked.extend(request(m, snapshot, reviewer)?.then_some(name));
    }
    begin_review(m)?;

    if engage {
        if shared && m.item.ticket.is_some() {
            post::on_ticket(
                m,
                &key::engaged(snapshot, round),
                &text::review::on_ticket(pr, policy),
            )?;
        }
        let text = text::review::engagement(pr, checks_left.as_deref(), policy);
        post::comment(m, &engagement::next_key(snapshot, round), &text)?;
        if !asked.contains(&policy.operator) {
            asked.insert(0, policy.operator.clone());
        }
    }
    m.item.edit_pr(|pr| pr.review.team_asked = for_team);
    Ok(match asked.is_empty() {
        true => "nobody is left to ask, so anyone with write access may review it".into(),
        false => format!("asked {} for a review", text::and(asked)),
    })
}

/// Tells whether a review is now awaited from them. workon never asks its own account.
pub(super) fn request(m: &mut Machine<'_>, snapshot: &Snapshot, reviewer: Reviewer) -> Flow<bool> {
    if let Reviewer::Account(account) = &reviewer {
        if snapshot.pr.author.iter().chain([&snapshot.viewer]).any(|it| same_account(it, account)) {
            return Ok(false);
        }
        if snapshot.pr.requested.iter().any(|it| same_account(it, account)) {
            return Ok(true);
        }
    }
    let name = reviewer.name().to_owned();
    let Err(error) =
        catch(m.ask(RequestReview { pr: snapshot.pr_ref(), reviewer }), PortError::is_lasting)?
    else {
        return Ok(true);
    };
    m.log(LogKind::Error, format!("could not ask {name} for a review: {error}"));
    let text = text::hold::request_refused(&snapshot.pr, &name, &m.line(&error.message));
    let key = key::notice("unasked", &[&snapshot.pr.number.to_string(), &name]);
    post::notify(m, "review-request-refused", &key, None, &text)?;
    post::tell(m, &key, &text).map(|()| false)
}

/// Moves the ticket, at the first request.
fn begin_review(m: &mut Machine<'_>) -> Flow<()> {
    if m.item.ticket.is_some() && !m.pr()?.review.in_review {
        ticket::advance(m, Role::InReview)?;
        m.item.edit_pr(|pr| pr.review.in_review = true);
    }
    Ok(())
}
