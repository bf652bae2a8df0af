//! The CI, the `verify` command and the agent of a history. Each goes by the files that it finds.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use workon_core::ports::{Ending, Reply, ReplyDecision, TaskKind, Verdict};

use super::{Behaviour, Build, Setting, cast::Cast};
use crate::{
    Job, Turn,
    invariants::{FAILS_VERIFY, REMARK, SECRET, remarks},
    lock,
};

pub(super) const VERIFY: &str = "make check";
/// Names the [`Build`] that a commit gets.
pub(super) const CI: &str = "ci.txt";
/// The same, for the check that only the base can break or mend.
pub(super) const BASE_CI: &str = "base/ci.txt";
/// The file that both the agent and the base change.
pub(super) const CONTESTED: &str = "contested.txt";
const TIDINESS: &str = FAILS_VERIFY.0;
const UNTIDY: &str = FAILS_VERIFY.1;
const BUILD_TIME: Duration = Duration::from_secs(60);

/// A further line for anything that anyone writes.
pub(super) fn aside(setting: Setting) -> String {
    if setting.secrets { format!("\nThe token was {SECRET}") } else { String::new() }
}

pub(super) fn job(name: &str, outcome: Build, setting: Setting) -> Job {
    let failed = |error: &str| Job::failed(name, &format!("{error}{}\n", aside(setting)));
    match outcome {
        Build::Green => Job::passed(name),
        Build::Red => failed("error[E0308]: mismatched types"),
        Build::Flaky => failed("Error: read ECONNRESET"),
        Build::Stuck => Job::running(name),
    }
}

pub(super) fn install(cast: &Arc<Mutex<Cast>>) {
    let Cast { world, setting, .. } = &*lock(cast);
    let (setting, repo) = (*setting, world.repo());
    repo.ci(move |build| {
        let job = |name, file| {
            let outcome = match build.file(file).as_deref() {
                Some("Red") => Build::Red,
                Some("Flaky") if build.attempt == 1 => Build::Flaky,
                Some("Stuck") => Build::Stuck,
                _ => Build::Green,
            };
            job(name, outcome, setting)
        };
        vec![job("test", CI).takes(BUILD_TIME), job("lint", BASE_CI).takes(BUILD_TIME / 2)]
    });
    if setting.up_to_date {
        repo.require_up_to_date();
    }
    if setting.queue {
        repo.require_queue();
    }
    world.shell().on(VERIFY, move |worktree| match worktree.read(TIDINESS).as_deref() {
        Some(UNTIDY) => Err(format!("error: it is untidy{}", aside(setting))),
        _ => Ok(()),
    });

    use TaskKind::{AddressFeedback, FixCi, FixVerify, Implement, ResolveConflicts};
    for kind in [Implement, AddressFeedback, FixCi, ResolveConflicts, FixVerify] {
        // The cast holds the world, which would otherwise never be freed.
        let cast = Arc::downgrade(cast);
        world.agent().on(kind, move |turn| match cast.upgrade() {
            Some(cast) => take_turn(turn, &mut lock(&cast)),
            None => turn.usual(),
        });
    }
}

fn take_turn(turn: &mut Turn<'_>, cast: &mut Cast) -> Ending {
    for deed in std::mem::take(&mut cast.meanwhile) {
        let event = cast.perform(deed);
        cast.late.extend(event);
    }
    let behaviour = cast.behaviours.pop_front().unwrap_or(Behaviour::Works);
    let say = |text: &str| format!("{text}{}", aside(cast.setting));
    if !matches!(behaviour, Behaviour::Idle | Behaviour::Declines | Behaviour::Limited) {
        turn.write(&format!("scratch/{}.txt", turn.number), "notes\n");
    }
    match behaviour {
        Behaviour::Limited => {
            return Ending::Unavailable { reason: say("No quota."), retry_at: None };
        }
        Behaviour::NeedsHuman => return Ending::NeedsHuman(say("Which way is meant?")),
        Behaviour::Crashes => return Ending::Failed(say("It exited with 1.")),
        Behaviour::Useless | Behaviour::Idle | Behaviour::Declines => {}
        Behaviour::Works => work(turn),
        Behaviour::Slow => work(turn.takes(Duration::from_secs(65))),
        Behaviour::Sloppy => work(turn.write(TIDINESS, UNTIDY)),
        Behaviour::Commits => {
            work(turn);
            turn.worktree.commit("Work on it");
        }
    }
    let decision = match behaviour {
        Behaviour::Declines => ReplyDecision::Declined,
        _ => ReplyDecision::Fixed,
    };
    let replies = turn.task.items.iter().map(|item| Reply {
        key: item.key,
        decision,
        text: say(&remarks(&item.body).collect::<Vec<_>>().join("\n")),
    });
    Ending::Done(Verdict {
        summary: Some(say("Made the change.")),
        commit_message: Some(say("fix: make the change\n")),
        replies: replies.collect(),
        ..Verdict::default()
    })
}

/// What it writes depends on the task alone, so that the end does not depend on the way there.
fn work(turn: &mut Turn<'_>) {
    let task = turn.task;
    match task.kind {
        TaskKind::Implement => drop(turn.write(CONTESTED, "ours\n")),
        TaskKind::ReviewMilestone => {}
        TaskKind::FixCi => drop(turn.write(CI, "Green")),
        TaskKind::FixVerify => drop(turn.write(TIDINESS, "tidy")),
        TaskKind::ResolveConflicts => {
            task.files.iter().for_each(|path| turn.worktree.write(path, "both\n"));
        }
        TaskKind::AddressFeedback => {
            for remark in task.items.iter().flat_map(|item| remarks(&item.body)) {
                let number = remark[REMARK.len()..].split(' ').next().unwrap_or_default();
                turn.write(&format!("fixes/{number}.txt"), remark);
            }
        }
    }
}
