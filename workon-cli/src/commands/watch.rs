//! `workon watch`.

use std::{path::Path, process::ExitCode};

use workon::{
    WatchOptions, Watching, Workon,
    id::RepoSlug,
    item::{Choices, InvalidSentence, Sentence, Stage},
};

use super::read_input;
use crate::{
    app::{App, Reach, Result, Typed},
    output::{json, print, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// An issue, a ticket or a pull request
    #[arg(required_unless_present = "prompt")]
    pub target: Option<Typed>,
    /// What to do, in place of a target. With -, it is read from stdin
    #[arg(long, value_name = "TEXT", conflicts_with = "target", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The repository for --prompt [default: the only one in the config, else this clone's origin]
    #[arg(long, value_name = "OWNER/NAME", conflicts_with = "target")]
    repo: Option<RepoSlug>,
    /// Change the pull request even if another account opened it
    #[arg(long)]
    fix: bool,
    /// Post a plan on the ticket, and wait for a go-ahead before any change
    #[arg(long)]
    plan: bool,
    /// Run the agent of this [profile.NAME] table
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

pub async fn run(app: &App, mut args: Args) -> Result {
    let workon = args.open(app).await?;
    let (engine, status) = (workon.engine(), args.track(workon).await?.status);
    if engine.policy().owner.as_ref() != Some(&status.owner) {
        say(format_args!(
            "It is {:?}'s. `workon adopt {}` takes it over.",
            status.owner.as_str(),
            status.name
        ));
    } else if !engine.inspect().is_served().await? {
        say(
            "Nothing is running to drive it. Start `workon serve`, or run `workon tick` now and then.",
        );
    }
    match app.json {
        true => json(&status)?,
        false => print(format_args!("watching {}", status.name)),
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Reads stdin first, while Ctrl-C still ends the process at once.
    pub async fn open<'a>(&mut self, app: &'a App) -> Result<&'a Workon> {
        if self.prompt.as_deref() == Some("-") {
            let bytes = read_input(Path::new("-"), Sentence::MAX_BYTES)?;
            if bytes.len() > Sentence::MAX_BYTES {
                return Err(InvalidSentence::TooLong.into());
            }
            self.prompt = Some(
                String::from_utf8(bytes)
                    .map_err(|_| "the prompt is not UTF-8; save it as UTF-8")?,
            );
        }
        let has_repo = self.repo.is_some() || self.target.as_ref().is_some_and(Typed::has_repo);
        app.open(if has_repo { Reach::Services } else { Reach::NewTickets }).await
    }

    pub async fn track(&self, workon: &Workon) -> Result<Watching> {
        let choices = Choices { profile: self.profile.clone(), plan: self.plan };
        let (engine, options) =
            (workon.engine(), WatchOptions { fix: self.fix, by_person: true, choices });
        let prompt = self.prompt.as_deref().unwrap_or_default();
        let watching = match &self.target {
            Some(target) => engine.watch(&target.on(workon)?, options).await?,
            None => engine.operator().watch_prompt(prompt, self.repo.clone(), options).await?,
        };
        if watching.lifted_kill_switch {
            say("The kill switch is lifted. The other items stay stopped until `workon resume`.");
        }
        if self.prompt.is_some() && watching.status.stage == Stage::Done {
            say("These words have had their pull request. To ask for another, reword them.");
        }
        Ok(watching)
    }
}
