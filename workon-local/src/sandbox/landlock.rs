//! Confinement on Linux, which needs no privilege and nothing installed.
//!
//! Landlock can only allow. To leave out one path, everything beside it and beside each folder
//! above it is allowed by name. Listing a folder is allowed everywhere, since it cannot be allowed
//! for `/` without all that is below: a hidden file's name shows, but its content does not.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    thread,
};

use caps::{CapSet, Capability};
use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use tokio::process::{Child, Command};

use super::policy::{Access, Policy};

/// Before this, Landlock lets a program empty any file.
const OLDEST: ABI = ABI::V3;

/// What is used where the kernel has it: signals are scoped from V6, and sockets from V9.
const NEWEST: ABI = ABI::V9;

/// What root keeps, for unpacking archives. Others would let it read any process's environment.
const KEPT_CAPABILITIES: [Capability; 3] =
    [Capability::CAP_CHOWN, Capability::CAP_DAC_OVERRIDE, Capability::CAP_FOWNER];

pub(super) struct Confinement(RulesetCreated);

impl Confinement {
    pub fn available() -> Result<(), &'static str> {
        required().map(drop).map_err(|_| "Linux 6.2 or later with Landlock turned on")
    }

    pub fn new(policy: &Policy) -> io::Result<Self> {
        ruleset(policy).map(Self).map_err(io::Error::other)
    }

    pub fn launcher(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Both Landlock and capabilities bind one thread and its children, so a thread is spent on it.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let ruleset = self.0.try_clone()?;
        let runtime = tokio::runtime::Handle::current();
        let confined = move || {
            let status = ruleset.restrict_self().map_err(io::Error::other)?;
            if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
                return Err(io::Error::other("the kernel did not enforce agent.sandbox"));
            }
            drop_capabilities().map_err(io::Error::other)?;
            let _runtime = runtime.enter();
            command.spawn()
        };
        thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, confined)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn required() -> Result<Ruleset, RulesetError> {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(OLDEST))
}

fn ruleset(policy: &Policy) -> Result<RulesetCreated, RulesetError> {
    let mut sockets = policy.clone();
    sockets.rules.extend(policy.closed_sockets.iter().map(|path| (path.clone(), Access::Hidden)));
    let read = AccessFs::ReadFile | AccessFs::Execute;
    let write = AccessFs::from_write(NEWEST)
        & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::ResolveUnix);

    required()?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(cover(policy, Access::Read), read))?
        .add_rules(path_beneath_rules(cover(policy, Access::Write), write))?
        .add_rules(path_beneath_rules(cover(&sockets, Access::Read), AccessFs::ResolveUnix))
}

/// Paths that together hold all that allows this much, and nothing else.
fn cover(policy: &Policy, needed: Access) -> Vec<PathBuf> {
    let mut pending: Vec<_> = policy.rules.keys().cloned().collect();
    let mut covered = Vec::new();
    while let Some(path) = pending.pop() {
        if policy.is_wholly(&path, needed) {
            covered.push(path);
        } else if policy.access(&path) >= needed {
            pending.extend(entries(&path).filter(|entry| !policy.rules.contains_key(entry)));
        }
    }
    covered
}

/// What a folder holds, but for links: a rule for one would apply to its target.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|it| it.file_type().is_ok_and(|it| !it.is_symlink())).map(|it| it.path())
}

/// With `no_new_privs` set, not even root gets them back by running a program.
fn drop_capabilities() -> Result<(), caps::errors::CapsError> {
    for set in [CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        let mut held = caps::read(None, set)?;
        held.retain(|capability| KEPT_CAPABILITIES.contains(capability));
        caps::set(None, set, &held)?;
    }
    Ok(())
}
