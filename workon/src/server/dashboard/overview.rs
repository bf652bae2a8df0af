//! The first page: what needs a person, then every item by stage.

use std::{cmp::Reverse, collections::BTreeMap};

use askama::Template;
use axum::{
    Extension,
    extract::{Query, State},
    response::Response,
};
use serde::Deserialize;
use url::form_urlencoded::Serializer;
use workon_core::item::Stage;
use workon_engine::Skipped;

use super::{
    Shared,
    index::Row,
    page::{Problem, Visit},
    plot::{Line, Spend},
    words,
};
use crate::{
    Engine, Spending,
    id::ProjectId,
    ports::{PortResult, Revision},
    project::ProjectStatus,
};

/// The rows that a group shows among others, and on a page of its own.
const SOME: usize = 12;
const PAGE: usize = 100;
const MOST_WORDS: usize = 12;

/// Each filter by [`Mood`](words::Mood), and its label.
const FILTERS: [(&str, &str); 5] = [
    ("person", "Need a person"),
    ("working", "Working"),
    ("ci", "On CI"),
    ("waiting", "Waiting"),
    ("done", "Done"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    q: String,
    on: String,
    group: String,
    #[serde(deserialize_with = "super::page::number")]
    page: usize,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    visit: &'a Visit,
    filter: &'a Filter,
    alerts: Vec<String>,
    tracked: usize,
    needing: usize,
    /// Each filter's name, label and count.
    tiles: [(&'static str, &'static str, usize); 5],
    groups: Vec<Group<&'a Row>>,
    skipped: Option<Group<Skipped>>,
    problems: Vec<&'a ProjectProblem>,
    spend: Spend,
    spending: &'a Spending,
    quotas: Vec<Line>,
}

/// Something in a project that only a person can mend.
pub(super) struct ProjectProblem {
    id: ProjectId,
    project: String,
    text: String,
}

struct Group<T> {
    name: String,
    title: String,
    total: usize,
    rows: Vec<T>,
    /// The labels and queries of the links to its other rows.
    links: Vec<(String, String)>,
}

pub(super) async fn show(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    Query(filter): Query<Filter>,
) -> Result<Response, Problem> {
    let engine = dashboard.workon.engine();
    let alerts = alerts(&dashboard.workon).await?;
    let mut skipped = engine.inspect().skipped().await?;
    let problems = dashboard.problems.get(problems(engine)).await?;
    let spending = dashboard.spending.get(engine.inspect().spending()).await?;
    // The index may lack an item that finished long ago.
    let named = match dashboard.workon.target(&filter.q) {
        Ok(target) => engine.inspect().detail(&target).await.ok().filter(|it| !it.status.skipped),
        Err(_) => None,
    };
    let named = named.map(|detail| Row::new(detail, Revision::default()));
    let mut index = dashboard.index.lock().await;
    index.catch_up(engine).await?;

    let search = filter.q.to_lowercase();
    let search: Vec<_> = search.split_whitespace().take(MOST_WORDS).collect();
    let mut found: Vec<_> = index.rows().filter(|row| row.matches(&search)).collect();
    let moods = Vec::from_iter(found.iter().map(|row| row.mood()));
    let mut tiles = FILTERS.map(|(name, label)| {
        (name, label, moods.iter().filter(|mood| mood.filter() == name).count())
    });
    found.retain(|row| filter.on.is_empty() || row.mood().filter() == filter.on);
    skipped.retain(|Skipped { ticket, reason, .. }| {
        let text = format!("{ticket} {reason}").to_lowercase();
        filter.on.is_empty() && search.iter().all(|word| text.contains(word))
    });

    let exact = named.as_ref().filter(|_| filter.group.is_empty());
    found.retain(|row| exact.is_none_or(|exact| exact.status.id != row.status.id));
    let exact = filter.group("match", "Exact match", Vec::from_iter(exact));
    let is_wanted = |it: &&ProjectProblem| {
        let text = format!("{} {}", it.project, it.text).to_lowercase();
        ["", "person"].contains(&&*filter.on)
            && filter.group.is_empty()
            && search.iter().all(|word| text.contains(word))
    };
    let shown: Vec<_> = problems.iter().filter(is_wanted).take(SOME).collect();
    tiles[0].2 += shown.len();

    visit.show(&Overview {
        visit: &visit,
        filter: &filter,
        alerts,
        tracked: index.rows().len(),
        needing: index.rows().filter(|row| needs_a_person(row)).count() + problems.len(),
        tiles,
        groups: exact.into_iter().chain(filter.groups(found, shown.len())).collect(),
        problems: shown,
        spending: &spending,
        skipped: filter.group("skipped", "Not started", skipped),
        spend: Spend::new(&index.spend, engine.ports().clock.now()),
        quotas: dashboard.quotas.lines(&dashboard.workon),
    })
}

/// What keeps every item from moving.
pub(super) async fn alerts(workon: &crate::Workon) -> Result<Vec<String>, Problem> {
    let killed = workon.engine().inspect().is_killed().await?;
    let killed = killed.then(|| "The kill switch is set. `workon resume` lifts it.".to_owned());
    let failure = workon.driver().stats().store_failure;
    let troubles = workon.engine().inspect().troubles().await?;
    Ok(killed
        .into_iter()
        .chain(troubles.iter().map(ToString::to_string))
        .chain(failure.map(|why| format!("The store is failing: {why}")))
        .collect())
}

async fn problems(engine: &Engine) -> PortResult<Vec<ProjectProblem>> {
    let each = |ProjectStatus { id, name, problems, .. }| {
        problems.into_iter().map(move |text| ProjectProblem {
            id: id.clone(),
            project: name.clone(),
            text,
        })
    };
    Ok(engine.projects().statuses().await?.into_iter().flat_map(each).collect())
}

fn needs_a_person(row: &Row) -> bool {
    row.mood().filter() == "person"
}

impl Filter {
    fn groups<'a>(&self, rows: Vec<&'a Row>, problems: usize) -> Vec<Group<&'a Row>> {
        let mut needs: Vec<_> = rows.iter().copied().filter(|row| needs_a_person(row)).collect();
        needs.sort_by_key(|row| row.mood());
        let mut stages = BTreeMap::<_, Vec<_>>::new();
        // Every one of them would be shown twice.
        for row in rows.into_iter().filter(|_| self.on != "person") {
            stages.entry(row.status.stage).or_default().push(row);
        }
        if let Some(done) = stages.get_mut(&Stage::Done) {
            done.sort_by_key(|row| Reverse(row.revision));
        }
        let stages = stages.into_iter().filter_map(|(stage, rows)| {
            self.group(&stage.to_string(), &words::spaced(&stage), rows)
        });
        let (name, title) = ("needs", "Needs a person");
        let mut needs = self.group(name, title, needs);
        if problems > 0 {
            let (rows, links) = Default::default();
            needs
                .get_or_insert(Group {
                    name: name.into(),
                    title: title.into(),
                    total: 0,
                    rows,
                    links,
                })
                .total += problems;
        }
        needs.into_iter().chain(stages).collect()
    }

    /// The part of a group that is asked for, unless there is none.
    fn group<T>(&self, name: &str, title: &str, rows: Vec<T>) -> Option<Group<T>> {
        let total = rows.len();
        if total == 0 || !(self.group.is_empty() || self.group == name) {
            return None;
        }
        let link = |label: &str, page| (label.to_owned(), self.query(&self.on, name, page));
        let (skip, take, links) = if self.group.is_empty() {
            (0, SOME, [(total > SOME).then(|| link(&format!("Show all {total}"), 0)), None])
        } else {
            let last = (total - 1) / PAGE;
            let page = self.page.min(last);
            let previous = page.checked_sub(1).map(|page| link("Previous", page));
            (page * PAGE, PAGE, [previous, (page < last).then(|| link("Next", page + 1))])
        };
        let rows = rows.into_iter().skip(skip).take(take).collect();
        let links = links.into_iter().flatten().collect();
        Some(Group { name: name.into(), title: title.into(), total, rows, links })
    }

    /// The query that turns this filter on, or off if it is on.
    fn toggled(&self, on: &str) -> String {
        self.query(if self.on == on { "" } else { on }, "", 0)
    }

    fn query(&self, on: &str, group: &str, page: usize) -> String {
        let page = if page == 0 { String::new() } else { page.to_string() };
        let pairs = [("q", &*self.q), ("on", on), ("group", group), ("page", &page)];
        let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    fn is_set(&self) -> bool {
        !(self.q.trim().is_empty() && self.on.is_empty() && self.group.is_empty())
    }
}
