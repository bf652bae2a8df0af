//! Results go to stdout, and everything else to stderr.
//!
//! Any text may be someone else's, so nothing that could steer a terminal gets through. A reader
//! that has gone away, as `head` does, is no reason to stop halfway through a step.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write as _},
    sync::{Mutex, PoisonError},
};

use console::{Style, Term};
use indicatif::ProgressBar;
use serde::Serialize;
use tracing_subscriber::{
    filter::Targets, layer::SubscriberExt as _, util::SubscriberInitExt as _,
};

/// Anything narrower is treated as this wide, and wraps as it may.
const NARROWEST: usize = 40;

/// The line at the foot of the terminal, which everything else is printed above.
static FOOTER: Mutex<Option<ProgressBar>> = Mutex::new(None);

pub fn print(result: impl Display) {
    Stream::Out.text().add(result).show();
}

pub fn say(diagnostic: impl Display) {
    Stream::Err.text().add(diagnostic).show();
}

/// Prints JSON on one line.
pub fn json_line(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string(value).map(|json| print(escaped(&json)))
}

/// Prints JSON for a person and a program alike.
pub fn json(value: &impl Serialize) -> serde_json::Result<()> {
    serde_json::to_string_pretty(value).map(|json| print(escaped(&json)))
}

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn text(self) -> Text {
        Text { stream: self, text: String::new() }
    }

    /// How many columns it has, if it is a terminal.
    pub fn width(self) -> Option<usize> {
        let terminal = match self {
            Self::Out => Term::stdout(),
            Self::Err => Term::stderr(),
        };
        terminal.is_term().then(|| usize::from(terminal.size().1).max(NARROWEST))
    }
}

/// Text for one stream, whose only escapes are its styles, and only where those are wanted.
#[must_use]
pub struct Text {
    stream: Stream,
    text: String,
}

impl Text {
    pub fn add(self, text: impl Display) -> Self {
        self.styled(&Style::new(), text)
    }

    pub fn styled(mut self, style: &Style, text: impl Display) -> Self {
        let style = match self.stream {
            Stream::Out => style.clone().for_stdout(),
            Stream::Err => style.clone().for_stderr(),
        };
        _ = write!(self.text, "{}", style.apply_to(harmless(&text.to_string())));
        self
    }

    /// Adds a paragraph. On a terminal it is wrapped, to stay in the column where it began.
    pub fn wrapped(self, style: &Style, text: impl Display) -> Self {
        let indent = console::measure_text_width(self.text.rsplit('\n').next().unwrap_or_default());
        let room = self.stream.width().map_or(usize::MAX, |it| it.saturating_sub(indent).max(20));
        // A path or an address must stay whole to be copied.
        let options = textwrap::Options::new(room)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let text = textwrap::fill(&harmless(&text.to_string()), options);
        self.styled(style, text.replace('\n', &format!("\n{:indent$}", "")))
    }

    /// Prints it, and a line end.
    pub fn show(self) {
        _ = self.try_show();
    }

    pub fn try_show(mut self) -> io::Result<()> {
        self.text.push('\n');
        let write = || match self.stream {
            Stream::Out => io::stdout().write_all(self.text.as_bytes()),
            Stream::Err => io::stderr().write_all(self.text.as_bytes()),
        };
        match footer() {
            Some(footer) => footer.suspend(write),
            None => write(),
        }
    }
}

pub fn footer() -> Option<ProgressBar> {
    FOOTER.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

pub fn set_footer(footer: Option<ProgressBar>) {
    *FOOTER.lock().unwrap_or_else(PoisonError::into_inner) = footer;
}

/// Whether a character can move the cursor, start an escape or reverse the text after it.
fn steers(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn harmless(text: &str) -> String {
    console::strip_ansi_codes(text).replace(steers, "")
}

/// Harmless, and on one line.
pub fn flat(text: impl Display) -> String {
    harmless(&text.to_string()).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same JSON value, with escapes for the characters that printing would drop.
fn escaped(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut text, c| {
        match steers(c) {
            true => _ = write!(text, "\\u{:04x}", u32::from(c)),
            false => text.push(c),
        }
        text
    })
}

/// Shows the warnings of workon's own crates, which keep secrets out of them.
pub fn log_warnings() {
    struct Warnings;
    impl io::Write for Warnings {
        fn write(&mut self, event: &[u8]) -> io::Result<usize> {
            say(String::from_utf8_lossy(event).trim());
            Ok(event.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let format =
        tracing_subscriber::fmt::layer().with_writer(|| Warnings).with_target(false).without_time();
    tracing_subscriber::registry()
        .with(format)
        .with(Targets::new().with_target("workon", tracing::Level::WARN))
        .init();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_steers_a_terminal_and_json_loses_none() {
        for (text, shown) in [
            ("a\u{1b}[31mb\u{1b}[0m", "ab"),
            ("a\r\nb\u{8}\u{7}\tc", "a\nb\tc"),
            ("a\u{202e}b\u{7f}\u{85}", "ab"),
            ("naïve 日本", "naïve 日本"),
        ] {
            assert_eq!(harmless(text), shown);
            let json = harmless(&escaped(&serde_json::json!(text).to_string()));
            assert_eq!(serde_json::from_str::<String>(&json).ok().as_deref(), Some(text));
        }
    }
}
