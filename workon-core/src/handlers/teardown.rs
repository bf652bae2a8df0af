//! `pr-merged` and `pr-closed`: one final comment, the ticket's last move, and the worktree.

use super::{plan, setup::advance};
use crate::{
    change,
    engine::{Fault, Handled, Session},
    facts::{PrState, Role, Snapshot},
    item::{Cause, Phase, Teardown},
    log::LogKind,
    outcome::{Noop, Outcome},
    policy::Mode,
    ports::ErrorKind,
    rules::stage::When,
    text,
    write::{Write, key},
};

pub(crate) async fn run(s: &mut Session<'_>, snapshot: &Snapshot) -> Handled {
    let (ending, summary) = (snapshot.pr.state, text::ticket::ended(snapshot));
    let mut progress = match &s.item.phase {
        // It may have been reopened and ended again unseen.
        Phase::Teardown(known) if known.ending.is_none_or(|known| known == ending) => known.clone(),
        _ => Teardown::default(),
    };
    progress.ending = Some(ending);
    let unread = s.item.ticket.as_ref().is_some_and(|ticket| ticket.id.is_none());
    if unread && !s.is_stored() {
        // A mistyped ticket must leave nothing behind. Any other failure comes up again below.
        match s.ticket().await {
            Err(Fault::Port(error)) if error.kind != ErrorKind::NotFound => {}
            result => drop(result?),
        }
    }

    s.admitted = true;
    s.see(snapshot);
    s.item.phase = Phase::Teardown(progress.clone());
    s.item.attention.pulse = Some(snapshot.pulse.clone());
    if progress.finished {
        change::clear_litter(s).await?;
        return Ok(Noop::AlreadyTornDown.because(summary));
    }
    s.end_wait();
    s.item.blocks.retain(|cause, _| *cause == Cause::Failure);
    s.item.set_building_in(None);
    s.save().await?;

    change::wind_up(s).await?;
    // With bots alone, a pull request that workon never worked on is not worth a clone.
    let worth_asking = s.policy.review.mode != Mode::Bots || s.item.worktree.is_some();
    if matches!(ending, PrState::Closed(_)) && worth_asking && !snapshot.pr.from_fork {
        let absorbed = s.is_absorbed(snapshot).await?;
        s.item.edit_review(|review| review.absorbed = absorbed);
        s.see(snapshot);
    }
    let shipped = s.item.is_so(When::Shipped);
    plan::close(s, snapshot, shipped).await?;
    if s.item.ticket.is_some() {
        match finish_ticket(s, snapshot, &summary, progress.announced).await {
            Err(Fault::Port(error)) if error.kind == ErrorKind::NotFound => {
                s.log(LogKind::Error, format!("could not tell the ticket: {error}"));
            }
            result => result?,
        }
    }
    let kept = change::dismantle(s).await?;
    s.ports.agent.forget(s.item.id()).await;
    s.item.phase = Phase::Teardown(Teardown { announced: true, finished: true, ..progress });
    let note = [Some(summary), kept.map(|kept| format!("Note: {kept}"))].into_iter().flatten();
    let note = note.collect::<Vec<_>>().join(" ");
    s.log(LogKind::Info, &note);
    Ok(Outcome::Acted.because(note))
}

async fn finish_ticket(
    s: &mut Session<'_>,
    snapshot: &Snapshot,
    summary: &str,
    announced: bool,
) -> Result<(), Fault> {
    let shipped = s.item.is_so(When::Shipped);
    let remaining = s.item.setup.remaining.clone().filter(|_| shipped);
    if !announced {
        let summary = match snapshot.pr.state {
            PrState::Closed(_) if shipped => format!("{summary} {}", text::ticket::ABSORBED),
            _ => summary.to_owned(),
        };
        let text = text::ticket::final_comment(&summary, remaining.as_deref());
        s.write(&Write::TicketComment { key: key::ended(snapshot), text }).await?;
    }
    if shipped && remaining.is_none() {
        advance(s, Role::Delivered).await?;
    }
    Ok(())
}
