//! `workon demo`: a story, played on a stage of simulated services.

mod narrator;
mod shop;
mod stage;
mod story;

use std::process::ExitCode;

use self::{narrator::Narrator, stage::Stage};
use crate::{
    app::{App, Result},
    output::json,
};

pub async fn run(app: &App) -> Result {
    let stage = Stage::set(shop::world(), shop::CONFIG, Narrator::new(app.json)).await?;
    let Some(tally) = stage.play(story::ticket_to_merge).await? else {
        return Ok(ExitCode::from(130));
    };
    if app.json {
        json(&tally)?;
    }
    Ok(ExitCode::SUCCESS)
}
