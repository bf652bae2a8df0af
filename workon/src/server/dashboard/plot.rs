//! The geometry of the plots, in a box of 280 by 100 with the origin at the top left.

use std::{collections::BTreeMap, time::Duration};

use chrono::{Days, NaiveDate};
use workon_core::{Timestamp, ports::Usage};

use super::{index::DAYS, words};

const WIDTH: u64 = 280;
const HEIGHT: f64 = 100.0;

/// What the agent cost on each day: in dollars, or in tokens where it reports no price.
pub(super) struct Spend {
    pub today: String,
    pub total: String,
    pub first_day: String,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub height: u64,
    pub caption: String,
}

impl Bar {
    /// A bar for each amount and its caption.
    pub fn all(amounts: Vec<(f64, String)>) -> Vec<Self> {
        let most = amounts.iter().map(|(amount, _)| *amount).fold(0.0, f64::max);
        // An empty one keeps a sliver, so that it can be told from a missing one.
        let bar = |(amount, caption): (f64, _)| Self {
            height: ((amount / most * HEIGHT) as u64).max(2),
            caption,
        };
        amounts.into_iter().map(bar).collect()
    }
}

impl Spend {
    pub fn new(spend: &BTreeMap<NaiveDate, Usage>, now: Timestamp) -> Self {
        let first = now.date_naive() - Days::new(DAYS - 1);
        let days: Vec<_> = (first.iter_days().take(DAYS as usize))
            .map(|day| (day, spend.get(&day).copied().unwrap_or_default()))
            .collect();
        let tokens = |usage: &Usage| usage.input_tokens as f64 + usage.output_tokens as f64;
        let priced = days.iter().any(|(_, it)| it.usd > Some(0.0))
            || days.iter().all(|(_, it)| tokens(it) == 0.0);
        let say = |usage: &Usage| match (priced, usage.usd.unwrap_or_default()) {
            (true, usd) => words::dollars(&usd, &usage.estimated),
            (false, _) => format!("{} tokens", words::short(&(tokens(usage) as u64))),
        };
        let mut total = Usage::default();
        days.iter().for_each(|(_, usage)| total += *usage);
        let bars = days.iter().map(|(day, usage)| {
            let amount = if priced { usage.usd.unwrap_or_default() } else { tokens(usage) };
            (amount, format!("{}: {}", day.format("%-d %b"), say(usage)))
        });
        Self {
            bars: Bar::all(bars.collect()),
            today: say(&spend.get(&now.date_naive()).copied().unwrap_or_default()),
            total: say(&total),
            first_day: first.format("%-d %b").to_string(),
        }
    }
}

/// What was left of one quota over time.
pub(super) struct Line {
    pub label: String,
    pub left: u64,
    pub limit: u64,
    pub minutes: u64,
    pub points: String,
}

impl Line {
    /// `samples` are `every` apart, oldest first.
    pub fn new(label: String, mut samples: Vec<u64>, limit: u64, every: Duration) -> Self {
        let left = samples.last().copied().unwrap_or_default();
        samples.resize(samples.len().max(2), left);
        let steps = samples.len() as u64 - 1;
        let points = (0..).zip(samples).map(|(nth, left)| {
            let share = (left as f64 / limit as f64).min(1.0);
            format!("{},{:.0}", nth * WIDTH / steps, HEIGHT * (1.0 - share))
        });
        let minutes = (steps * every.as_secs()).div_ceil(60).min(60);
        Self { label, left, limit, minutes, points: points.collect::<Vec<_>>().join(" ") }
    }

    pub fn is_low(&self) -> bool {
        self.left < self.limit / 10
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_spans_the_box() {
        let points =
            |samples: &[u64]| Line::new("".into(), samples.into(), 200, Duration::ZERO).points;
        assert_eq!(points(&[200, 100, 0]), "0,0 140,50 280,100");
        assert_eq!(points(&[150]), "0,25 280,25");
    }

    #[test]
    fn spend_is_in_tokens_where_no_run_has_a_price() {
        let now = Timestamp::default();
        let day = |ago, usd| {
            (
                now.date_naive() - Days::new(ago),
                Usage::builder().usd(usd).input_tokens(900).output_tokens(100).build(),
            )
        };
        let priced = Spend::new(&[day(0, 1.0), day(13, 4.0), day(14, 9.0)].into(), now);
        assert_eq!((&*priced.today, &*priced.total), ("$1.00", "$5.00"));
        assert_eq!([0, 1, 13].map(|nth| priced.bars[nth].height), [100, 2, 25]);
        assert_eq!(Spend::new(&[day(0, 0.0)].into(), now).today, "1000 tokens");

        let mut days = [day(0, 1.0), day(1, 4.0)];
        days[1].1.estimated = true;
        let estimated = Spend::new(&days.into(), now);
        assert_eq!((&*estimated.today, &*estimated.total), ("$1.00", "~$5.00"));
        assert_eq!(Spend::new(&BTreeMap::new(), now).total, "$0.00");
    }
}
