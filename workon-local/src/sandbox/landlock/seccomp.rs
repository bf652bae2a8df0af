//! Refuses the system calls that would get round an older Landlock.
//!
//! A filter sees a call's numbers and never its paths, so it refuses a kind of call everywhere.
//! It ends a program of another architecture, such as i386, whose calls have other numbers.

use std::{collections::BTreeMap, io};

use libc::c_int;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// x32 programs pass for x86-64 ones, and add this to the number of a call.
const X32: i64 = if cfg!(target_arch = "x86_64") { 0x4000_0000 } else { 0 };

/// The part of a socket's type that is not flags.
const SOCKET_TYPE: c_int = 0xf;

/// Has `fcntl` choose the signal that a file sends to its owner.
const F_SETSIG: c_int = 10;

/// A call that fails with an error.
pub(super) struct Refusal {
    call: i64,
    /// All must hold. With none, every use of the call fails.
    when: Vec<Argument>,
    error: c_int,
}

/// Holds when these bits of the argument have this value.
struct Argument {
    index: u8,
    bits: c_int,
    value: c_int,
}

/// Every way to a Unix socket that could be pointed at an address. A connected pair is left.
pub(super) fn unix_sockets() -> Vec<Refusal> {
    let error = libc::EAFNOSUPPORT;
    vec![
        Refusal::of(libc::SYS_socket, error).when(0, !0, libc::AF_UNIX),
        // Either end of a datagram pair can send to any address, and a raw pair is the same.
        Refusal::of(libc::SYS_socketpair, error).when(1, SOCKET_TYPE, libc::SOCK_DGRAM),
        Refusal::of(libc::SYS_socketpair, error).when(1, SOCKET_TYPE, libc::SOCK_RAW),
        io_uring(),
    ]
}

/// Every way to shorten a file without opening it for writing, which Landlock would judge.
pub(super) fn truncation() -> Vec<Refusal> {
    let mut refusals = vec![
        Refusal::of(libc::SYS_truncate, libc::EACCES),
        // Its flags are out of a filter's sight. Programs fall back on `openat`.
        Refusal::of(libc::SYS_openat2, libc::ENOSYS),
        io_uring(),
    ];
    let opens = [
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 1),
        (libc::SYS_openat, 2),
    ];
    let modes = libc::O_WRONLY | libc::O_RDWR;
    for (call, flags) in opens {
        // With both bits set a file is opened for neither reading nor writing.
        refusals.extend([libc::O_RDONLY, modes].map(|mode| {
            Refusal::of(call, libc::EACCES).when(flags, libc::O_TRUNC | modes, libc::O_TRUNC | mode)
        }));
    }
    refusals
}

/// Every way to send `SIGUSR1`, which has any Node.js program open its debugger to loopback.
pub(super) fn debugger_signal() -> Vec<Refusal> {
    let senders = [
        (libc::SYS_kill, 1),
        (libc::SYS_tkill, 1),
        (libc::SYS_tgkill, 2),
        (libc::SYS_pidfd_send_signal, 1),
        (libc::SYS_rt_sigqueueinfo, 1),
        (libc::SYS_rt_tgsigqueueinfo, 2),
        // x32 has numbers of its own for the last two.
        #[cfg(target_arch = "x86_64")]
        (524, 1),
        #[cfg(target_arch = "x86_64")]
        (536, 2),
    ];
    let sending = |(call, signal)| Refusal::of(call, libc::EPERM).when(signal, !0, libc::SIGUSR1);
    let by_file = sending((libc::SYS_fcntl, 2)).when(1, !0, F_SETSIG);
    senders.into_iter().map(sending).chain([by_file]).collect()
}

/// A ring makes sockets and opens files without a call. Programs do without it when it is missing.
fn io_uring() -> Refusal {
    Refusal::of(libc::SYS_io_uring_setup, libc::ENOSYS)
}

impl Refusal {
    fn of(call: impl Into<i64>, error: c_int) -> Self {
        Self { call: call.into(), when: Vec::new(), error }
    }

    fn when(mut self, index: u8, bits: c_int, value: c_int) -> Self {
        self.when.push(Argument { index, bits, value });
        self
    }
}

impl Argument {
    fn condition(&self) -> Result<SeccompCondition, BackendError> {
        // The kernel ignores the upper half of an `int`, so the filter must too.
        let (size, wide) = (SeccompCmpArgLen::Dword, |it: c_int| u64::from(it.cast_unsigned()));
        let test = SeccompCmpOp::MaskedEq(wide(self.bits));
        SeccompCondition::new(self.index, size, test, wide(self.value))
    }
}

/// One program for each error that is given, and so none where nothing is refused.
pub(super) struct Filter(Vec<BpfProgram>);

impl Filter {
    pub fn new(refusals: &[Refusal]) -> Result<Self, BackendError> {
        let mut by_error = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for Refusal { call, when, error } in refusals {
            let conditions = when.iter().map(Argument::condition).collect::<Result<_, _>>()?;
            let rule = (!when.is_empty()).then(|| SeccompRule::new(conditions)).transpose()?;
            for number in [*call, call | X32] {
                by_error.entry(*error).or_default().entry(number).or_default().extend(rule.clone());
            }
        }
        let program = |(error, rules): (c_int, _)| {
            let refuse = SeccompAction::Errno(error.cast_unsigned());
            let architecture = std::env::consts::ARCH.try_into()?;
            SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()
        };
        by_error.into_iter().map(program).collect::<Result<_, _>>().map(Self)
    }

    /// Binds this thread and its children.
    pub fn apply(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|it| seccompiler::apply_filter(it)).map_err(io::Error::other)
    }
}
