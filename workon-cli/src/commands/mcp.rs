//! `workon mcp`.

use crate::app::{App, Reach, Result};

pub async fn run(app: &App) -> Result {
    let workon = app.open(Reach::NewTickets).await?;
    tokio::select! {
        served = workon::mcp::serve(workon.clone(), tokio::io::stdin(), tokio::io::stdout()) => served?,
        () = workon.engine().shutting_down() => {
            workon.close().await;
            // A read of stdin cannot be cancelled, and the runtime would wait for it.
            std::process::exit(0);
        }
    }
    Ok(std::process::ExitCode::SUCCESS)
}
