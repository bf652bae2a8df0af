//! One GraphQL operation: which errors it survives, and what is done when it times out.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use chrono::TimeDelta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use workon_core::{
    Timestamp,
    ports::{PortError, PortResult},
};
use workon_http::{Access, Envelope, GraphQlError, Request, StatusCode};

use crate::{api::Api, batches::leave_out, dialect::GRAPHQL, errors::is_forbidden, wire::suites};

/// A document with this variable reads its long lists in pages of that size.
const PAGE_VARIABLE: &str = "$page";
/// The size of those pages on each try. GitHub allows a hundred at most.
const PAGES: [usize; 4] = [100, 50, 25, 12];
/// The wait between those tries, for when the fault was a gateway's and not the query's.
const PAUSE: Duration = Duration::from_millis(500);
/// No try begins later than this. GitHub gives up on a query after ten seconds.
const PATIENCE: TimeDelta = TimeDelta::seconds(25);

/// Tells the errors whose null is itself an answer.
pub(crate) type Harmless = fn(&GraphQlError) -> bool;

/// A query's data, and when it was read. Both times are by the server's clock.
pub(crate) struct Answer<T> {
    pub data: T,
    /// The data is not older than this.
    pub asked_at: Timestamp,
    pub answered_at: Timestamp,
}

/// A part of the documents for which some servers or credentials refuse the whole query.
///
/// After the first refusal it is left out.
pub(crate) struct Optional {
    text: &'static str,
    is_refusal: fn(&GraphQlError) -> bool,
    left_out: AtomicBool,
}

impl Optional {
    /// Some supported Enterprise Servers lack this field.
    pub fn run_attempt() -> Self {
        let is_refusal = |error: &GraphQlError| error.extension("fieldName") == Some("runAttempt");
        Self { text: "runAttempt", is_refusal, left_out: false.into() }
    }

    /// Any field of a team takes the scope `read:org`, which workon does not ask people for.
    pub fn team_names(left_out: bool) -> Self {
        let is_refusal =
            |error: &GraphQlError| is_forbidden(error) && error.message.contains("read:org");
        Self { text: "... on Team { slug }", is_refusal, left_out: left_out.into() }
    }

    pub fn is_left_out(&self) -> bool {
        self.left_out.load(Ordering::Relaxed)
    }
}

impl Api<'_> {
    /// Adds `$owner` and `$name` to a query's variables.
    pub fn in_repo(&self, mut variables: Value) -> Value {
        let (owner, name) = self.repo.parts();
        (variables["owner"], variables["name"]) = (owner.into(), name.into());
        variables
    }

    /// Runs a query that expects no error.
    pub async fn query<T: DeserializeOwned>(&self, query: &str, variables: Value) -> PortResult<T> {
        Ok(self.graphql(Access::Read, query, variables, |_| false).await?.data)
    }

    /// Runs an operation. Any error but a `harmless` one fails it, whatever data came along.
    ///
    /// A query that reads lists in pages is tried again with smaller ones if it times out.
    pub async fn graphql<T: DeserializeOwned>(
        &self,
        access: Access,
        document: &str,
        mut variables: Value,
        harmless: Harmless,
    ) -> PortResult<Answer<T>> {
        if !document.contains(PAGE_VARIABLE) {
            let request = |text: &str| self.operation(access, text, &variables);
            return self.run(document, request, harmless).await?.ok_or_else(|| self.timed_out());
        }
        let (clock, began) = (&self.shared.clock, self.shared.clock.now());
        for page in PAGES {
            variables["page"] = page.into();
            if let Some(answer) = self.heavy_query(document, &variables, harmless).await? {
                return Ok(answer);
            } else if clock.now() - began > PATIENCE {
                break;
            }
            clock.sleep(PAUSE).await;
        }
        Err(self.timed_out())
    }

    /// Runs a query that its caller can make lighter. Gives `None` if it timed out.
    pub async fn heavy_query<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: &Value,
        harmless: Harmless,
    ) -> PortResult<Option<Answer<T>>> {
        let request = |text: &str| self.operation(Access::Read, text, variables).heavy();
        self.run(query, request, harmless).await
    }

    pub fn timed_out(&self) -> PortError {
        PortError::transient(format!(
            "GitHub is not working: even the smallest query about {} timed out",
            self.repo
        ))
        .with_remedy("check the network, api_url and GitHub's status page, then try again")
    }

    fn operation(&self, access: Access, text: &str, variables: &Value) -> Request {
        let url = self.shared.endpoints.graphql.clone();
        Request::graphql(access, url, text, variables.clone()).draws_on(&[GRAPHQL])
    }

    async fn run<T: DeserializeOwned>(
        &self,
        document: &str,
        request: impl Fn(&str) -> Request,
        harmless: Harmless,
    ) -> PortResult<Option<Answer<T>>> {
        let (shared, clock) = (self.shared, &self.shared.clock);
        let parts = [&shared.run_attempt, &shared.team_names];
        loop {
            let left_out = parts.iter().filter(|part| part.is_left_out());
            let text = left_out.fold(document.to_owned(), |text, part| text.replace(part.text, ""));
            let sent = clock.now();
            let response = self.send(&request(&text)).await?;
            if response.status == StatusCode::GATEWAY_TIMEOUT {
                return Ok(None);
            }
            let answered_at = response.date().unwrap_or_else(|| shared.client.service_time());
            let asked_at = answered_at - (clock.now() - sent);
            let response = self.success(response)?;
            if let Some(data) = response.flawless() {
                return Ok(Some(Answer { data, asked_at, answered_at }));
            }

            let mut envelope: Envelope = response.json()?;
            let Envelope { data, errors } = &mut envelope;
            let refused = parts
                .iter()
                .find(|part| text.contains(part.text) && errors.iter().any(part.is_refusal));
            if let Some(part) = refused {
                part.left_out.store(true, Ordering::Relaxed);
                continue;
            }
            let mut fatal = errors.iter().filter(|error| !harmless(error));
            return match fatal.find(|it| !suites::do_without(it, data) && !leave_out(it, data)) {
                Some(error) => Err(shared.graphql_error(self.repo, error)),
                None => Ok(Some(Answer { data: envelope.decode()?, asked_at, answered_at })),
            };
        }
    }
}
