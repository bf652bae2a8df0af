//! One item's page, and its buttons.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension,
    extract::{Form, Path, Query, State},
    http::StatusCode,
    response::{Redirect, Response},
};
use serde::Deserialize;
use workon_core::{
    Timestamp,
    id::ItemId,
    item::{Detail, Status},
    log::LogEntry,
    target::Target,
};

use super::{
    Shared, overview,
    page::{Problem, Visit},
    transcript::{self, Excerpt, Run, Window},
    words::{self, Mood},
};
use crate::{Refusal, Workon};

/// The most log entries, and the most runs, on the page.
const MOST: usize = 200;

#[derive(Template)]
#[template(path = "item.html")]
struct Page<'a> {
    visit: &'a Visit,
    alerts: Vec<String>,
    detail: &'a Detail,
    status: &'a Status,
    mood: Mood,
    /// Newest first.
    log: Vec<LogEntry>,
    earlier: usize,
    runs: Vec<Run>,
    excerpt: Option<Arc<Excerpt>>,
}

/// Which transcript to show, and which page of it. By default, the end of the newest.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    run: Option<String>,
    from: String,
    to: String,
    /// The run that the open page shows, and its first entry there, as `RUN~NUMBER`.
    shown: String,
}

impl Choice {
    fn window(&self, run: &str) -> Window {
        let shown = self.shown.rsplit_once('~').filter(|(shown, _)| *shown == run);
        let from = shown.map_or(self.from.as_str(), |(_, from)| from);
        Window { from: from.parse().ok(), to: self.to.parse().ok() }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Button {
    Stop,
    Resume,
}

pub(super) async fn show(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<ItemId>,
    Query(choice): Query<Choice>,
) -> Result<Response, Problem> {
    let (workon, engine) = (&dashboard.workon, dashboard.workon.engine());
    let store = &engine.ports().store;
    let mut detail = detail(workon, &id).await?;
    let id = detail.status.id.clone();
    engine.inspect().mark_orphans([&mut detail.status]).await?;
    let log = store.log(&id).await?;

    let files = workon.transcripts(&id).await?;
    let mut runs = transcript::runs(store.runs(Some(&id), Timestamp::default()).await?, &files);
    runs.truncate(MOST);
    let chosen = files.iter().rfind(|file| choice.run.as_ref().is_none_or(|run| *run == file.id));
    let excerpt = match chosen {
        Some(file) => {
            Some(dashboard.excerpts.get(workon, &id, file, choice.window(&file.id)).await?)
        }
        None => None,
    };

    visit.show(&Page {
        visit: &visit,
        alerts: overview::alerts(workon).await?,
        detail: &detail,
        status: &detail.status,
        mood: Mood::of(&detail.status, detail.party),
        earlier: log.len().saturating_sub(MOST),
        log: log.into_iter().rev().take(MOST).collect(),
        runs,
        excerpt,
    })
}

pub(super) async fn press(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    Path((id, button)): Path<(ItemId, Button)>,
) -> Result<Redirect, Problem> {
    let engine = dashboard.workon.engine();
    let target = target(&dashboard.workon, &id).await?;
    match button {
        Button::Stop => engine.stop(&target).await?,
        Button::Resume => engine.resume(&target).await?,
    };
    Ok(visit.redirect(&format!("items/{id}")))
}

#[derive(Deserialize)]
pub(super) struct Message {
    text: String,
}

pub(super) async fn tell(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    Path(id): Path<ItemId>,
    Form(Message { text }): Form<Message>,
) -> Result<Redirect, Problem> {
    let engine = dashboard.workon.engine();
    engine.operator().tell(&target(&dashboard.workon, &id).await?, &text).await?;
    Ok(visit.redirect(&format!("items/{id}")))
}

async fn target(workon: &Workon, id: &ItemId) -> Result<Target, Problem> {
    detail(workon, id).await?.status.name.parse().map_err(|_| unknown())
}

/// The item with this id, or with this name as a person would type it.
async fn detail(workon: &Workon, id: &ItemId) -> Result<Detail, Problem> {
    let engine = workon.engine();
    if let Some(record) = engine.ports().store.get(id).await?.filter(|it| !it.control.forgotten) {
        return Ok(record.into());
    }
    match engine.inspect().detail(&workon.target(id.as_str()).map_err(|_| unknown())?).await {
        Err(Refusal::NotTracked(_)) => Err(unknown()),
        found => Ok(found?),
    }
}

fn unknown() -> Problem {
    Problem(StatusCode::NOT_FOUND, "no such item is tracked".into())
}

impl Page<'_> {
    fn waiting(&self) -> &str {
        words::waiting(self.status, self.detail.party, self.detail.work)
    }

    fn is_asking(&self) -> bool {
        self.mood == Mood::Blocked
    }

    fn can_tell(&self) -> bool {
        self.mood != Mood::Over
    }

    fn can_resume(&self) -> bool {
        self.mood != Mood::Over && (self.status.stopped || self.status.blocked.is_some())
    }

    fn is_shown(&self, run: &str) -> bool {
        self.excerpt.as_ref().is_some_and(|excerpt| excerpt.file.id == run)
    }
}
