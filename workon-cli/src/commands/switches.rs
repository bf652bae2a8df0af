//! `workon stop` and `workon resume`.

use std::process::ExitCode;

use workon::{Engine, item::Status};

use crate::{
    app::{App, Reach, Result, Typed},
    output::{json, print, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this item
    target: Option<Typed>,
}

pub async fn stop(app: &App, Args { target }: Args) -> Result {
    let workon = app.open(Reach::Store).await?;
    let (engine, target) = (workon.engine(), target.map(|it| it.on(workon)).transpose()?);
    match target {
        Some(target) => one(app, "stopped", &engine.stop(&target).await?),
        None => {
            engine.operator().stop_all().await?;
            all(app, engine, "stopped everything; nothing runs until `workon resume`").await
        }
    }
}

pub async fn resume(app: &App, Args { target }: Args) -> Result {
    let workon = app.open(Reach::Store).await?;
    let (engine, target) = (workon.engine(), target.map(|it| it.on(workon)).transpose()?);
    match target {
        Some(target) => {
            let status = engine.resume(&target).await?;
            if engine.inspect().is_killed().await? {
                say("The kill switch is still set. `workon resume` with no target lifts it.");
            }
            one(app, "resumed", &status)
        }
        None => {
            engine.operator().resume_all().await?;
            all(app, engine, "resumed all but what was stopped on its own").await
        }
    }
}

fn one(app: &App, done: &str, status: &Status) -> Result {
    match app.json {
        true => json(status)?,
        false => print(format_args!("{done} {}", status.name)),
    }
    Ok(ExitCode::SUCCESS)
}

async fn all(app: &App, engine: &Engine, done: &str) -> Result {
    match app.json {
        true => json(&engine.statuses().await?)?,
        false => print(done),
    }
    Ok(ExitCode::SUCCESS)
}
