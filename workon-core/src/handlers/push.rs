//! `pr-push`: looking at the pull request has already recorded its head.

use crate::{
    decide::Scene,
    engine::Session,
    log::LogKind,
    outcome::{Noop, Outcome, Report},
};

pub(crate) fn run(s: &mut Session<'_>, scene: &Scene) -> Report {
    let head = scene.snapshot.pr.head.short();
    if !scene.head_is_new {
        return Noop::AlreadySeen.because(format!("{head} is already recorded"));
    }
    // An imported item has no earlier head to compare with, so the event is all there is to go by.
    if let Some(pr) = &mut s.item.pr {
        pr.converged = false;
    }
    let note = format!("the head is now {head}");
    s.log(LogKind::Info, &note);
    Outcome::Acted.because(note)
}
