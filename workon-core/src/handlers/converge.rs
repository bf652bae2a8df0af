//! `convergence-check`: saying, once for each change, that nothing is left to do.

use crate::{
    decide::Scene,
    engine::{Handled, Session},
    log::LogKind,
    outcome::Outcome,
    policy::Strategy,
    rules::{reviewers, trailers},
    text,
    write::key,
};

pub(crate) async fn run(s: &mut Session<'_>, scene: &Scene) -> Handled {
    let snapshot = &scene.snapshot;
    let reviewers = reviewers::of(snapshot, &s.policy.review);
    let rebased = (s.policy.base.strategy == Strategy::Rebase)
        .then(|| trailers::last_job(&snapshot.pr.commits));
    let change = s.item.head().map_or(&snapshot.pr.head, |it| &it.change);
    let key = key::converged(snapshot, &rebased.flatten().unwrap_or_else(|| change.to_string()));
    // A pull request alone is its own notice board, and a comment there would only be noise.
    if s.item.ticket.is_some() {
        let message = text::ticket::converged(&snapshot.pr, &scene.ci, &reviewers);
        s.tell(key.clone(), message).await?;
    }
    let note = format!("converged: {}, and no feedback is open", text::ci(&scene.ci));
    s.announce("convergence", &key, None, &note).await?;
    if let Some(pr) = &mut s.item.pr {
        pr.converged = true;
    }
    s.log(LogKind::Info, &note);
    Ok(Outcome::Acted.because(note))
}
