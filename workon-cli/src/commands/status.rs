//! `workon status`.

use std::process::ExitCode;

use workon::target::Target;

use crate::{
    app::{App, Reach, Result},
    output::{json, print, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this item
    target: Option<Target>,
}

pub async fn run(app: &App, Args { target }: Args) -> Result {
    let engine = app.open(Reach::Store).await?.engine();
    let statuses = match &target {
        Some(target) => vec![engine.status(target).await?],
        None => engine.statuses().await?,
    };
    if engine.is_killed().await? {
        say("The kill switch is set. `workon resume` lifts it.");
    }
    match app.json {
        true => json(&statuses)?,
        false => statuses.iter().for_each(|it| {
            print(format_args!("{}  {}  {}", it.name, it.stage, it.waiting_on));
            it.stranded.iter().for_each(|left| print(format_args!("  {left}")));
        }),
    }
    Ok(ExitCode::SUCCESS)
}
