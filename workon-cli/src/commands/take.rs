//! `workon take`.

use std::{os::unix::process::CommandExt as _, process::ExitCode};

use crate::{
    app::{App, Reach, Result, Typed},
    output::{json, print, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// A ticket or a pull request that is tracked
    target: Typed,
    /// Open the agent's own conversation in the worktree. It runs as you, unconfined
    #[arg(long)]
    agent: bool,
}

pub async fn run(app: &App, Args { target, agent }: Args) -> Result {
    let (workon, target) = app.open_at(Reach::Services, &target).await?;
    let status = workon.engine().operator().take(&target).await?;
    match (app.json, &status.worktree) {
        (false, Some(worktree)) => print(worktree.display()),
        _ => json(&status)?,
    }
    say(format_args!(
        "{0} is yours. When you are done, `workon resume {0}` verifies and pushes what you leave there.",
        status.name
    ));
    if !agent {
        return Ok(ExitCode::SUCCESS);
    }
    let mut conversation = workon.open_conversation(&status).await?;
    workon.close().await;
    Err(format!("cannot start the agent: {}", conversation.exec()).into())
}
