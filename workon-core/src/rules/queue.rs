//! What leaving the merge queue means for the present head.

use crate::{
    facts::{Happening, HappeningKind, Removal, RemovalCause, Snapshot},
    item::Item,
};

/// This eviction is the one that a person is told of, whatever its cause.
pub(crate) const LAST_EVICTION: u32 = 3;

/// Counts the evictions that are news, and notes which head was last taken out.
pub(crate) fn follow(item: &mut Item, snapshot: &Snapshot) {
    let Some(review) = item.pr.as_mut().map(|pr| &mut pr.review) else { return };
    let head = &snapshot.pr.head;
    let moved = review.subject.as_ref().is_some_and(|before| before.head != *head);
    let made = snapshot.pr.commits.iter().find(|it| it.sha == *head).map(|it| it.committed_at);
    let mut entered = None;
    for happening in &snapshot.timeline {
        if happening.kind == HappeningKind::Enqueued {
            entered = Some(happening.at);
        }
        let Some(removal) = happening.removal() else { continue };
        let entered = entered.take();
        if review.spent.insert(happening.id.clone()) {
            let (at, evicted) = (Some(happening.at), removal.cause == RemovalCause::Evicted);
            // A push takes a pull request out of the queue, and says nothing against the new head.
            // The commit's date is its author's word, so it counts only for a head that is new here.
            let known = review.subject.is_some() && !moved;
            let of_earlier_head =
                !known && made > entered.or(at) || moved && (made == at || !evicted);
            item.budgets.evictions += u32::from(evicted);
            item.budgets.dequeued = (!of_earlier_head).then(|| head.clone());
        }
    }
}

/// The removal with this cause that still keeps the pull request out of the queue.
pub(crate) fn standing<'a>(
    item: &Item,
    snapshot: &'a Snapshot,
    cause: RemovalCause,
) -> Option<(&'a Happening, &'a Removal)> {
    let (dequeued, head) = (item.budgets.dequeued.as_ref()?, &snapshot.pr.head);
    // A newer base may mend a failure, but overrules neither a person nor the last eviction.
    let lasting = cause == RemovalCause::Withdrawn || item.budgets.evictions >= LAST_EVICTION;
    let applies = dequeued == head || lasting && item.review()?.lineage(head).contains(dequeued);
    snapshot.last_removal().filter(|(_, removal)| applies && removal.cause == cause)
}
