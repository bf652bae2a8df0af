//! Names the setting when confinement may be why a program failed.

use super::{Protection, Sockets};
use crate::runner::Exit;

impl Protection {
    /// Whether `SIGUSR1` is refused. Open sockets are a wider way out, so it is not with those.
    pub(super) fn refuses_debugger_signal(self) -> bool {
        self.sockets == Sockets::Refused && !self.signals
    }

    /// What to add to the account of a program that ended so.
    pub(crate) fn hint_for_exit(self, exit: Exit) -> Option<&'static str> {
        (matches!(exit, Exit::TimedOut(_)) && self.refuses_debugger_signal()).then_some(
            "[workon refuses SIGUSR1 here, which can hang a program such as Postgres, unless \
             agent.unix_sockets = true]",
        )
    }

    /// What to add to the account of a program that failed after it wrote this line.
    pub(crate) fn hint_for_line(self, line: &str) -> Option<&'static str> {
        let line = line.to_ascii_lowercase();
        let says = |errors: [&str; 2]| errors.iter().any(|error| line.contains(error));
        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let is_of_sockets = |word| matches!(word, "connect" | "connection" | "sock" | "socket");
        match self.sockets {
            Sockets::Refused if says(["address family not supported", "eafnosupport"]) => {
                Some("[workon refuses Unix sockets here, unless agent.unix_sockets = true]")
            }
            // A file is refused with the same error.
            Sockets::Own if says(["permission denied", "eacces"]) && words.any(is_of_sockets) => {
                Some("[workon refuses other programs' Unix sockets; agent.unix_sockets opens most]")
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{process::ExitStatus, time::Duration};

    use super::{Sockets::*, *};

    #[test]
    fn a_timeout_gets_a_hint_only_where_the_signal_is_refused() {
        let late = Exit::TimedOut(Duration::from_mins(45));
        for (sockets, signals, exit, expected) in [
            (Refused, false, late, true),
            (Refused, false, Exit::Status(ExitStatus::default()), false),
            (Refused, true, late, false),
            (All, false, late, false),
            (Own, true, late, false),
        ] {
            let hint = Protection { sockets, signals }.hint_for_exit(exit).unwrap_or_default();
            assert_eq!(hint.contains("agent.unix_sockets"), expected, "{sockets:?}, {signals}");
        }
    }

    #[test]
    fn a_refused_socket_is_told_from_a_refused_file() {
        for (sockets, line, expected) in [
            (Refused, "Error: listen EAFNOSUPPORT", true),
            (Refused, "socket: Address family not supported by protocol", true),
            (Refused, "Error: connect EACCES /tmp/db", false),
            (Own, "Error: connect EACCES /tmp/db", true),
            (Own, "connection to server on socket \"/tmp/db\" failed: Permission denied", true),
            (Own, "cannot open socket2/lib.rs: Permission denied", false),
            (Own, "connect: Connection refused", false),
            (Most, "Error: connect EACCES /tmp/db", false),
        ] {
            let hint = Protection { sockets, signals: true }.hint_for_line(line);
            assert_eq!(hint.is_some(), expected, "{sockets:?}: {line}");
        }
    }
}
