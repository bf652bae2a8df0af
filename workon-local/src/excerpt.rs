//! The start and the end of a long output.

use std::{borrow::Cow, collections::VecDeque, fmt};

/// The most bytes kept of one line, so that no line crowds out the rest.
const LONGEST_LINE: usize = 8 << 10;

/// Keeps whole lines from the start and the end, within a number of bytes for each.
pub(crate) struct Excerpt {
    head: String,
    head_room: usize,
    tail: VecDeque<String>,
    tail_bytes: usize,
    tail_limit: usize,
    left_out: usize,
}

impl Excerpt {
    pub fn new(head: usize, tail: usize) -> Self {
        Self {
            head: String::new(),
            head_room: head,
            tail: VecDeque::new(),
            tail_bytes: 0,
            tail_limit: tail,
            left_out: 0,
        }
    }

    /// Adds a line, which must already be redacted.
    pub fn push(&mut self, line: &str) {
        let line = format!("{}\n", shorten(line, LONGEST_LINE.min(self.tail_limit / 2)));
        if line.len() <= self.head_room {
            self.head_room -= line.len();
            self.head += &line;
            return;
        }
        self.head_room = 0;
        self.tail_bytes += line.len();
        self.tail.push_back(line);
        while self.tail_bytes > self.tail_limit
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
            self.left_out += 1;
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.head)?;
        if self.left_out > 0 {
            writeln!(f, "[lines left out: {}]", self.left_out)?;
        }
        self.tail.iter().try_for_each(|line| f.write_str(line))
    }
}

/// The text, cut after at most this many bytes with a sign that it was cut.
pub(crate) fn shorten(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(most)]).into()
}
