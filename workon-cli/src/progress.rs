//! Progress on stderr: a line for each thing that happens, and on a terminal a live line below.

use std::{
    cell::Cell,
    convert::Infallible,
    fmt::Display,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use console::Style;
use indicatif::{ProgressBar, ProgressStyle};
use workon::{
    Engine,
    item::{Detail, Party, Status},
    log::{LogEntry, LogKind},
    ports::{Observer, Progress},
    target::Target,
};

use crate::output::{Stream, Text, flat, footer, say, set_footer};

const REFRESH: Duration = Duration::from_millis(300);
const SPIN: Duration = Duration::from_millis(120);

/// What the agent was last heard doing, for the live line.
static DOING: Mutex<Option<String>> = Mutex::new(None);

fn doing() -> MutexGuard<'static, Option<String>> {
    DOING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Lines;

impl Observer for Lines {
    fn progress(&self, item: &str, progress: Progress<'_>) {
        match (progress, footer()) {
            (Progress::Logged(entry), _) => logged(Stream::Err, "%H:%M:%SZ", item, entry).show(),
            (Progress::Agent(action), Some(_)) => *doing() = Some(action.to_owned()),
            (Progress::Agent(action), None) => {
                let line = format_args!("          {item}    {action}");
                Stream::Err.text().styled(&Style::new().dim(), line).show();
            }
            _ => {}
        }
    }
}

/// An entry of an item's history, for a person. `time` is a format for chrono.
pub fn logged(stream: Stream, time: &str, item: &str, entry: &LogEntry) -> Text {
    let (label, style) = match entry.kind {
        LogKind::Wait => ("waiting: ", Style::new()),
        LogKind::Block => ("needs a person: ", Style::new().yellow()),
        LogKind::Error => ("error: ", Style::new().red()),
        LogKind::Resume | LogKind::Transition | LogKind::Info => ("", Style::new()),
    };
    let told = entry.ticket_url.as_ref().or(entry.pr_url.as_ref());
    let told = told.filter(|_| entry.kind == LogKind::Block).map(|url| format!("; see {url}"));
    (stream.text().styled(&Style::new().dim(), entry.at.format(time)))
        .add(format_args!(" {item}  "))
        .wrapped(&style, format_args!("{label}{}{}", entry.message, told.unwrap_or_default()))
}

pub fn cost(status: &Status) -> Option<String> {
    status
        .cost_usd
        .filter(|usd| *usd > 0.0)
        .map(|usd| workon::report::dollars(usd, status.cost_estimated))
}

/// A line that says what is under way. Dropping it takes the line away.
pub struct Live {
    bar: ProgressBar,
    /// The last message that was shown.
    passed_on: Cell<Option<String>>,
}

impl Live {
    pub fn start(subject: impl Display) -> Self {
        let bar = ProgressBar::new_spinner().with_prefix(flat(subject));
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix:.bold}  {wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        if !bar.is_hidden() {
            bar.enable_steady_tick(SPIN);
            set_footer(Some(bar.clone()));
        }
        Self { bar, passed_on: Cell::default() }
    }

    /// Shows, once, what an item with no ticket has to say.
    pub fn pass_on(&self, Status { message, name, .. }: &Status) {
        if let (true, Some(message)) =
            (self.passed_on.replace(message.clone()) != *message, message)
        {
            message.lines().for_each(|line| say(format_args!("  > {}", flat(line))));
            say(format_args!("To reply, run `workon tell {name} TEXT`."));
        }
    }

    /// Keeps it up to date from the store. In a pipe, a new stage or cost gets a line instead.
    pub async fn follow(&self, engine: &Engine, target: &Target) -> Infallible {
        let (clock, mut before) = (&engine.ports().clock, None);
        loop {
            // The driver reports a store that fails.
            if let Ok(Detail { status, party, .. }) = engine.inspect().detail(target).await {
                self.pass_on(&status);
                let cost = cost(&status).map(|cost| format!(", {cost}"));
                let standing = format!("{}{}", status.stage, cost.unwrap_or_default());
                if self.bar.is_hidden()
                    && before.replace(standing.clone()).as_ref() != Some(&standing)
                {
                    let at = clock.now().format("%H:%M:%SZ");
                    say(format_args!("{at} {}  stage: {standing}", status.name));
                }
                doing().take_if(|_| party != Party::Agent);
                let left = status.retry_at.and_then(|at| (at - clock.now()).to_std().ok());
                let now = match (party, doing().as_ref(), left) {
                    (_, Some(action), _) => format!("agent: {action}"),
                    (Party::Agent, ..) => "the agent is working".into(),
                    (Party::Time, _, Some(left)) => {
                        format!("{}: {}", countdown(left), status.waiting_on)
                    }
                    _ => status.waiting_on,
                };
                self.bar.set_prefix(flat(format_args!("{} ({standing})", status.name)));
                self.bar.set_message(flat(now));
            }
            clock.sleep(REFRESH).await;
        }
    }
}

fn countdown(left: Duration) -> String {
    format!("{}:{:02} to go", left.as_secs() / 60, left.as_secs() % 60)
}

impl Drop for Live {
    fn drop(&mut self) {
        set_footer(None);
        self.bar.finish_and_clear();
    }
}
