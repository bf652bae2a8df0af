//! What a comment on the ticket says.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Message<'a> {
    Converged,
    Merged,
    Closed,
    Paused,
    /// That the ticket has moved, from where to where.
    Moved(&'a str),
    /// That the operator is asked for a review.
    Engaged,
    Escalation(&'a str),
}

impl<'a> Message<'a> {
    pub fn read(text: &'a str) -> Self {
        match text.lines().next().unwrap_or_default() {
            line if line.contains(" is ready for a person") => Self::Converged,
            line if line.contains(" merged into ") && line.starts_with("PR #") => Self::Merged,
            line if line.contains(" closed without merging") => Self::Closed,
            line if line.contains(" has paused all agent work") => Self::Paused,
            line if line.starts_with("State: ") => Self::Moved(line),
            line if line.starts_with("workon asks ") => Self::Engaged,
            _ => Self::Escalation(text),
        }
    }
}
