//! The adapter's handle, and one GraphQL call.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use workon_core::{
    Timestamp,
    facts::Upload,
    ports::{Clock, PortError, PortResult},
    redact::Redactor,
};
use workon_http::{
    Access, Cache, Client, Envelope, Purpose, Request, Response, Settings, Uploads, Url, Usage,
};

use crate::{
    App,
    app::Tokens,
    dialect::{Complaint, LinearDialect, QUOTAS},
    viewer::Viewer,
};

/// How much of Linear's own words an error quotes.
const MAX_QUOTED_CHARS: usize = 300;

/// Linear, as the ports `Tracker` and `TrackerFeed`. Clones share their quota and connections.
#[derive(Clone)]
pub struct Linear(Arc<Shared>, Option<Arc<Uploads>>);

struct Shared {
    url: Url,
    credential: Credential,
    client: Client,
    clock: Arc<dyn Clock>,
    members: Members,
    viewers: Cache<(), (Viewer, Timestamp)>,
}

enum Credential {
    /// A personal API key, or an OAuth token.
    Fixed(SecretString),
    App(Box<Tokens>),
}

const PERSONAL_KEY: &str = "lin_api_";

/// Whether a name is a member's, and until when that answer holds.
type Members = Cache<String, (bool, Timestamp)>;

impl Linear {
    /// Makes the adapter, without any request.
    ///
    /// `api_url` is `https://api.linear.app/graphql`. `key` is an API key, which starts with
    /// `lin_api_`, or else an OAuth token. With an empty one, every call fails and says so.
    pub fn new(api_url: &str, key: SecretString, clock: Arc<dyn Clock>) -> PortResult<Self> {
        // Linear limits writes only through the quotas that reads spend too.
        Self::with_settings(api_url, key, clock, Settings::unpaced())
    }

    /// Like [`new`](Self::new), with other timeouts or pacing.
    pub fn with_settings(
        api_url: &str,
        key: SecretString,
        clock: Arc<dyn Clock>,
        settings: Settings,
    ) -> PortResult<Self> {
        let key = key.expose_secret().trim_start_matches('\u{feff}').trim();
        let key = match key.split_once(' ') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("bearer") => rest.trim(),
            _ => key,
        };
        Ok(Self::with(
            workon_http::api_url(api_url)?,
            Credential::Fixed(key.into()),
            clock,
            settings,
        ))
    }

    /// Acts as an app, and gets its own tokens from `/oauth/token` on the host of `api_url`.
    pub fn as_app(
        api_url: &str,
        app: App,
        clock: Arc<dyn Clock>,
        settings: Settings,
    ) -> PortResult<Self> {
        let url = workon_http::api_url(api_url)?;
        let tokens = Tokens::new(app, &url);
        Ok(Self::with(url, Credential::App(Box::new(tokens)), clock, settings))
    }

    fn with(url: Url, credential: Credential, clock: Arc<dyn Clock>, settings: Settings) -> Self {
        let client = Client::new(LinearDialect, clock.clone(), settings);
        let (members, viewers) = Default::default();
        Self(Arc::new(Shared { url, credential, client, clock, members, viewers }), None)
    }

    /// Where Linear keeps the files that people upload.
    pub const UPLOADS_URL: &str = "https://uploads.linear.app";

    /// Lets it download uploads from this host, such as [`Self::UPLOADS_URL`], which gets the credential too.
    pub fn with_uploads(self, url: &str) -> PortResult<Self> {
        let uploads = Uploads::new(workon_http::api_url(url)?, self.0.clock.clone());
        Ok(Self(self.0, Some(Arc::new(uploads))))
    }

    /// Requests so far, and what is left of the quotas `requests` and `complexity`.
    pub fn usage(&self) -> Usage {
        self.0.client.usage()
    }

    /// The time by Linear's clock, to about a second. Until its first answer, it is this machine's.
    ///
    /// Give this to [`webhook::receive`](crate::webhook::receive).
    pub fn now(&self) -> Timestamp {
        self.0.client.service_time()
    }

    pub(crate) async fn download(&self, link: &str) -> PortResult<Option<Upload>> {
        let Shared { credential, client, clock, .. } = &*self.0;
        let own = self.1.as_ref().and_then(|uploads| Some((uploads, uploads.own(link)?)));
        let Some((uploads, url)) = own else { return Ok(None) };
        let token = match credential {
            Credential::Fixed(key) => key.clone(),
            Credential::App(tokens) => tokens.get(client, &**clock, None).await?,
        };
        uploads.fetch(url, self.scheme(), &token).await.map(Some)
    }

    fn scheme(&self) -> &'static str {
        if self.has_personal_key() { "" } else { "Bearer " }
    }

    pub(crate) fn members(&self) -> &Members {
        &self.0.members
    }

    pub(crate) fn viewers(&self) -> &Cache<(), (Viewer, Timestamp)> {
        &self.0.viewers
    }

    pub(crate) fn has_personal_key(&self) -> bool {
        matches!(&self.0.credential, Credential::Fixed(key) if key.expose_secret().starts_with(PERSONAL_KEY))
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.0.clock
    }

    /// Runs a query. `subject` is what it is about, such as "ticket ENG-12".
    pub(crate) async fn query<T: DeserializeOwned>(
        &self,
        subject: &str,
        query: &str,
        variables: Value,
    ) -> PortResult<T> {
        Ok(self.dated_query(subject, query, variables).await?.0)
    }

    /// Like [`query`](Self::query), and gives Linear's time when it answered, in whole seconds.
    pub(crate) async fn dated_query<T: DeserializeOwned>(
        &self,
        subject: &str,
        query: &str,
        variables: Value,
    ) -> PortResult<(T, Timestamp)> {
        let (response, token) = self.send(Access::Read, Purpose::Work, query, variables).await?;
        Ok((self.data(subject, &response, &token)?, response.date().unwrap_or_else(|| self.now())))
    }

    /// Like [`query`](Self::query), for a page of a poll.
    pub(crate) async fn poll_page<T: DeserializeOwned>(
        &self,
        subject: &str,
        query: &str,
        variables: Value,
        is_first: bool,
    ) -> PortResult<T> {
        let purpose = if is_first { Purpose::Poll } else { Purpose::RestOfPoll };
        let (response, token) = self.send(Access::Read, purpose, query, variables).await?;
        self.data(subject, &response, &token)
    }

    /// Runs a mutation that has no client id, and gives its answer.
    pub(crate) async fn create<T: DeserializeOwned>(
        &self,
        subject: &str,
        mutation: &str,
        variables: Value,
    ) -> PortResult<T> {
        let (response, token) =
            self.send(Access::Write, Purpose::Work, mutation, variables).await?;
        self.data(subject, &response, &token)
    }

    /// Runs a mutation. One whose client id is taken has been run before, which is a success.
    pub(crate) async fn mutate(
        &self,
        subject: &str,
        mutation: &str,
        variables: Value,
    ) -> PortResult<()> {
        #[derive(serde::Deserialize)]
        struct Data {
            result: Payload,
        }
        #[derive(serde::Deserialize)]
        struct Payload {
            success: bool,
        }
        let (response, token) =
            self.send(Access::Write, Purpose::Work, mutation, variables).await?;
        let repeat =
            response.graphql_errors().first().map(Complaint::of) == Some(Complaint::Exists);
        if repeat || self.data::<Data>(subject, &response, &token)?.result.success {
            return Ok(());
        }
        Err(PortError::transient(format!("Linear did not make a change to {subject}"))
            .with_remedy("try again"))
    }

    /// Gives the answer, with the key or token that it was asked with.
    async fn send(
        &self,
        access: Access,
        purpose: Purpose,
        query: &str,
        variables: Value,
    ) -> PortResult<(Response, SecretString)> {
        let Shared { url, credential, client, clock, .. } = &*self.0;
        let request = Request::graphql(access, url.clone(), query, variables);
        let request = request.draws_on(QUOTAS).purpose(purpose);
        let send = async |token: SecretString| {
            if token.expose_secret().is_empty() {
                return Err(self.bad_key("tickets need a Linear credential"));
            }
            let request = request.clone().authorize(self.scheme(), &token);
            let request = request
                .map_err(|_| self.bad_key("the Linear credential has a control character in it"))?;
            Ok((client.send(&request).await?, token))
        };
        let tokens = match credential {
            Credential::Fixed(key) => return send(key.clone()).await,
            Credential::App(tokens) => tokens,
        };
        let (response, token) = send(tokens.get(client, &**clock, None).await?).await?;
        let complaint = response.graphql_errors().first().map(Complaint::of);
        if response.status != 401 && complaint != Some(Complaint::BadKey) {
            return Ok((response, token));
        }
        // A token can end early. What was refused for that changed nothing, so even a write is sent again.
        send(tokens.get(client, &**clock, Some(&token)).await?).await
    }

    /// Any error spoils the whole answer, since a field that failed looks like one that is empty.
    fn data<T: DeserializeOwned>(
        &self,
        subject: &str,
        response: &Response,
        token: &SecretString,
    ) -> PortResult<T> {
        if let Some(data) = response.flawless().filter(|_| response.status == 200) {
            return Ok(data);
        }
        let errors = response.graphql_errors();
        let Some(error) = errors.first() else {
            return match response.status.as_u16() {
                // This names the place where the answer is not as expected.
                200 => response.json::<Envelope>()?.decode(),
                401 => Err(self.bad_key("Linear does not accept the credential")),
                _ => Err(PortError::misconfigured(format!(
                    "{} answered HTTP {} and not as Linear does",
                    self.0.url.origin().ascii_serialization(),
                    response.status
                ))
                .with_remedy("check linear.api_url in the config")),
            };
        };
        let redactor = Redactor::default();
        redactor.learn(token.expose_secret());
        let said =
            quote(&redactor, error.extension("userPresentableMessage").unwrap_or(&error.message));
        Err(match Complaint::of(error) {
            Complaint::BadKey => self.bad_key(&format!("Linear does not accept the credential: {said}")),
            Complaint::Missing => PortError::not_found(format!(
                "Linear cannot find {subject}, or what was named with it: {said}"
            ))
            .with_remedy(
                format!("check the id, that it is not archived, and that {} is for its workspace and can see its team", self.credential_name()),
            ),
            Complaint::Forbidden => {
                PortError::refused(format!("Linear forbids this for {subject}: {said}"))
                    .with_remedy(format!("give {} read and write access to the team", self.credential_name()))
            }
            _ => PortError::refused(format!("Linear refused a request about {subject}: {said}")),
        })
    }

    fn credential_name(&self) -> &'static str {
        match self.0.credential {
            Credential::Fixed(_) => "LINEAR_API_KEY",
            Credential::App(_) => "the app",
        }
    }

    fn bad_key(&self, cause: &str) -> PortError {
        let error = PortError::misconfigured(cause).with_credential_refused_by("Linear");
        error.with_remedy(match self.0.credential {
            Credential::Fixed(_) => {
                "set LINEAR_API_KEY to a personal API key from Linear's settings, or to an \
                 OAuth token that has not expired"
            }
            Credential::App(_) => {
                "check in Linear's settings that the app is not suspended or revoked"
            }
        })
    }
}

/// Linear's own words, fit for an error.
pub(crate) fn quote(redactor: &Redactor, text: &str) -> String {
    format!("{:?}", redactor.redact(text).chars().take(MAX_QUOTED_CHARS).collect::<String>())
}
