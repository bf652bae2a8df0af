//! `workon state show` and `workon state import`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use workon::{
    Refusal,
    import::{MAX_STATE_BYTES, parse},
    target::Target,
};

use super::read_input;
use crate::{
    app::{App, Reach, Result, Typed, exit_code},
    output::{json, print, say},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a ticket's state
    Show {
        /// The ticket's id or URL
        ticket: Typed,
    },
    /// Carry on with tickets from their state files, such as ~/.claude/workon-event/*.json
    Import {
        /// The files, or - for stdin
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

pub async fn run(app: &App, command: Command) -> Result {
    match command {
        Command::Show { ticket } => show(app, &ticket).await,
        Command::Import { files } => import(app, &files).await,
    }
}

async fn show(app: &App, ticket: &Typed) -> Result {
    let (workon, target) = app.open_at(Reach::Store, ticket).await?;
    let Target::Ticket(ticket) = target else {
        return Err(format!("{target} is not a ticket; try `workon status {target}`").into());
    };
    let state = workon.engine().inspect().state(&ticket).await?;
    json(&state.ok_or(Refusal::NotTracked(Target::Ticket(ticket)))?)?;
    Ok(ExitCode::SUCCESS)
}

async fn import(app: &App, files: &[PathBuf]) -> Result {
    // All are read first, so that a bad one changes nothing.
    let read = |file: &Path| -> Result<_> { Ok(parse(&read_input(file, MAX_STATE_BYTES)?)?) };
    let states =
        files.iter().map(|file| read(file).map_err(|error| format!("{}: {error}", file.display())));
    let states = states.collect::<std::result::Result<Vec<_>, _>>()?;

    let engine = app.open(Reach::Store).await?.engine();
    let mut imported = Vec::new();
    for (file, state) in files.iter().zip(&states) {
        match engine.operator().import(state.clone()).await {
            Ok(()) => imported.push(&state.ticket),
            Err(refusal) => say(format_args!("error: {}: {refusal}", file.display())),
        }
    }
    match app.json {
        true => json(&imported)?,
        false => imported.iter().for_each(|ticket| print(format_args!("imported {ticket}"))),
    }
    Ok(exit_code(imported.len() == files.len()))
}
