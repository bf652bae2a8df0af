//! Tells a story at a pace that a person can follow.

use std::{
    env,
    fmt::Display,
    io::{self, IsTerminal as _},
    time::Duration,
};

use clap::builder::styling::{AnsiColor, Style};

use crate::output::{print, say};

const BEAT: Duration = Duration::from_millis(135);
const NAME_WIDTH: usize = 8;

/// Someone in a story.
#[derive(Clone, Copy)]
pub enum Actor {
    Workon,
    Agent,
    Ci,
    /// A person or a review bot.
    Named(&'static str),
}

pub struct Narrator {
    write: fn(String),
    paced: bool,
    coloured: bool,
}

impl Narrator {
    /// Where stdout is kept for JSON, the story goes to stderr.
    pub fn new(json: bool) -> Self {
        let (write, terminal): (fn(String), _) = match json {
            true => (say, io::stderr().is_terminal()),
            false => (print, io::stdout().is_terminal()),
        };
        let plain = env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty())
            || env::var_os("TERM").is_some_and(|it| it == "dumb");
        Self { write, paced: terminal, coloured: terminal && !plain }
    }

    /// A paragraph in the narrator's own voice.
    pub async fn aside(&self, text: impl Display) {
        (self.write)(text.to_string());
        self.pause(4).await;
    }

    pub async fn chapter(&self, title: &str) {
        self.pause(2).await;
        (self.write)(format!("\n{}", self.paint(Style::new().bold(), title)));
        self.pause(1).await;
    }

    /// Something that someone did.
    pub async fn act(&self, actor: Actor, deed: impl Display) {
        let (name, colour) = match actor {
            Actor::Workon => ("workon", AnsiColor::Green),
            Actor::Agent => ("agent", AnsiColor::Magenta),
            Actor::Ci => ("CI", AnsiColor::Yellow),
            Actor::Named(name) => (name, AnsiColor::Cyan),
        };
        let name = self.paint(colour.on_default(), &format!("{name:>NAME_WIDTH$}"));
        (self.write)(format!("{name}  {deed}"));
        self.pause(1).await;
    }

    /// A post or a log, less the blank lines and the comments that GitHub would hide.
    pub async fn quote(&self, text: &str) {
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("<!--")) {
            let bar = self.paint(Style::new().dimmed(), "│");
            (self.write)(format!("{:NAME_WIDTH$}  {bar} {line}", ""));
        }
        self.pause(2).await;
    }

    fn paint(&self, style: Style, text: &str) -> String {
        if self.coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    async fn pause(&self, beats: u32) {
        if self.paced {
            tokio::time::sleep(BEAT * beats).await;
        }
    }
}
