//! `workon log`.

use std::process::ExitCode;

use workon::target::Target;

use crate::{
    app::{App, Reach, Result},
    output::{json, print},
};

#[derive(clap::Args)]
pub struct Args {
    /// A ticket or a pull request
    target: Target,
}

pub async fn run(app: &App, Args { target }: Args) -> Result {
    let entries = app.open(Reach::Store).await?.engine().log(&target).await?;
    match app.json {
        true => json(&entries)?,
        false => entries.iter().for_each(print),
    }
    Ok(ExitCode::SUCCESS)
}
