//! Items in detail, for those who show them to a person.

use super::{Engine, Refusal, switches::explain_skip};
use crate::{
    item::{Detail, Party, Status},
    ports::PortResult,
    target::Target,
};

impl Engine {
    /// More of one item than its [status](Self::status). It reads the store only.
    pub async fn detail(&self, target: &Target) -> Result<Detail, Refusal> {
        let mut detail = match self.tracked(target).await {
            Err(Refusal::NotTracked(_)) => return self.status(target).await.map(unstarted),
            record => Detail::from(record?),
        };
        self.mark_orphans([&mut detail.status]).await?;
        Ok(detail)
    }

    /// The same for all of [`statuses`](Self::statuses), in no order and without their glances.
    pub async fn details(&self) -> PortResult<Vec<Detail>> {
        let mut all = self.collect(|record| Detail { glance: None, ..record.into() }).await?;
        self.mark_orphans(Vec::from_iter(all.iter_mut().map(|it| &mut it.status))).await?;
        let skipped = self.skipped().await?;
        all.iter_mut().for_each(|it| explain_skip(&mut it.status, &skipped));
        all.extend(self.skipped_statuses().await?.into_iter().map(unstarted));
        Ok(all)
    }
}

/// A ticket that intake skipped.
fn unstarted(status: Status) -> Detail {
    let party = Party::Queue;
    Detail { status, party, work: None, blocks: Vec::new(), branch: None, base: None, glance: None }
}
