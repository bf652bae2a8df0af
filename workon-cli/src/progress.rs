//! Progress on stderr, a line for each thing that happens.

use workon::{
    log::{LogEntry, LogKind},
    ports::{Observer, Progress},
};

use crate::output::say;

pub struct Lines;

impl Observer for Lines {
    fn progress(&self, item: &str, progress: Progress<'_>) {
        match progress {
            Progress::Logged(LogEntry { at, kind, message, .. }) => {
                let label = match kind {
                    LogKind::Wait => "waiting: ",
                    LogKind::Block => "needs a person: ",
                    LogKind::Error => "error: ",
                    LogKind::Resume | LogKind::Transition | LogKind::Info => "",
                };
                say(format_args!("{} {item}  {label}{message}", at.format("%H:%M:%SZ")));
            }
            Progress::Agent(doing) => say(format_args!("          {item}    {doing}")),
            _ => {}
        }
    }
}
