//! How the work has gone: what happened to items and when, and the figures that follow from that.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::{
    Timestamp,
    agent::Usage,
    id::{ItemId, RepoSlug},
    outcome::Cause,
};

/// One thing that happened to an item, and that a [`Report`] counts. A store keeps its `serde` form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, bon::Builder)]
#[non_exhaustive]
pub struct Mark {
    /// When.
    pub at: Timestamp,
    /// To which item.
    pub item: ItemId,
    /// Its repository, if that was known.
    pub repo: Option<RepoSlug>,
    /// What happened.
    pub what: Marked,
    /// For an opening or a merge, the seconds since its ticket was started.
    pub seconds: Option<u64>,
}

/// What a [`Mark`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Marked {
    /// workon began on a ticket.
    Started,
    /// It opened a pull request.
    Opened,
    /// One of its pull requests was merged, with no escalation and no person's commit.
    MergedAlone,
    /// One was merged after either of those.
    MergedWithHelp,
    /// One was closed without merging.
    Closed,
    /// It asked a person for help.
    Escalated(Cause),
}

/// The figures of one period, in all and for each repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// When the period begins.
    pub since: Timestamp,
    /// For all repositories, with the runs that were for none.
    #[serde(flatten)]
    pub all: Figures,
    /// For each repository in which anything happened.
    pub repos: BTreeMap<RepoSlug, Figures>,
}

/// What happened in a period. Each thing counts in the period in which it happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Figures {
    /// Tickets that workon began on.
    pub started: u64,
    /// Pull requests that it opened.
    pub opened: u64,
    /// Those of its pull requests that were merged.
    pub merged: u64,
    /// Those that were closed without merging.
    pub closed: u64,
    /// Those that were merged with no escalation and no person's commit.
    pub merged_without_help: u64,
    /// From a ticket's start to its pull request.
    pub median_seconds_to_pr: Option<u64>,
    /// From a ticket's start to its merge.
    pub median_seconds_to_merge: Option<u64>,
    /// What the agent's runs cost. `None` if there were runs, and no cost is known.
    pub cost_usd: Option<f64>,
    /// Whether any of that was estimated from tokens.
    pub cost_estimated: bool,
    /// The cost, divided by the merges.
    pub cost_per_merge_usd: Option<f64>,
    /// Why a person was needed, the commonest reason first.
    pub escalations: Vec<Escalations>,
}

/// How often a person was needed for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Escalations {
    /// The reason.
    pub cause: Cause,
    /// How often.
    pub count: u64,
}

impl Report {
    /// Sums up a period's marks, and its runs with the repository that each was for.
    pub fn new(since: Timestamp, marks: &[Mark], runs: &[(Option<RepoSlug>, Usage)]) -> Self {
        let mut by_repo = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (repo, mark) in marks.iter().filter_map(|it| Some((it.repo.as_ref()?, it))) {
            by_repo.entry(repo).or_default().0.push(mark);
        }
        for (repo, usage) in runs.iter().filter_map(|(repo, usage)| Some((repo.as_ref()?, usage))) {
            by_repo.entry(repo).or_default().1.push(*usage);
        }
        let figures =
            |(repo, (marks, runs)): (&RepoSlug, _)| (repo.clone(), Figures::of(marks, runs));
        Self {
            since,
            all: Figures::of(marks.iter().collect(), runs.iter().map(|it| it.1).collect()),
            repos: by_repo.into_iter().map(figures).collect(),
        }
    }
}

impl Figures {
    fn of(marks: Vec<&Mark>, runs: Vec<Usage>) -> Self {
        let (mut figures, mut causes) = (Self::default(), BTreeMap::<_, u64>::new());
        let (mut to_pr, mut to_merge) = (Vec::new(), Vec::new());
        for Mark { what, seconds, .. } in marks {
            match what {
                Marked::Started => figures.started += 1,
                Marked::Opened => {
                    figures.opened += 1;
                    to_pr.extend(*seconds);
                }
                Marked::MergedAlone | Marked::MergedWithHelp => {
                    figures.merged += 1;
                    figures.merged_without_help += u64::from(*what == Marked::MergedAlone);
                    to_merge.extend(*seconds);
                }
                Marked::Closed => figures.closed += 1,
                Marked::Escalated(cause) => *causes.entry(*cause).or_default() += 1,
            }
        }
        figures
            .escalations
            .extend(causes.into_iter().map(|(cause, count)| Escalations { cause, count }));
        figures.escalations.sort_by_key(|it| Reverse(it.count));
        let known = runs.iter().filter_map(|run| run.usd).reduce(|sum, usd| sum + usd);
        let cost_usd = known.or(runs.is_empty().then_some(0.0));
        Self {
            median_seconds_to_pr: median(to_pr),
            median_seconds_to_merge: median(to_merge),
            cost_usd,
            cost_estimated: runs.iter().any(|run| run.estimated),
            cost_per_merge_usd: cost_usd
                .filter(|_| figures.merged > 0)
                .map(|usd| usd / figures.merged as f64),
            ..figures
        }
    }
}

/// A length of time in its two largest units, such as `5h 40m`.
pub fn roughly(seconds: u64) -> String {
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60) {
        (0, 0, 0, seconds) => format!("{seconds}s"),
        (0, 0, minutes, seconds) => format!("{minutes}m {seconds}s"),
        (0, hours, minutes, _) => format!("{hours}h {minutes}m"),
        (days, hours, ..) => format!("{days}d {hours}h"),
    }
}

/// A cost in dollars and cents. A `~` marks one that was worked out from a list of prices.
pub fn dollars(usd: f64, is_estimated: bool) -> String {
    format!("{}${usd:.2}", if is_estimated { "~" } else { "" })
}

fn median(mut all: Vec<u64>) -> Option<u64> {
    all.sort_unstable();
    Some(all.get(all.len().checked_sub(1)? / 2)?.midpoint(*all.get(all.len() / 2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_in_the_middle() {
        for (all, expected) in
            [(&[][..], None), (&[7], Some(7)), (&[9, 1, 5], Some(5)), (&[8, 1, 100, 2], Some(5))]
        {
            assert_eq!(median(all.to_vec()), expected, "{all:?}");
        }
    }

    #[test]
    fn one_estimate_makes_the_sum_an_estimate() {
        let run = |estimated| Usage::builder().usd(1.0).estimated(estimated).build();
        let sum = |second| Figures::of(Vec::new(), vec![run(false), run(second)]).cost_estimated;
        assert_eq!([sum(false), sum(true)], [false, true]);
    }

    #[test]
    fn a_cost_that_is_not_known_is_not_zero() {
        let cost = |usd: &[Option<f64>]| {
            let runs = usd.iter().map(|usd| Usage::builder().maybe_usd(*usd).build());
            Figures::of(Vec::new(), runs.collect()).cost_usd
        };
        assert_eq!(
            [cost(&[]), cost(&[None]), cost(&[None, Some(2.0)])],
            [Some(0.0), None, Some(2.0)]
        );
    }
}
