//! A store that lives in memory.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use workon_core::{
    Timestamp,
    facts::Signal,
    id::{ItemId, Owner, RepoId},
    item::{Alias, Control, Item, Switch},
    log::LogEntry,
    ports::{
        Clock, Document, DocumentWrite, Fence, History, Lease, PortError, PortResult, RECENT_ITEMS,
        Record, Revision, RunRecord, Store,
    },
    report::Mark,
};

use crate::{clock::later, lock};

/// A [`Store`] in memory. Clones share it, and count as the same process.
#[derive(Clone)]
pub struct MemoryStore {
    data: Arc<Mutex<Data>>,
    clock: Arc<dyn Clock>,
    /// Only its address matters.
    process: Arc<()>,
}

#[derive(Default)]
struct Data {
    revision: u64,
    records: BTreeMap<Revision, (StoredItem, Control)>,
    revisions: BTreeMap<ItemId, Revision>,
    aliases: HashMap<String, ItemId>,
    logs: HashMap<ItemId, Vec<LogEntry>>,
    runs: Vec<RunRecord>,
    marks: Vec<Mark>,
    epoch: u64,
    claims: HashMap<String, Claim>,
    values: HashMap<String, String>,
    documents: HashMap<String, Shelf>,
    inbox: BTreeMap<Revision, Signal>,
    queued: HashMap<Signal, Revision>,
}

/// An item as JSON. A real store keeps only what survives serde, so this one must not keep more.
struct StoredItem {
    json: String,
    aliases: Vec<String>,
    /// Most are replaced before anyone reads them.
    parsed: OnceLock<Item>,
}

impl StoredItem {
    fn new(item: &Item) -> PortResult<Self> {
        let json = serde_json::to_string(item)
            .map_err(|error| PortError::refused(format!("the item cannot be stored: {error}")))?;
        let aliases = item.aliases().map(String::from).collect();
        Ok(Self { json, aliases, parsed: OnceLock::new() })
    }

    fn item(&self) -> &Item {
        self.parsed.get_or_init(|| serde_json::from_str(&self.json).expect("an item reads back"))
    }
}

fn record((&revision, (stored, control)): (&Revision, &(StoredItem, Control))) -> Record {
    Record::builder()
        .item(stored.item().clone())
        .control(control.clone())
        .revision(revision)
        .build()
}

/// The documents of one kind.
#[derive(Default)]
struct Shelf {
    by_revision: BTreeMap<Revision, Document>,
    revisions: HashMap<String, Revision>,
}

struct Claim {
    epoch: u64,
    process: Arc<()>,
    until: Timestamp,
}

impl MemoryStore {
    /// An empty store, whose claims lapse by this clock.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { data: Arc::default(), clock, process: Arc::new(()) }
    }

    /// Every record, by item id.
    pub fn records(&self) -> Vec<Record> {
        let data = lock(&self.data);
        data.revisions.keys().filter_map(|id| data.get(id)).collect()
    }

    pub(crate) fn another_process(&self) -> Self {
        Self { process: Arc::new(()), ..self.clone() }
    }

    /// The epoch of this process's claim on an item, if it has one.
    pub(crate) fn item_lease(&self) -> Option<u64> {
        let data = lock(&self.data);
        let mine = data.claims.iter().filter(|(_, it)| Arc::ptr_eq(&it.process, &self.process));
        mine.filter(|(name, _)| name.starts_with("item/")).map(|(_, claim)| claim.epoch).max()
    }

    /// The history of every item.
    pub fn log_entries(&self) -> Vec<LogEntry> {
        lock(&self.data).logs.values().flatten().cloned().collect()
    }

    pub(crate) fn abandon_claims(&self) {
        lock(&self.data).claims.retain(|_, claim| !Arc::ptr_eq(&claim.process, &self.process));
    }

    /// Epochs go on, so that no lease from before is honoured.
    pub(crate) fn wipe(&self) {
        let mut data = lock(&self.data);
        *data = Data { epoch: data.epoch, ..Data::default() };
    }
}

impl Data {
    fn next_revision(&mut self) -> Revision {
        self.revision += 1;
        Revision(self.revision)
    }

    fn get(&self, id: &ItemId) -> Option<Record> {
        self.records.get_key_value(self.revisions.get(id)?).map(record)
    }

    fn take(&mut self, id: &ItemId) -> Option<(StoredItem, Control)> {
        self.records.remove(self.revisions.get(id)?)
    }

    fn put(&mut self, id: &ItemId, item: StoredItem, control: Control) {
        let revision = self.next_revision();
        self.revisions.insert(id.clone(), revision);
        self.records.insert(revision, (item, control));
    }

    fn shelf(&mut self, kind: &str) -> &mut Shelf {
        self.documents.entry(kind.to_owned()).or_default()
    }

    fn claim_of(&mut self, lease: &Lease) -> Option<&mut Claim> {
        self.claims.get_mut(&lease.name).filter(|claim| claim.epoch == lease.epoch)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, id: &ItemId) -> PortResult<Option<Record>> {
        Ok(lock(&self.data).get(id))
    }

    async fn find(&self, alias: &Alias) -> PortResult<Option<Record>> {
        let data = lock(&self.data);
        Ok(data.aliases.get(&alias.to_string()).and_then(|id| data.get(id)))
    }

    async fn changed(&self, after: Revision, limit: usize) -> PortResult<Vec<Record>> {
        let data = lock(&self.data);
        let newer = data.records.range((Bound::Excluded(after), Bound::Unbounded));
        Ok(newer.take(limit).map(record).collect())
    }

    async fn changed_lately(
        &self,
        after: Revision,
        limit: usize,
        now: Timestamp,
    ) -> PortResult<Vec<Record>> {
        let data = lock(&self.data);
        let finished = |(revision, (stored, _)): (&Revision, &(StoredItem, Control))| {
            Some((stored.item().finished_at().filter(|at| *at <= now)?, *revision))
        };
        let mut old: Vec<_> = data.records.iter().rev().skip(1).filter_map(finished).collect();
        old.sort();
        old.truncate(old.len().saturating_sub(RECENT_ITEMS));
        let newer = data.records.range((Bound::Excluded(after), Bound::Unbounded));
        let wanted =
            newer.filter(|it| finished(*it).is_none_or(|it| old.binary_search(&it).is_err()));
        Ok(wanted.take(limit).map(record).collect())
    }

    async fn building(&self, repo: &RepoId) -> PortResult<Vec<Record>> {
        let data = lock(&self.data);
        let there = data.records.iter().filter(|(_, it)| it.0.item().building_in() == Some(repo));
        Ok(there.map(record).collect())
    }

    async fn save(
        &self,
        lease: &Lease,
        item: &Item,
        owner: &Owner,
        history: &History,
    ) -> PortResult<Fence> {
        let stored = StoredItem::new(item)?;
        let (mut data, id) = (lock(&self.data), item.id());
        if data.claim_of(lease).is_none() {
            return Ok(Fence::Lost);
        }
        let taken = |alias: &&str| data.aliases.get(*alias).is_some_and(|other| other != id);
        if let Some(alias) = item.aliases().find(taken) {
            return Err(PortError::refused(format!("{alias} belongs to another item")));
        }
        let old = data.take(id);
        for alias in old.iter().flat_map(|(old, _)| &old.aliases) {
            data.aliases.remove(alias);
        }
        data.aliases.extend(item.aliases().map(|alias| (alias.to_owned(), id.clone())));
        data.logs.entry(id.clone()).or_default().extend_from_slice(&history.log);
        data.runs.extend_from_slice(&history.runs);
        data.marks.extend_from_slice(&history.marks);
        data.put(id, stored, old.map_or_else(|| Control::new(owner.clone()), |(_, it)| it));
        Ok(Fence::Held)
    }

    async fn switch(&self, item: Option<&ItemId>, switch: &Switch) -> PortResult<()> {
        let mut data = lock(&self.data);
        let ids =
            item.map_or_else(|| data.revisions.keys().cloned().collect(), |id| vec![id.clone()]);
        for id in ids {
            if let Some((item, mut control)) = data.take(&id) {
                control.apply(switch);
                data.put(&id, item, control);
            }
        }
        Ok(())
    }

    async fn control(&self, item: &ItemId) -> PortResult<Option<Control>> {
        let data = lock(&self.data);
        Ok(data.revisions.get(item).map(|revision| data.records[revision].1.clone()))
    }

    async fn log(&self, item: &ItemId) -> PortResult<Vec<LogEntry>> {
        Ok(lock(&self.data).logs.get(item).cloned().unwrap_or_default())
    }

    async fn record_run(&self, run: &RunRecord) -> PortResult<()> {
        lock(&self.data).runs.push(run.clone());
        Ok(())
    }

    async fn runs(&self, item: Option<&ItemId>, since: Timestamp) -> PortResult<Vec<RunRecord>> {
        let wanted = |run: &&RunRecord| run.at >= since && item.is_none_or(|id| run.item == *id);
        let mut runs: Vec<_> = lock(&self.data).runs.iter().filter(wanted).cloned().collect();
        runs.sort_by_key(|run| run.at);
        Ok(runs)
    }

    async fn marks(&self, since: Timestamp) -> PortResult<Vec<Mark>> {
        let mut marks = lock(&self.data).marks.clone();
        marks.retain(|mark| mark.at >= since);
        marks.sort_by_key(|mark| mark.at);
        Ok(marks)
    }

    async fn claim(&self, name: &str, ttl: Duration) -> PortResult<Option<Lease>> {
        let (mut data, now) = (lock(&self.data), self.clock.now());
        if data.claims.get(name).is_some_and(|claim| claim.until > now) {
            return Ok(None);
        }
        data.epoch += 1;
        let (epoch, process) = (data.epoch, self.process.clone());
        data.claims.insert(name.to_owned(), Claim { epoch, process, until: later(now, ttl) });
        Ok(Some(Lease::builder().name(name.to_owned()).epoch(epoch).build()))
    }

    async fn renew(&self, lease: &Lease, ttl: Duration) -> PortResult<Fence> {
        let mut data = lock(&self.data);
        let Some(claim) = data.claim_of(lease) else { return Ok(Fence::Lost) };
        claim.until = later(self.clock.now(), ttl);
        Ok(Fence::Held)
    }

    async fn release(&self, lease: &Lease) -> PortResult<()> {
        let mut data = lock(&self.data);
        if data.claim_of(lease).is_some() {
            data.claims.remove(&lease.name);
        }
        Ok(())
    }

    async fn held(&self, prefix: &str) -> PortResult<usize> {
        let (data, now) = (lock(&self.data), self.clock.now());
        Ok(data
            .claims
            .iter()
            .filter(|(name, it)| name.starts_with(prefix) && it.until > now)
            .count())
    }

    async fn value(&self, key: &str) -> PortResult<Option<String>> {
        Ok(lock(&self.data).values.get(key).cloned())
    }

    async fn set_value(&self, key: &str, value: Option<&str>) -> PortResult<()> {
        let values = &mut lock(&self.data).values;
        match value {
            Some(value) => values.insert(key.to_owned(), value.to_owned()),
            None => values.remove(key),
        };
        Ok(())
    }

    async fn document(&self, kind: &str, key: &str) -> PortResult<Option<Document>> {
        let mut data = lock(&self.data);
        let shelf = data.shelf(kind);
        Ok(shelf.revisions.get(key).map(|revision| shelf.by_revision[revision].clone()))
    }

    async fn documents(
        &self,
        kind: &str,
        after: Revision,
        limit: usize,
    ) -> PortResult<Vec<Document>> {
        let mut data = lock(&self.data);
        let newer = data.shelf(kind).by_revision.range((Bound::Excluded(after), Bound::Unbounded));
        Ok(newer.take(limit).map(|(_, document)| document.clone()).collect())
    }

    async fn put_documents(&self, kind: &str, writes: &[DocumentWrite]) -> PortResult<bool> {
        let mut data = lock(&self.data);
        let known = &data.shelf(kind).revisions;
        if !writes.iter().all(|write| write.expect.holds(known.get(&write.key).copied())) {
            return Ok(false);
        }
        for DocumentWrite { key, body, .. } in writes.iter().cloned() {
            let revision = data.next_revision();
            let shelf = data.shelf(kind);
            if let Some(old) = shelf.revisions.remove(&key) {
                shelf.by_revision.remove(&old);
            }
            if let Some(body) = body {
                shelf.revisions.insert(key.clone(), revision);
                shelf.by_revision.insert(
                    revision,
                    Document::builder().key(key).body(body).revision(revision).build(),
                );
            }
        }
        Ok(true)
    }

    async fn enqueue(&self, signals: &[Signal]) -> PortResult<()> {
        let mut data = lock(&self.data);
        for signal in signals {
            let revision = data.next_revision();
            if let Some(old) = data.queued.insert(signal.clone(), revision) {
                data.inbox.remove(&old);
            }
            data.inbox.insert(revision, signal.clone());
        }
        Ok(())
    }

    async fn inbox(&self, after: Revision, limit: usize) -> PortResult<Vec<(Revision, Signal)>> {
        let data = lock(&self.data);
        Ok(data
            .inbox
            .range(Revision(after.0 + 1)..)
            .take(limit)
            .map(|(at, signal)| (*at, signal.clone()))
            .collect())
    }

    async fn acknowledge(&self, revisions: &[Revision]) -> PortResult<()> {
        let mut data = lock(&self.data);
        for revision in revisions {
            if let Some(signal) = data.inbox.remove(revision) {
                data.queued.remove(&signal);
            }
        }
        Ok(())
    }
}
