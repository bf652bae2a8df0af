//! Signed-in calls to the two APIs.

use std::sync::atomic::Ordering;

use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use workon_core::{Timestamp, id::RepoSlug, ports::PortResult};
use workon_http::{
    Access, Client, Envelope, GraphQlError, Method, Request, Response,
    header::{self, HeaderName, HeaderValue},
};

use crate::{
    GitHub,
    dialect::{CORE, GRAPHQL},
    github::{Auth, Shared},
};

/// Newer versions drop fields of pull requests.
const API_VERSION: &str = "2022-11-28";
/// The one field in the queries that some supported Enterprise Servers lack.
const RUN_ATTEMPT: &str = "runAttempt";

/// Calls about one repository, which decides what an app signs in with.
#[derive(Clone, Copy)]
pub(crate) struct Api<'a> {
    pub shared: &'a Shared,
    pub repo: &'a RepoSlug,
}

/// A query's data, and the earliest time at which it may have been read, by the server's clock.
pub(crate) struct Answer<T> {
    pub data: T,
    pub read_at: Timestamp,
}

impl GitHub {
    pub(crate) fn api<'a>(&'a self, repo: &'a RepoSlug) -> Api<'a> {
        Api { shared: &self.0, repo }
    }
}

pub(crate) async fn send_as(
    client: &Client,
    token: &SecretString,
    request: &Request,
) -> PortResult<Response> {
    let version = HeaderName::from_static("x-github-api-version");
    let request = (request.clone().authorize("Bearer ", token)?)
        .header(header::ACCEPT, HeaderValue::from_static("application/vnd.github+json"))
        .header(version, HeaderValue::from_static(API_VERSION));
    client.send(&request).await
}

impl Api<'_> {
    /// A `GET` of a path in the repository, to be sent with [`send`](Self::send).
    pub fn request(&self, path: &str, query: &[(&str, &str)]) -> Request {
        Request::get(self.shared.endpoints.repo(self.repo, path, query)).draws_on(&[CORE])
    }

    /// Gives refusals back as answers, for a caller that expects some.
    pub async fn send(&self, request: &Request) -> PortResult<Response> {
        match &self.shared.auth {
            Auth::Token(token) => {
                send_as(&self.shared.client, crate::github::given(token)?, request).await
            }
            Auth::App(app) => app.send(self.shared, self.repo, request).await,
        }
    }

    pub fn success(&self, response: Response) -> PortResult<Response> {
        self.shared.success(self.repo, response)
    }

    /// The body of a success, or `None` for what does not exist.
    pub fn found<T: DeserializeOwned>(&self, response: Response) -> PortResult<Option<T>> {
        if is_gone(&response) { Ok(None) } else { self.success(response)?.json().map(Some) }
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
    ) -> PortResult<T> {
        self.success(self.send(&self.request(path, query)).await?)?.json()
    }

    /// Like [`send`](Self::send), for a write.
    pub async fn try_post(&self, path: &str, body: Value) -> PortResult<Response> {
        self.try_write(Method::POST, path, body).await
    }

    pub async fn try_write(&self, method: Method, path: &str, body: Value) -> PortResult<Response> {
        let url = self.shared.endpoints.repo(self.repo, path, &[]);
        self.send(&Request::json(Access::Write, method, url, body).draws_on(&[CORE])).await
    }

    pub async fn post(&self, path: &str, body: Value) -> PortResult<()> {
        self.success(self.try_post(path, body).await?).map(drop)
    }

    /// Adds `$owner` and `$name` to a query's variables.
    pub fn in_repo(&self, mut variables: Value) -> Value {
        let (owner, name) = self.repo.parts();
        (variables["owner"], variables["name"]) = (owner.into(), name.into());
        variables
    }

    /// Runs a query, of which every error is fatal.
    pub async fn query<T: DeserializeOwned>(&self, query: &str, variables: Value) -> PortResult<T> {
        Ok(self.graphql(Access::Read, query, variables, |_| false).await?.data)
    }

    /// Runs an operation. Any error but a `harmless` one fails it, whatever data came along.
    pub async fn graphql<T: DeserializeOwned>(
        &self,
        access: Access,
        document: &str,
        variables: Value,
        harmless: fn(&GraphQlError) -> bool,
    ) -> PortResult<Answer<T>> {
        let Shared { endpoints, clock, lacks_run_attempt, .. } = self.shared;
        loop {
            let older = lacks_run_attempt.load(Ordering::Relaxed);
            let document = if older { &document.replace(RUN_ATTEMPT, "") } else { document };
            let url = endpoints.graphql.clone();
            let request = Request::graphql(access, url, document, variables.clone());
            let sent = clock.now();
            let response = self.success(self.send(&request.draws_on(&[GRAPHQL])).await?)?;
            let read_at = response.date().map_or(sent, |date| date - (clock.now() - sent));
            let envelope: Envelope = response.json()?;
            match envelope.errors.iter().find(|error| !harmless(error)) {
                None => return Ok(Answer { data: envelope.decode()?, read_at }),
                Some(error) if !older && error.extension("fieldName") == Some(RUN_ATTEMPT) => {
                    lacks_run_attempt.store(true, Ordering::Relaxed);
                }
                Some(error) => return Err(self.shared.graphql_error(self.repo, error)),
            }
        }
    }
}

pub(crate) fn is_gone(response: &Response) -> bool {
    matches!(response.status.as_u16(), 404 | 410)
}
