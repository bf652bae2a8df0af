//! The daemon's HTTP routes, for `workon serve` or your own axum app.

mod metrics;
mod webhooks;

use axum::{
    Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};

use crate::Workon;

/// The routes that go with [`Driver::serve`](crate::Driver::serve), which must be running too.
///
/// | route | |
/// |---|---|
/// | `POST /webhooks/github`, `/webhooks/linear` | 401 unless signed; 200 only once stored |
/// | `GET /healthz` | 200 once the first poll is done, while the store works |
/// | `GET /metrics` | Prometheus text |
pub fn routes<S>(workon: &Workon) -> Router<S> {
    Router::new()
        .route("/webhooks/github", post(webhooks::github))
        .route("/webhooks/linear", post(webhooks::linear))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics::render))
        .with_state(workon.clone())
}

async fn health(State(workon): State<Workon>) -> (StatusCode, &'static str) {
    let stats = workon.driver().stats();
    match (stats.ready, stats.store_failure) {
        (_, Some(_)) => (StatusCode::SERVICE_UNAVAILABLE, "the store is failing; see the log\n"),
        (false, None) => (StatusCode::SERVICE_UNAVAILABLE, "the first poll is not done\n"),
        (true, None) => (StatusCode::OK, "ok\n"),
    }
}
