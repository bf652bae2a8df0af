//! `convergence-check`: saying, once for each change, that nothing is left to do.

use crate::{
    decide::Scene,
    engine::{Handled, Session},
    log::LogKind,
    outcome::Outcome,
    rules::reviewers,
    text,
    write::key,
};

pub(crate) async fn run(s: &mut Session<'_>, scene: &Scene) -> Handled {
    let snapshot = &scene.snapshot;
    let reviewers = reviewers::of(snapshot, &s.policy.review);
    // A pull request alone is its own notice board, and a comment there would only be noise.
    if s.item.ticket.is_some() {
        let change = s.item.head().map_or(&snapshot.pr.head, |head| &head.change);
        let message = text::ticket::converged(&snapshot.pr, &scene.ci, &reviewers);
        s.tell(key::converged(snapshot, change), message).await?;
    }
    if let Some(pr) = &mut s.item.pr {
        pr.converged = true;
    }
    let note = format!("converged: {}, and no feedback is open", text::ci(&scene.ci));
    s.log(LogKind::Info, &note);
    Ok(Outcome::Acted.because(note))
}
