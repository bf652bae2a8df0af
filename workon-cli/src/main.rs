//! The `workon` command: arguments in, text out.

mod app;
mod commands;
mod output;
mod progress;
mod reload;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory as _, Parser, Subcommand};

use crate::{app::App, commands::*};

/// Takes an issue or a ticket to a merged pull request with a coding agent.
///
/// TARGET is owner/repo#12 for an issue or a pull request, a ticket id, or the URL of any of them.
#[derive(Parser)]
#[command(name = "workon", version)]
struct Cli {
    /// The config file [default: $WORKON_CONFIG, else workon/config.toml in your config folder]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a ticket reach its merge on a simulator, with no account, key or config
    Demo(demo::Args),
    /// Write a config for the repository that this folder is a clone of
    Init(init::Args),
    /// Check everything that a run will need, and change nothing
    Doctor(doctor::Args),
    /// Drive one item in the foreground until its pull request is merged or closed
    Run(run::Args),
    /// Run the daemon: poll, take webhooks and pick up labelled tickets
    Serve,
    /// Start tracking an item, for `tick` and `serve` to drive
    Watch(watch::Args),
    /// Take one look and at most one step for each tracked item
    Tick(tick::Args),
    /// Show where each item stands, and why
    Status(status::Args),
    /// Show an item's history
    Log(log::Args),
    /// Show what the agent was asked, and what it did
    Transcript(transcript::Args),
    /// Stop an item and its agent, or with no target everything
    Stop(switches::Args),
    /// Let a stopped or blocked item carry on, or with no target lift the kill switch
    Resume(switches::Args),
    /// Give an item feedback, or answer its question
    Tell(tell::Args),
    /// Stop an item and get its worktree, to finish the work by hand
    Take(take::Args),
    /// Take over another owner's item
    Adopt(adopt::Args),
    /// Stop tracking an item, and remove its worktree
    Forget(tidy::ForgetArgs),
    /// Free the disk that idle worktrees and old caches take
    Gc,
    /// Show what was started, merged and spent lately
    Report(report::Args),
    /// Wait for a pull request's CI or merge queue
    #[command(subcommand)]
    Wait(wait::Command),
    /// Offer waits, status, watch, tell and the project queue to an agent, over MCP on stdio
    Mcp,
    /// Work through whole Linear projects in dependency order
    #[command(subcommand)]
    Project(project::Command),
    /// Handle exactly one event and exit
    Event(event::Args),
    /// Show or import a ticket's state as JSON
    #[command(subcommand)]
    State(state::Command),
    /// Move the store to Postgres, for a fleet of machines
    #[command(subcommand)]
    Store(store::Command),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Write the man pages into a folder
    Man(man::Args),
}

// The work is waiting for services and child processes, and one thread starts quickest.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Cli { config, json, command } = Cli::parse();
    output::log_warnings();
    let app = App::new(config, json);
    let result = match command {
        Command::Demo(args) => demo::run(&app, args).await,
        Command::Init(args) => init::run(&app, args).await,
        Command::Doctor(args) => doctor::run(&app, args).await,
        Command::Run(args) => run::run(&app, args).await,
        Command::Serve => serve::run(&app).await,
        Command::Watch(args) => watch::run(&app, args).await,
        Command::Tick(args) => tick::run(&app, args).await,
        Command::Status(args) => status::run(&app, args).await,
        Command::Log(args) => log::run(&app, args).await,
        Command::Transcript(args) => transcript::run(&app, args).await,
        Command::Stop(args) => switches::stop(&app, args).await,
        Command::Resume(args) => switches::resume(&app, args).await,
        Command::Tell(args) => tell::run(&app, args).await,
        Command::Take(args) => take::run(&app, args).await,
        Command::Adopt(args) => adopt::run(&app, args).await,
        Command::Forget(args) => tidy::forget(&app, args).await,
        Command::Gc => tidy::gc(&app).await,
        Command::Report(args) => report::run(&app, args).await,
        Command::Wait(command) => wait::run(&app, command).await,
        Command::Mcp => mcp::run(&app).await,
        Command::Project(command) => project::run(&app, command).await,
        Command::Event(args) => event::run(&app, args).await,
        Command::Store(command) => store::run(&app, command).await,
        Command::State(command) => state::run(&app, command).await,
        Command::Completions(args) => completions::run(Cli::command(), args),
        Command::Man(args) => man::run(Cli::command(), args),
    };
    app.close().await;
    result.unwrap_or_else(|error| {
        output::say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}
