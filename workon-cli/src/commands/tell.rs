//! `workon tell`.

use std::process::ExitCode;

use crate::{
    app::{App, Reach, Result, Typed},
    output::{json, print, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// A ticket or a pull request that is tracked
    target: Typed,
    /// Feedback, an answer, or `go ahead`
    #[arg(required = true)]
    text: Vec<String>,
}

pub async fn run(app: &App, Args { target, text }: Args) -> Result {
    let (workon, target) = app.open_at(Reach::Store, &target).await?;
    let engine = workon.engine();
    let status = engine.operator().tell(&target, &text.join(" ")).await?;
    if status.stopped {
        say(format_args!("It is stopped, and hears this after `workon resume {}`.", status.name));
    }
    match app.json {
        true => json(&status)?,
        false => print(format_args!("told {}", status.name)),
    }
    Ok(ExitCode::SUCCESS)
}
