//! `workon forget` and `workon gc`.

use std::process::ExitCode;

use indicatif::DecimalBytes;
use workon::Freed;

use crate::{
    app::{App, Reach, Result, Typed},
    output::{json, print},
};

#[derive(clap::Args)]
pub struct ForgetArgs {
    /// A ticket or a pull request
    target: Typed,
    /// Do so even if it has work that was never pushed, which stays on a ref in workon's clone
    #[arg(long)]
    force: bool,
}

pub async fn forget(app: &App, ForgetArgs { target, force }: ForgetArgs) -> Result {
    let (workon, target) = app.open_at(Reach::Store, &target).await?;
    let engine = workon.engine();
    let status = engine.status(&target).await?;
    engine.operator().forget(&target, force).await?;
    match app.json {
        true => json(&status)?,
        false => print(format_args!(
            "forgot {0}; its ticket and pull request are as they were, and `workon watch {0}` takes it up again",
            status.name
        )),
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn gc(app: &App) -> Result {
    let freed = app.open(Reach::Store).await?.engine().operator().collect_garbage().await?;
    let Freed { worktrees, kept, cache_bytes, .. } = &freed;
    if app.json {
        json(&freed)?;
        return Ok(ExitCode::SUCCESS);
    }
    worktrees.iter().for_each(|name| print(format_args!("removed the worktree of {name}")));
    kept.iter().for_each(|(name, why)| print(format_args!("left {name} alone: {why}")));
    if *cache_bytes > 0 {
        print(format_args!("removed {} of package caches", DecimalBytes(*cache_bytes)));
    } else if worktrees.is_empty() {
        print("there was nothing to free");
    }
    Ok(ExitCode::SUCCESS)
}
