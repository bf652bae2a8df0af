//! Keeping the portfolio in the store, and bringing it in line with the tracker.

use workon_core::{
    facts::{ProjectTicket, StatusUpdate},
    id::TicketId,
    ports::{Expect, PortError, PortResult, Progress, Projects, Wanted},
    project::{Index, Load, Portfolio, Scan},
};

use crate::{
    Engine, Refusal,
    documents::{parse, write},
};

const INDEX: &str = "projects";
const TICKETS: &str = "project-tickets";
const WRITES_AT_ONCE: usize = 500;

impl Engine {
    pub(crate) fn projects_port(&self) -> PortResult<&dyn Projects> {
        let none = || PortError::misconfigured("this ticket tracker has no projects");
        self.ports.tracker.projects().ok_or_else(none)
    }

    /// Reads the tracker and stores what changed. Gives the status updates that were asked for.
    pub(crate) async fn scan(
        &self,
        portfolio: &mut Portfolio,
        mut scan: Scan,
    ) -> Result<Vec<StatusUpdate>, Refusal> {
        if scan.is_empty() {
            return Ok(self.catch_up(portfolio).await.map(|()| Vec::new())?);
        }
        // One reader at a time, or an older answer could be stored over a newer one.
        let lock = self.unless_stopped(self.lock(&self.own("project-scan"))).await?;
        let work = async {
            self.catch_up(portfolio).await?;
            for (id, cursor) in scan.projects.clone() {
                let found = self.projects_port()?.scan(&id, cursor.as_ref()).await?;
                scan.scanned(portfolio, &id, found, &self.settings);
            }
            self.read(scan.wanted(), &mut scan).await?;
            self.read(scan.awaited(portfolio), &mut scan).await?;
            self.put_tickets(&scan.tickets(portfolio)).await?;
            self.edit_index(|index| scan.update(index)).await?;
            self.catch_up(portfolio).await?;
            for update in &scan.updates {
                let hear = |index: &mut _| {
                    portfolio.hear_go_ahead(update, index, &self.settings, self.now())
                };
                if self.edit_index(hear).await?.is_some() {
                    self.catch_up(portfolio).await?;
                }
            }
            PortResult::Ok(scan.updates)
        };
        lock.hold(self.unless_stopped(Box::pin(work))).await
    }

    async fn read(&self, wanted: Wanted, scan: &mut Scan) -> PortResult<()> {
        if !wanted.is_empty() {
            scan.found(&wanted, self.projects_port()?.read(&wanted).await?, &self.settings);
        }
        Ok(())
    }

    /// Takes what is finished off the head of the queue.
    pub(crate) async fn eject_finished(
        &self,
        portfolio: &mut Portfolio,
        load: &Load,
    ) -> PortResult<()> {
        let finished = portfolio.finished_injections(load, self.policy());
        if !finished.is_empty() {
            self.edit_index(|index| finished.iter().for_each(|it| index.eject(it))).await?;
            self.catch_up(portfolio).await?;
        }
        Ok(())
    }

    /// The index is written last and read first, so that no project is seen without its tickets.
    pub(super) async fn catch_up(&self, portfolio: &mut Portfolio) -> PortResult<()> {
        let Some(index) = self.ports.store.document(INDEX, self.owner()).await? else {
            return Ok(());
        };
        for document in self.documents(&self.own(TICKETS), portfolio.version.1).await? {
            portfolio.set_ticket(
                TicketId::new(&document.key),
                parse(&document)?,
                document.revision,
            );
        }
        if index.revision != portfolio.version.0 {
            portfolio.set_index(parse(&index)?, index.revision);
        }
        Ok(())
    }

    /// Changes the index, and tells the observer what that has logged.
    pub(super) async fn edit_index<T>(&self, change: impl Fn(&mut Index) -> T) -> PortResult<T> {
        let change = |index: &mut Option<Index>| {
            let index = index.get_or_insert_default();
            (change(index), std::mem::take(&mut index.logged))
        };
        let (result, logged) = self.edit(INDEX, self.owner(), change).await?;
        logged
            .iter()
            .for_each(|(name, it)| self.ports.observer.progress(name, Progress::Logged(it)));
        Ok(result)
    }

    /// A ticket that is gone is stored as `null`, since nothing tells a reader of a removal.
    pub(super) async fn put_tickets(
        &self,
        tickets: &[(&TicketId, Option<&ProjectTicket>)],
    ) -> PortResult<()> {
        for page in tickets.chunks(WRITES_AT_ONCE) {
            let writes: Vec<_> =
                page.iter().map(|(id, it)| write(id.as_str(), Some(it), Expect::Any)).collect();
            self.ports.store.put_documents(&self.own(TICKETS), &writes).await?;
        }
        Ok(())
    }
}
