//! Which process holds a claim, and whether it is still there.

use std::sync::OnceLock;

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};

#[cfg(target_os = "linux")]
use procfs as system;
#[cfg(not(target_os = "linux"))]
use ps as system;

/// A process, named so that no other on any machine, before or since, has the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holder {
    /// Where `pid` has its meaning: one boot of one machine, and one container. Empty if unknown.
    pub(crate) realm: String,
    pub(crate) pid: i64,
    /// When it started, in the system's own words, since process ids are reused.
    pub(crate) started: String,
}

/// What the system says of a process id.
#[derive(Debug, PartialEq)]
struct ProcessState {
    /// It has ended, and its parent has not yet noticed.
    zombie: bool,
    started: String,
}

impl Holder {
    pub(crate) fn this_process() -> &'static Self {
        static US: OnceLock<Holder> = OnceLock::new();
        US.get_or_init(|| {
            let pid = i64::from(std::process::id());
            let known = system::realm().zip(system::look(pid).map(|us| us.started));
            let (realm, started) = known.unwrap_or_default();
            Self { realm, pid, started }
        })
    }

    /// Whether it has certainly ended. Where that cannot be told, its claims have to lapse.
    pub(crate) fn is_gone(&self) -> bool {
        let us = Self::this_process();
        if self == us || self.realm != us.realm || us.realm.is_empty() {
            return false;
        }
        let pid = i32::try_from(self.pid).ok().filter(|pid| *pid > 0).and_then(Pid::from_raw);
        // Another user's process may be hidden from a look, but not from the null signal.
        pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
            || system::look(self.pid).is_some_and(|now| now.zombie || now.started != self.started)
    }
}

#[cfg(target_os = "linux")]
mod procfs {
    use std::fs::{read_link, read_to_string};

    use super::ProcessState;

    pub(super) fn realm() -> Option<String> {
        // A /proc that was mounted for another namespace numbers processes differently.
        if read_link("/proc/self").ok()?.to_str()? != std::process::id().to_string() {
            return None;
        }
        let boot = read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let pids = read_link("/proc/self/ns/pid").ok()?;
        // A time namespace shifts start times. Older kernels have none.
        let times = read_link("/proc/self/ns/time").unwrap_or_default();
        Some(format!("{} {} {}", boot.trim(), pids.display(), times.display()))
    }

    pub(super) fn look(pid: i64) -> Option<ProcessState> {
        parse(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    /// The state is field 3 and the start time field 22. Field 2, the name, may hold anything.
    pub(super) fn parse(stat: &str) -> Option<ProcessState> {
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let zombie = matches!(fields.next()?, "Z" | "X");
        Some(ProcessState { zombie, started: fields.nth(18)?.to_owned() })
    }
}

/// macOS has no /proc, and its system calls for this need `unsafe`.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "only its parser is tested there"))]
mod ps {
    use std::process::Command;

    use super::ProcessState;

    pub(super) fn realm() -> Option<String> {
        output("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"])
    }

    pub(super) fn look(pid: i64) -> Option<ProcessState> {
        parse(&output("/bin/ps", &["-o", "stat=", "-o", "lstart=", "-p", &pid.to_string()])?)
    }

    pub(super) fn parse(line: &str) -> Option<ProcessState> {
        let (state, started) = line.split_once(' ')?;
        Some(ProcessState { zombie: state.starts_with('Z'), started: started.trim().to_owned() })
    }

    /// Every process must spell a start time the same way, whatever its locale and time zone.
    fn output(program: &str, args: &[&str]) -> Option<String> {
        let output = Command::new(program).args(args).env_clear().env("TZ", "UTC").output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_holder_that_certainly_ended_is_gone() {
        let us = Holder::this_process();
        let unused = i64::from(i32::MAX);
        for (case, holder, gone) in [
            ("this process", us.clone(), false),
            ("its id was reused", Holder { started: "earlier".into(), ..us.clone() }, true),
            ("no such process", Holder { pid: unused, ..us.clone() }, true),
            ("a container", Holder { realm: "other".into(), pid: unused, ..us.clone() }, false),
            ("an unknown place", Holder { realm: String::new(), pid: unused, ..us.clone() }, false),
        ] {
            assert_eq!(holder.is_gone(), gone, "{case}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_name_cannot_pass_for_a_state() {
        let stat = "7 (a) Z (b) S 1 7 7 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 4242 9 9";
        assert_eq!(
            procfs::parse(stat),
            Some(ProcessState { zombie: false, started: "4242".into() })
        );
    }

    #[test]
    fn ps_pads_its_columns() {
        let started = "Mon Jan  4 09:15:00 2027";
        for (state, zombie) in [("Ss+ ", false), ("Z   ", true)] {
            let expected = ProcessState { zombie, started: started.into() };
            assert_eq!(ps::parse(&format!("{state} {started}")), Some(expected));
        }
    }
}
