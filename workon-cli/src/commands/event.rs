//! `workon event`.

use std::{ffi::OsString, path::Path};

use workon::{
    event::{Event, EventKind, MAX_EVENT_BYTES},
    id::TicketKey,
    outcome::{Outcome, ResultLine},
};

use super::read_input;
use crate::{
    app::{App, Reach, Result, exit_code},
    output::{json_line, say},
};

#[derive(clap::Args)]
pub struct Args {
    /// The ticket's id, such as ENG-12
    ticket: String,
    /// The event: JSON, a file's path, or - for stdin
    event: OsString,
}

pub async fn run(app: &App, args: Args) -> Result {
    let lines = match read(&args) {
        Ok(event) => handle(app, &event).await,
        Err(refusal) => vec![*refusal],
    };
    lines.iter().try_for_each(json_line)?;
    if lines.iter().all(|line| matches!(line.report.outcome, Outcome::Noop(_))) {
        // Closing the store waits for the disk, which can take longer than the whole event did.
        std::process::exit(0);
    }
    Ok(exit_code(lines.iter().all(|line| line.report.outcome.is_success())))
}

async fn handle(app: &App, event: &Event) -> Vec<ResultLine> {
    let reach = match event.kind {
        EventKind::TicketReady(None) => Reach::NewTickets,
        EventKind::TicketReady(Some(_)) | EventKind::Pr(..) => Reach::Services,
    };
    match app.open(reach).await {
        Ok(workon) => workon.engine().handle(event).await,
        // A dispatcher reads a line whatever happens.
        Err(error) => {
            say(format_args!("error: {error}"));
            vec![ResultLine {
                ticket_id: Some(event.ticket.to_string()),
                event_type: Some(event.kind.event_type().to_string()),
                event_ts: Some(event.ts.text.clone()),
                report: Outcome::Error.because(error.to_string()),
                pr: None,
            }]
        }
    }
}

fn read(Args { ticket, event }: &Args) -> std::result::Result<Event, Box<ResultLine>> {
    let text = event.to_string_lossy();
    if text
        .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
        .starts_with(['{', '['])
    {
        return Event::parse(ticket, event.as_encoded_bytes());
    }
    let bytes = read_input(Path::new(event), MAX_EVENT_BYTES).map_err(|error| {
        let note = format!(
            "the event is neither a JSON object nor a file that can be read ({text:.200}): {error}"
        );
        let ticket_id = ticket.parse::<TicketKey>().ok().map(|key| key.to_string());
        let report = Outcome::ValidationError.because(note);
        ResultLine { ticket_id, event_type: None, event_ts: None, report, pr: None }
    })?;
    Event::parse(ticket, &bytes)
}
