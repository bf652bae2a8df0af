//! `workon adopt`.

use workon::target::Target;

use crate::{
    app::{App, Reach, Result, exit_code},
    output::{json_line, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// A ticket or a pull request
    target: Target,
}

pub async fn run(app: &App, Args { target }: Args) -> Result {
    let engine = app.open(Reach::Services).await?.engine();
    let before = engine.status(&target).await?.owner;
    let line = engine.adopt(&target).await?;
    if engine.policy().owner.as_ref() != Some(&before) {
        say(format_args!(
            "Took {target} over from {:?}. The agent's earlier context is gone.",
            before.as_str()
        ));
    }
    json_line(&line)?;
    Ok(exit_code(line.report.outcome.is_success()))
}
