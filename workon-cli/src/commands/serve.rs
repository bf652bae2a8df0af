//! `workon serve`.

use std::process::ExitCode;

use tokio::net::TcpListener;

use crate::{
    app::{App, Reach, Result},
    output::say,
};

pub async fn run(app: &App) -> Result {
    let workon = app.open(Reach::Services).await?;
    let config = workon.config();
    let address = config.serve.listen;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        format!("cannot listen on {address}: {error}; set serve.listen to another address")
    })?;
    say(format_args!("workon is serving on http://{}", listener.local_addr()?));
    if config.secrets.linear_api_key.is_none() {
        say("LINEAR_API_KEY is not set, so only pull requests without a ticket are driven.");
    }
    if let Err(error) = workon.engine().ports().agent.ready().await {
        say(format_args!("No agent can run: {error}"));
    }

    tokio::select! {
        () = workon.driver().serve() => {}
        result = axum::serve(listener, workon::server::routes(workon)) => result?,
    }
    Ok(ExitCode::SUCCESS)
}
