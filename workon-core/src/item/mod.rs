//! What workon remembers about a ticket and its pull request, or a pull request alone.

mod alias;
mod control;

use std::collections::BTreeSet;

pub use alias::Alias;
pub use control::{Control, Switch};
use serde::{Deserialize, Serialize};

use crate::id::{ItemId, RepoId};

/// One unit of work. A store keeps it whole, through its `serde` form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    id: ItemId,
    names: BTreeSet<String>,
    building: Option<RepoId>,
}

impl Item {
    /// An item that nothing has happened to yet.
    pub fn new(first: &Alias) -> Self {
        Self { id: first.first_id(), names: BTreeSet::from([first.to_string()]), building: None }
    }

    /// Its id.
    pub fn id(&self) -> &ItemId {
        &self.id
    }

    /// The text of every [`Alias`] that it has. A save drops those that it no longer has.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// Gives it another name.
    pub fn add_alias(&mut self, alias: &Alias) {
        self.names.insert(alias.to_string());
    }

    /// The repository in which a head that workon pushed for it is being built.
    pub fn building_in(&self) -> Option<&RepoId> {
        self.building.as_ref()
    }

    /// Notes where it is being built, if anywhere.
    pub fn set_building_in(&mut self, repo: Option<RepoId>) {
        self.building = repo;
    }
}
