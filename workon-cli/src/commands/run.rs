//! `workon run`.

use std::process::ExitCode;

use workon::{Ending, target::Target};

pub use super::watch::Args;
use crate::{
    app::{App, Result, exit_code},
    output::{json, print},
};

pub async fn run(app: &App, args: Args) -> Result {
    let workon = app.open(args.reach()).await?;
    let engine = workon.engine();
    // Better now than when the first ticket or review is waiting for it.
    if matches!(args.target, Target::Ticket(_)) {
        engine.ports().agent.ready().await?;
    }
    args.track(engine).await?;
    let ending = workon.driver().run(&args.target).await?;
    let status = engine.status(&args.target).await?;
    match app.json {
        true => json(&status)?,
        false => print(format_args!("{}: {ending}", status.pr_url.unwrap_or(status.name))),
    }
    Ok(if ending == Ending::Interrupted {
        ExitCode::from(130)
    } else {
        exit_code(ending == Ending::Merged)
    })
}
