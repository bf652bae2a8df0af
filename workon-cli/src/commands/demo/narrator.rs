//! Tells a story at a pace that a person can follow.

use std::{fmt::Display, time::Duration};

use console::Style;

use crate::output::Stream;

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
    stream: Stream,
    paced: bool,
}

impl Narrator {
    /// Where stdout is kept for JSON, the story goes to stderr.
    pub fn new(json: bool) -> Self {
        let stream = if json { Stream::Err } else { Stream::Out };
        Self { stream, paced: stream.width().is_some() }
    }

    /// A paragraph in the narrator's own voice.
    pub async fn aside(&self, text: impl Display) {
        self.stream.text().add(text).show();
        self.pause(4).await;
    }

    pub async fn chapter(&self, title: &str) {
        self.pause(2).await;
        self.stream.text().add("\n").styled(&Style::new().bold(), title).show();
        self.pause(1).await;
    }

    /// Something that someone did.
    pub async fn act(&self, actor: Actor, deed: impl Display) {
        let (name, colour) = match actor {
            Actor::Workon => ("workon", Style::new().green()),
            Actor::Agent => ("agent", Style::new().magenta()),
            Actor::Ci => ("CI", Style::new().yellow()),
            Actor::Named(name) => (name, Style::new().cyan()),
        };
        let name = self.stream.text().styled(&colour, format!("{name:>NAME_WIDTH$}"));
        name.add(format_args!("  {deed}")).show();
        self.pause(1).await;
    }

    /// A post or a log, less the blank lines and the comments that GitHub would hide.
    pub async fn quote(&self, text: &str) {
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("<!--")) {
            let margin = self.stream.text().add(format_args!("{:NAME_WIDTH$}  ", ""));
            margin.styled(&Style::new().dim(), "│").add(format_args!(" {line}")).show();
        }
        self.pause(2).await;
    }

    async fn pause(&self, beats: u32) {
        if self.paced {
            tokio::time::sleep(BEAT * beats).await;
        }
    }
}
