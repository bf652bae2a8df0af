//! Chooses the lines of a log that are likeliest to explain a failure. The log has been redacted.
//!
//! Windows open at the end of each failed step and at lines that speak of an error, and grow a
//! line at a time until the room is used. Each has a pace, so the likelier ones grow further.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashSet, btree_map::Entry},
};

use super::{
    log::LogStep,
    signs::{self, Mention},
};
use crate::markdown::{clip, one_line};

/// With the steps' commands and the marks of what is left out, this stays under 32 KiB.
pub(super) const ROOM: usize = 29 << 10;
const MAX_LINE_BYTES: usize = 1000;
const MAX_COMMAND_BYTES: usize = 200;
const MAX_STEPS: usize = 5;
/// Mentions of errors are looked for this far from either end of a step.
const SEARCHED_BYTES: usize = 2 << 20;
/// How many mentions of each strength open a window, from either end.
const MAX_MENTIONS: usize = 40;
const GAP: &str = "[…]";

/// A line, by its step and the byte at which it starts.
pub(super) type LinePlace = (usize, usize);

/// What a window's first line costs, and each further one above and below. The cheapest line is next.
#[derive(Clone, Copy)]
struct Pace {
    start: usize,
    up: usize,
    down: usize,
}

const ENDING: Pace = Pace { start: 0, up: 1, down: 1 };
/// An error's details mostly follow it.
const LEADING: Pace = Pace { start: 0, up: 5, down: 2 };

impl Pace {
    /// `rank` counts from the nearer end: the first errors are causes, and the last are summaries.
    fn of(mention: Mention, rank: usize) -> Self {
        match (mention, rank) {
            (Mention::Plain, 0) => LEADING,
            (Mention::Plain, _) => Self { start: 3 * rank, up: 12, down: 5 },
            (Mention::Passing, _) => Self { start: 20 + 9 * rank, up: 36, down: 15 },
        }
    }
}

/// The side of a window that grows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    cost: usize,
    place: LinePlace,
    upwards: bool,
    pace: usize,
}

/// About `room` bytes of the steps. `error` is where one was recognised.
pub(super) fn of(steps: &[LogStep<'_>], error: Option<LinePlace>, mut room: usize) -> String {
    let kept = |step: usize| step < MAX_STEPS - 1 || step == error.map_or(0, |it| it.0);
    let texts: BTreeMap<_, _> = (steps.iter().enumerate())
        .filter(|&(step, _)| kept(step))
        .map(|(step, it)| {
            (step, it.before_clean_up(error.filter(|it| it.0 == step).map(|it| it.1)))
        })
        .collect();
    let ends = texts.iter().map(|(&step, text)| ((step, text.len()), ENDING));
    let mut edges = BinaryHeap::new();
    for ((step, at), pace) in ends.chain(error.map(|it| (it, LEADING))).chain(mentions(&texts)) {
        let place = (step, line_start(texts[&step], at.min(texts[&step].len())));
        let edge = |upwards, each| Reverse(Edge { cost: pace.start, place, upwards, pace: each });
        edges.extend([edge(true, pace.up), edge(false, pace.down)]);
    }

    let mut chosen = BTreeMap::new();
    while let Some(Reverse(edge)) = edges.pop() {
        let (step, at) = edge.place;
        let text = texts[&step];
        let end = match chosen.entry(edge.place) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let end = line_end(text, at);
                let line = clip(text[at..end].trim_end(), MAX_LINE_BYTES);
                let Some(left) = room.checked_sub(line.len() + 1) else { break };
                room = left;
                new.insert((end, line))
            }
        }
        .0;
        let next = match edge.upwards {
            true => at.checked_sub(1).map(|at| line_start(text, at)),
            false => (end < text.len()).then_some(end + 1),
        };
        let cost = edge.cost + edge.pace;
        edges.extend(next.map(|at| Reverse(Edge { cost, place: (step, at), ..edge })));
    }
    joined(steps, chosen)
}

/// The first lines, for text that puts what matters first.
pub(super) fn start(text: &str) -> String {
    let mut used = 0;
    let fits = |line: &Cow<'_, str>| {
        used += line.len() + 1;
        used <= ROOM
    };
    let lines = text.lines().map(|line| clip(line.trim_end(), MAX_LINE_BYTES));
    lines.take_while(fits).collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned()
}

/// The lines that speak of an error. Of those that differ only in numbers, the first stands for all.
fn mentions(texts: &BTreeMap<usize, &str>) -> Vec<(LinePlace, Pace)> {
    let mut seen = HashSet::new();
    let mut found = BTreeMap::<Mention, Vec<LinePlace>>::new();
    for (&step, text) in texts {
        let head = line_end(text, SEARCHED_BYTES.min(text.len()));
        let tail = line_start(text, text.len().saturating_sub(SEARCHED_BYTES)).max(head);
        for (mut at, part) in [(0, &text[..head]), (tail, &text[tail..])] {
            for line in part.split_inclusive('\n') {
                let letters = || line.bytes().filter(u8::is_ascii_alphabetic).take(60);
                if let Some(mention) =
                    signs::mention(clip(line.trim_end(), MAX_LINE_BYTES).as_ref())
                    && seen.insert(letters().collect::<Vec<_>>())
                {
                    found.entry(mention).or_default().push((step, at));
                }
                at += line.len();
            }
        }
    }
    let ranked = found.iter().flat_map(|(&mention, places)| {
        places.iter().enumerate().filter_map(move |(n, &place)| {
            let rank = n.min(places.len() - 1 - n);
            (rank < MAX_MENTIONS).then(|| (place, Pace::of(mention, rank)))
        })
    });
    ranked.collect()
}

fn joined(steps: &[LogStep<'_>], chosen: BTreeMap<LinePlace, (usize, Cow<'_, str>)>) -> String {
    let mut lines = Vec::<Cow<'_, str>>::new();
    let mut expected = None::<LinePlace>;
    for ((step, at), (end, line)) in chosen {
        let next = expected.filter(|it| it.0 == step).map(|it| it.1);
        if let (None, Some(command)) = (next, steps[step].command) {
            lines.push(format!("$ {}", one_line(&clip(command.trim(), MAX_COMMAND_BYTES))).into());
        }
        if at != next.unwrap_or(0) {
            lines.push(GAP.into());
        }
        if next.is_some() || !line.is_empty() {
            lines.push(line);
        }
        expected = Some((step, end + 1));
    }
    lines.join("\n").trim_matches('\n').to_owned()
}

pub(super) fn line_start(text: &str, at: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..at]).map_or(0, |end| end + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[at..]).map_or(text.len(), |end| at + end)
}
