//! The switches on an item that anyone may set, with or without its lease.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Item;
use crate::{
    Timestamp,
    id::{FeedbackKey, Owner},
};

const EVERYTHING: &str = "an operator stopped everything";

/// What operators have told an item's driver. A driver's save never overwrites it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    /// Whose item it is.
    pub owner: Owner,
    /// Why it is stopped, if it is.
    pub stopped: Option<String>,
    /// How often it has been resumed. The driver restores the budgets when this goes up.
    pub resumes: u32,
    /// How often it has been adopted. The driver forgets the agent's context when this goes up.
    pub adoptions: u32,
    /// Whether workon may change a pull request that another account opened.
    pub may_fix: bool,
    /// How often everything has been resumed at once. The driver stops waiting when this goes up.
    #[serde(default)]
    pub wakings: u32,
    /// Whether it is no longer tracked. It is then stopped too, and a resume undoes both.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// The comments whose commands have been obeyed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub commands: BTreeSet<FeedbackKey>,
    /// What the operator has said with `workon tell`, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<(Timestamp, String)>,
}

/// A change to a [`Control`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Switch {
    /// Stop, for this reason. An item that was stopped on its own keeps its first reason.
    Stop(String),
    /// Stop, along with everything else.
    StopAll,
    /// Undo [`StopAll`](Self::StopAll), and nothing more.
    ResumeAll,
    /// Carry on, with the budgets restored.
    Resume,
    /// Stop tracking it.
    Forget,
    /// Undo [`Forget`](Self::Forget). Holds and budgets stay as they were.
    Remember,
    /// Hand it to this owner.
    Adopt(Owner),
    /// Allow changes to a pull request that another account opened.
    AllowFixes,
    /// Note that the commands in these comments are obeyed, and do what the last one says, once.
    Obey(Vec<FeedbackKey>, Option<Box<Switch>>),
    /// Pass on what the operator said at this time.
    Tell(Timestamp, String),
}

impl Control {
    /// The control of a new item.
    pub fn new(owner: Owner) -> Self {
        Self { owner, ..Self::default() }
    }

    /// Why the item is stopped, with what undoes that.
    pub fn stop_reason(&self) -> Option<String> {
        let command = if self.forgotten { "watch" } else { "resume" };
        self.stopped.as_ref().map(|reason| format!("{reason}; `workon {command}` carries on"))
    }

    /// Makes the change.
    pub fn apply(&mut self, switch: &Switch) {
        match switch {
            Switch::Stop(reason) => {
                self.stopped.take_if(|reason| reason == EVERYTHING);
                self.stopped.get_or_insert_with(|| reason.clone());
            }
            Switch::StopAll => {
                self.stopped.get_or_insert_with(|| EVERYTHING.into());
            }
            Switch::ResumeAll => {
                self.stopped.take_if(|reason| reason == EVERYTHING);
                self.wakings += 1;
            }
            Switch::Resume => {
                (self.stopped, self.forgotten) = (None, false);
                self.resumes += 1;
            }
            Switch::Forget => {
                (self.stopped, self.forgotten) = (Some("it was forgotten".into()), true);
            }
            Switch::Remember => {
                (self.stopped, self.forgotten) = (None, false);
                self.wakings += 1;
            }
            Switch::Adopt(owner) => {
                self.owner = owner.clone();
                self.adoptions += 1;
            }
            Switch::AllowFixes => self.may_fix = true,
            Switch::Obey(keys, then) => {
                let is_new = keys.last().is_some_and(|last| !self.commands.contains(last));
                self.commands.extend(keys);
                then.iter().filter(|_| is_new).for_each(|switch| self.apply(switch));
            }
            Switch::Tell(at, text) => {
                self.told.push((*at, text.clone()));
                self.wakings += 1;
            }
        }
    }
}

/// An item as stored.
#[derive(Clone, Debug, PartialEq, bon::Builder)]
pub struct Record {
    /// What its driver remembers.
    pub item: Item,
    /// What others have told its driver.
    pub control: Control,
    /// Set above every other record's whenever either changes.
    pub revision: Revision,
}

/// A place in the order of a store's changes. Stored things start at 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);
