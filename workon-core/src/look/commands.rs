//! Obeying `workon stop` and `workon resume` in trusted people's comments.

use super::{Flow, Machine, Trigger, catch, key, post, read};
use crate::{
    Timestamp,
    effect::{ReadPr, SetSwitch},
    id::{FeedbackKey, FeedbackKind, WriteKey},
    item::Switch,
    log::LogKind,
    outcome::{Noop, Outcome, Report},
    ports::PortError,
    rules::{
        commands::{self, Command},
        feedback::Reader,
        posts,
        watermark::Watermark,
    },
    text,
};

struct Given {
    /// By this machine's clock.
    at: Timestamp,
    key: FeedbackKey,
    author: String,
    command: Command,
}

/// Reads the ticket and the pull request for commands alone. What cannot be read has none.
pub(crate) fn listen(m: &mut Machine<'_>) -> Flow<Option<Report>> {
    if m.item.ticket.is_some() {
        _ = catch(read::ticket(m), |_| true)?;
    }
    if m.item.life.pr_ref().is_some() {
        _ = catch(read::pr(m), |_| true)?;
    }
    obey(m)
}

/// Obeys the newest of the new commands in what this look has read, and acknowledges each.
///
/// It gives a report if the look should end there.
pub(crate) fn obey(m: &mut Machine<'_>) -> Flow<Option<Report>> {
    let mut given = given(m)?;
    given.sort_by_key(|it| it.at);
    // Only the item's own driver posts, so that nothing is posted twice.
    let may_post = !matches!(m.trigger, Trigger::Listen);
    let is_new = |it: &&Given| !m.control.commands.contains(&it.key);
    let new: Vec<_> =
        given.iter().filter(|it| it.command != Command::Unknown).filter(is_new).collect();
    let mut last = new.last().copied();
    if let Some(resume) = last.filter(|it| it.command == Command::Resume) {
        // A new store meets old commands, and an old resume must not overrule a newer hold.
        let is_old =
            is_acknowledged(m, resume)? && !m.item.said.contains(occasion(resume).as_str());
        last = last.filter(|_| !is_old);
    }
    let then = last.map(|it| match it.command {
        Command::Stop => Switch::Stop(m.line(&format!("{} stopped it with a comment", it.author))),
        _ => Switch::Resume,
    });
    let switch = Switch::Obey(new.iter().map(|it| it.key).collect(), then.map(Box::new));
    m.progress.admitted |= !new.is_empty();
    // After a crash, a resume that had only been acknowledged would pass for an old one.
    if last.is_some_and(|it| it.command == Command::Resume) {
        m.ask(SetSwitch { switch: switch.clone() })?;
    }
    for it in given.iter().filter(|_| may_post) {
        acknowledge(m, it)?;
    }
    if new.is_empty() {
        return Ok(None);
    }
    m.ask(SetSwitch { switch: switch.clone() })?;
    m.control.apply(&switch);
    let Some(last) = last else { return Ok(None) };
    Ok(Some(match m.control.stop_reason() {
        Some(reason) => {
            m.log(LogKind::Info, format!("stopped by {}", last.author));
            Noop::Stopped.because(reason)
        }
        None => Outcome::Acted.because(format!("resumed by {}", last.author)).until(m.now),
    }))
}

fn given(m: &mut Machine<'_>) -> Flow<Vec<Given>> {
    let (mut given, unused) = (Vec::new(), Watermark::default());
    let pr = m.item.life.pr_ref().map(|pr| ReadPr { pr: pr.clone() }.into());
    if pr.is_some_and(|it| m.answers.to(&it).is_some_and(Result::is_ok)) {
        let snapshot = read::pr(m)?;
        let all: Vec<_> = Reader::new(&snapshot, &unused, &m.policy.review).commands().collect();
        let writers = read::writers(m, &snapshot, all.iter().map(|it| it.1.into()).collect())?;
        let trusted = all.into_iter().filter(|(_, author, _)| writers.contains(*author));
        given.extend(trusted.map(|(version, author, command)| {
            let at = m.reads.forge_skew.to_local(version.created);
            Given { at, key: version.key, author: author.into(), command }
        }));
    }
    if let Some(reader) = m.reads.ticket_reader() {
        given.extend(reader.said().filter_map(|said| {
            let (command, _) = commands::read(&said.comment.body, &reader.ticket.viewer.name)?;
            let at = m.reads.tracker_skew.to_local(said.comment.created_at);
            Some(Given { at, key: said.version().key, author: said.author.into(), command })
        }));
    }
    Ok(given)
}

fn occasion(given: &Given) -> WriteKey {
    key::notice("command", &[&given.key.to_string()])
}

/// Whether the service shows the reply to it.
fn is_acknowledged(m: &mut Machine<'_>, given: &Given) -> Flow<bool> {
    Ok(match given.key.kind {
        FeedbackKind::Ticket => post::find_on_ticket(m, &occasion(given))?.is_some(),
        _ => posts::is_posted(&occasion(given), &*read::pr(m)?, &m.policy.review.marker),
    })
}

fn acknowledge(m: &mut Machine<'_>, given: &Given) -> Flow<()> {
    let (key, text) = (occasion(given), text::steering::acknowledgement(given.command));
    if m.item.said.contains(key.as_str()) || is_acknowledged(m, given)? {
        return Ok(());
    }
    let posted = match given.key.kind {
        FeedbackKind::Ticket => post::on_ticket(m, &key, text),
        _ => post::comment(m, &key, text),
    };
    // A stop must not wait for a service that takes no comments.
    match catch(posted, |_: &PortError| true)? {
        Ok(()) => _ = m.item.said.insert(key.to_string()),
        Err(error) => m.log(LogKind::Error, format!("could not acknowledge a command: {error}")),
    }
    Ok(())
}
