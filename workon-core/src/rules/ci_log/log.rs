//! The structure of a job's log.

use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use super::signs::regex;
use crate::{dialect::LogMarks, redact::Redactor};

static TIMESTAMP: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^\x{feff}?(?-u:\d{4}-\d\d-\d\dT[\d:.]+Z) ?|\x{feff}"));

/// Of an unusual or unfinished sequence only the escape goes, lest it take a secret's first letter.
static COLOUR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) \x1b (?: \[[0-9;:]*[mGHJK] | \[[0-9]+[A-F] | \[\?[0-9]+[hl] | \][^\x07\x1b\n]* | \(B )
          | [\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]",
    )
});

static CARRIAGE_RETURN: LazyLock<Regex> = LazyLock::new(|| regex(r"\r+\n?"));

/// The log as a person would see it. Colour goes before secrets do, as it can split one.
pub(super) fn clean(log: &str, redactor: &Redactor) -> String {
    let mut log = TIMESTAMP.replace_all(log, "").into_owned();
    log = COLOUR.replace_all(&log, "").into_owned();
    log = CARRIAGE_RETURN.replace_all(&log, "\n").into_owned();
    redactor.redact(&log).into_owned()
}

/// What one step ran and printed.
#[derive(Clone, Copy, Default)]
pub(super) struct LogStep<'a> {
    pub command: Option<&'a str>,
    /// Without the runner's echo of the script and its environment, which can say anything.
    pub output: &'a str,
    clean_up: Option<&'static str>,
}

impl<'a> LogStep<'a> {
    pub fn of(output: &'a str) -> Self {
        Self { output, ..Self::default() }
    }

    /// The output, without the runner's own clean-up unless the `error` is in that.
    pub fn before_clean_up(&self, error: Option<usize>) -> &'a str {
        let from = error.unwrap_or(0);
        let end = self.clean_up.and_then(|it| find(&self.output[from..], it));
        self.output[..end.map_or(self.output.len(), |end| from + end)].trim_end()
    }
}

/// The steps that the runner marked with an error, or else the whole log as one step.
pub(super) fn failed_steps(log: &str, marks: Option<LogMarks>) -> Vec<LogStep<'_>> {
    let clean_up = marks.map(|marks| marks.clean_up);
    let whole = LogStep { command: None, output: log, clean_up };
    let Some(marks) = marks else { return vec![whole] };
    let is_header = |text: &str| {
        text.split_inclusive('\n')
            .any(|line| marks.header_lines.iter().any(|it| line.starts_with(it)))
    };
    let mut steps = Vec::new();
    let (mut command, mut from) = (None, 0);
    let mut starts = memmem::find_iter(log.as_bytes(), marks.step).peekable();
    while let Some(start) = starts.next() {
        let group = &log[start..starts.peek().copied().unwrap_or(log.len())];
        if let Some(end) = find(group, marks.header_end).filter(|&end| is_header(&group[..end])) {
            steps.push(LogStep { command, output: &log[from..start], clean_up });
            command = group[marks.step.len()..].lines().next();
            from = start + end + marks.header_end.len();
        }
    }
    steps.push(LogStep { command, output: &log[from..], clean_up });
    steps.retain(|step| find(step.output, marks.failed).is_some());
    if steps.is_empty() { vec![whole] } else { steps }
}

pub(super) fn find(text: &str, part: &str) -> Option<usize> {
    memmem::find(text.as_bytes(), part.as_bytes())
}
