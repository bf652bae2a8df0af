//! `workon report`.

use std::process::ExitCode;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use console::{Alignment, Style, measure_text_width, pad_str};
use workon::{
    Timestamp,
    report::{Figures, Report, roughly},
};

use crate::{
    app::{App, Reach, Result},
    output::{Stream, flat, json, print},
};

const HEADINGS: [&str; 10] = [
    "REPOSITORY",
    "STARTED",
    "OPENED",
    "MERGED",
    "UNAIDED",
    "CLOSED",
    "TO PR",
    "TO MERGE",
    "COST",
    "A MERGE",
];

#[derive(clap::Args)]
pub struct Args {
    /// How far back to look: a time such as 24h or 4w, or a date such as 2027-01-31, in UTC
    #[arg(long, default_value = "7d", value_name = "WHEN", value_parser = |text: &str| since(text, Utc::now()))]
    since: Timestamp,
}

pub async fn run(app: &App, Args { since }: Args) -> Result {
    let report = app.open(Reach::Store).await?.engine().inspect().report(since).await?;
    match app.json {
        true => json(&report)?,
        false => show(&report),
    }
    Ok(ExitCode::SUCCESS)
}

fn since(text: &str, now: Timestamp) -> std::result::Result<Timestamp, &'static str> {
    let text = text.trim();
    let day = NaiveDate::parse_from_str(&text.replace(['/', '.'], "-"), "%Y-%m-%d").ok();
    // With a short year, nobody can tell which part is the day.
    let day = day.filter(|_| text.bytes().take(4).all(|it| it.is_ascii_digit()));
    let ago = || {
        // In capitals, `30M` would be months.
        let ago = humantime::parse_duration(&text.to_lowercase()).ok()?;
        now.checked_sub_signed(TimeDelta::from_std(ago).ok()?)
    };
    let time = day.map(|day| day.and_time(NaiveTime::MIN).and_utc());
    match time.or_else(|| text.parse::<DateTime<Utc>>().ok()).or_else(ago) {
        Some(time) if time <= now => Ok(time),
        Some(_) => Err("that is in the future"),
        None => {
            Err("give a time such as 7d or 24h, or a date with its year first, such as 2027-01-31")
        }
    }
}

fn show(Report { since, all, repos, .. }: &Report) {
    print(format_args!("Since {}\n", since.format("%Y-%m-%d %H:%M UTC")));
    let each = repos.iter().map(|(repo, figures)| cells(&flat(repo), figures));
    let rows: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(each).chain([cells("all", all)]).collect();
    let width = |at: usize| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0);
    let widths: Vec<_> = (0..HEADINGS.len()).map(width).collect();
    for (nth, row) in rows.iter().enumerate() {
        let align = |at| if at == 0 { Alignment::Left } else { Alignment::Right };
        let padded =
            row.iter().enumerate().map(|(at, cell)| pad_str(cell, widths[at], align(at), None));
        let style = if nth == 0 { Style::new().dim() } else { Style::new() };
        Stream::Out.text().styled(&style, padded.collect::<Vec<_>>().join("  ")).show();
    }
    print(
        "\nUnaided is merged with no escalation and no person's commit. Times are medians, from a ticket's start.",
    );
    if !all.escalations.is_empty() {
        print("\nWhy a person was needed:");
    }
    for it in &all.escalations {
        print(format_args!("{:>5}  {}", it.count, it.cause.meaning()));
    }
}

fn cells(name: &str, it: &Figures) -> [String; HEADINGS.len()] {
    let dollars = |usd: Option<f64>| {
        usd.map_or("-".into(), |usd| workon::report::dollars(usd, it.cost_estimated))
    };
    let time = |seconds: Option<u64>| seconds.map_or("-".into(), roughly);
    [
        name.into(),
        it.started.to_string(),
        it.opened.to_string(),
        it.merged.to_string(),
        it.merged_without_help.to_string(),
        it.closed.to_string(),
        time(it.median_seconds_to_pr),
        time(it.median_seconds_to_merge),
        dollars(it.cost_usd),
        dollars(it.cost_per_merge_usd),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_is_a_time_ago_or_a_date() {
        let now = "2027-03-08T12:00:00Z".parse().unwrap();
        for (texts, expected) in [
            (
                "7d| 7D |1w|7 days|1 week|168h|2027-03-01T13:00:00+01:00",
                Some("2027-03-01T12:00:00Z"),
            ),
            ("2027-03-01|2027/3/1|2027.03.01", Some("2027-03-01T00:00:00Z")),
            ("30m|30M", Some("2027-03-08T11:30:00Z")),
            ("|7|soon|-1d|01/03/27|1/3/2027|2027-02-30|2028-01-01|999999999y", None),
        ] {
            for text in texts.split('|') {
                assert_eq!(
                    since(text, now).ok(),
                    expected.map(|it| it.parse().unwrap()),
                    "{text:?}"
                );
            }
        }
    }
}
