//! `workon store`.

use std::{path::PathBuf, process::ExitCode};

use crate::{
    app::{App, Reach, Result},
    output::{json, print},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy a SQLite store, whole, into the empty Postgres database that store.url names
    Copy {
        /// The SQLite file [default: store.db in WORKON_HOME]
        file: Option<PathBuf>,
    },
}

pub async fn run(app: &App, Command::Copy { file }: Command) -> Result {
    let copied = app.open(Reach::Store).await?.copy_store(file.as_deref()).await?;
    match app.json {
        true => json(&copied)?,
        false => copied.iter().for_each(|(table, rows)| print(format_args!("{rows:>8} {table}"))),
    }
    Ok(ExitCode::SUCCESS)
}
