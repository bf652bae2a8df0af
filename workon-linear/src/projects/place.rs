//! How far a project has been scanned.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use workon_core::{Timestamp, facts::Cursor};

/// How late a change may become visible and still be found.
const OVERLAP: TimeDelta = TimeDelta::seconds(60);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    /// The newest change, by Linear's clock.
    newest: Timestamp,
    /// When it was first seen, by this machine's, until a scan began a whole overlap after that.
    unsettled: Option<Timestamp>,
}

impl Place {
    /// One that is not this adapter's reads everything again, which is always right.
    pub fn of(cursor: Option<&Cursor>) -> Self {
        cursor.and_then(|cursor| serde_json::from_str(&cursor.0).ok()).unwrap_or_default()
    }

    /// The stamp to list changes after.
    pub fn since(self) -> Timestamp {
        self.newest - self.unsettled.map_or(TimeDelta::zero(), |_| OVERLAP)
    }

    /// After a scan that began at `began`, and whose first page had this as its newest change.
    pub fn after(self, newest: Option<Timestamp>, began: Timestamp, now: Timestamp) -> Self {
        match newest.filter(|newest| *newest > self.newest) {
            Some(newest) => Self { newest, unsettled: Some(now) },
            None => {
                Self { unsettled: self.unsettled.filter(|seen| began < *seen + OVERLAP), ..self }
            }
        }
    }

    pub fn cursor(self) -> Cursor {
        Cursor(serde_json::json!(self).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_overlap_is_read_until_nothing_in_it_can_still_appear() {
        let at = |second: i64| Timestamp::default() + TimeDelta::seconds(second);
        let scan = |place: Place, now| {
            Place::of(Some(&place.after(Some(at(9000)), at(now), at(now)).cursor()))
        };
        let first = scan(Place::of(None), 100);
        assert_eq!((first.since(), scan(first, 159).since()), (at(8940), at(8940)));
        assert_eq!(scan(first, 160).since(), at(9000));
    }
}
