//! The report: plots by week, and the last seven days by repository.

use askama::Template;
use axum::{Extension, extract::State, response::Response};
use workon_core::report::{Figures, Report};

use super::{
    Shared,
    page::{Problem, Visit},
    plot::Bar,
    words,
};

const WEEKS: u32 = 12;

/// A plot's title, what it shows of a week, and how that is written.
type Measure = (&'static str, fn(&Figures) -> Option<f64>, fn(f64, &Figures) -> String);

const MEASURES: [Measure; 10] = [
    ("Tickets started", |it| Some(it.started as f64), whole),
    ("Pull requests opened", |it| Some(it.opened as f64), whole),
    ("Merged", |it| Some(it.merged as f64), whole),
    ("Merged without help", |it| Some(it.merged_without_help as f64), whole),
    ("Closed", |it| Some(it.closed as f64), whole),
    ("Needed a person", |it| Some(it.escalations.iter().map(|it| it.count as f64).sum()), whole),
    ("Median time to open", |it| Some(it.median_seconds_to_pr? as f64), time),
    ("Median time to merge", |it| Some(it.median_seconds_to_merge? as f64), time),
    ("Cost", |it| it.cost_usd, cost),
    ("Cost of a merge", |it| it.cost_per_merge_usd, cost),
];

fn whole(count: f64, _: &Figures) -> String {
    format!("{count:.0}")
}

fn cost(usd: f64, figures: &Figures) -> String {
    words::dollars(&usd, &figures.cost_estimated)
}

fn time(seconds: f64, _: &Figures) -> String {
    workon_core::report::roughly(seconds as u64)
}

fn say((_, of, write): &Measure, figures: &Figures) -> String {
    of(figures).map_or("none".into(), |figure| write(figure, figures))
}

struct Plot {
    title: &'static str,
    latest: String,
    bars: Vec<Bar>,
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    visit: &'a Visit,
    first: &'a Report,
    latest: &'a Report,
    plots: Vec<Plot>,
    /// Each repository's name, and its figures with their titles.
    repos: Vec<(String, Vec<(&'static str, String)>)>,
}

pub(super) async fn show(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
) -> Result<Response, Problem> {
    let inspector = dashboard.workon.engine().inspect();
    let (weeks, none) = (dashboard.weeks.get(inspector.weekly(WEEKS)).await?, Report::default());
    let (first, latest) = (weeks.first().unwrap_or(&none), weeks.last().unwrap_or(&none));
    let plot = |measure @ (title, of, _): &Measure| {
        let week = |it: &Report| {
            let caption =
                format!("The week from {}: {}", it.since.format("%-d %b"), say(measure, &it.all));
            (of(&it.all).unwrap_or_default(), caption)
        };
        Plot {
            title,
            latest: say(measure, &latest.all),
            bars: Bar::all(weeks.iter().map(week).collect()),
        }
    };
    let repos = latest.repos.iter().map(|(repo, figures)| {
        (repo.to_string(), MEASURES.iter().map(|it| (it.0, say(it, figures))).collect())
    });
    let (plots, repos) = (MEASURES.iter().map(plot).collect(), repos.collect());
    visit.show(&Page { visit: &visit, first, latest, plots, repos })
}
