//! Who may do what.

use std::net::SocketAddr;

use axum::{
    extract::ConnectInfo,
    http::{
        HeaderMap, Version,
        header::{AUTHORIZATION, COOKIE, HOST, ORIGIN},
        request::Parts,
        uri::Authority,
    },
};
use secrecy::{ExposeSecret as _, SecretString};
use subtle::ConstantTimeEq as _;
use url::Host;
use workon_core::id::Digest;

use super::DashboardKey;
use crate::Workon;

/// How the names begin of the headers that proxies and tunnels add.
const FORWARDING: &[&str] = &[
    "forwarded",
    "via",
    "x-forwarded-",
    "x-real-ip",
    "x-original-",
    "x-envoy-",
    "true-client-ip",
    "cf-",
    "tailscale-",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Nothing,
    /// Everything but the buttons and the transcripts.
    Read,
    Operate,
}

/// The secrets that open the dashboard.
pub(super) struct Gate {
    token: Option<Secret>,
    /// It counts on this machine only.
    key: Option<Secret>,
}

pub(super) struct Secret {
    digest: Digest,
    /// As `name=value`. Browsers share cookies among ports, so each secret has a name of its own.
    pub cookie: String,
}

impl Secret {
    fn new(secret: &SecretString) -> Self {
        let derived = |purpose| Digest::of([purpose, secret.expose_secret()]);
        let cookie = format!("workon-{:.8}={}", derived("name"), derived("cookie"));
        Self { digest: Digest::of([secret.expose_secret()]), cookie }
    }
}

impl Gate {
    pub fn new(workon: &Workon) -> Self {
        let key = DashboardKey::of(workon).inspect_err(|error| tracing::warn!("{error}"));
        Self {
            token: workon.config().secrets.serve_token.as_ref().map(Secret::new),
            key: key.ok().map(|key| Secret::new(&key.secret)),
        }
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn secrets(&self, local: bool) -> impl Iterator<Item = &Secret> {
        self.token.iter().chain(self.key.iter().filter(move |_| local))
    }

    /// The secret that was offered, if it is one.
    pub fn find(&self, offered: &str, local: bool) -> Option<&Secret> {
        let offered = Digest::of([offered.trim()]);
        self.secrets(local).find(|secret| same(secret.digest.as_str(), offered.as_str()))
    }

    pub fn access(&self, headers: &HeaderMap, local: bool) -> Access {
        let bearer = text(headers, AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let has_cookie = |secret: &Secret| {
            let lines = headers.get_all(COOKIE).into_iter().map(|line| line.as_bytes());
            let mut pairs = lines.flat_map(|line| line.split(|byte| *byte == b';'));
            pairs.any(|pair| same(pair.trim_ascii(), &secret.cookie))
        };
        if bearer.is_some_and(|(_, offered)| self.find(offered, local).is_some())
            || self.secrets(local).any(has_cookie)
        {
            Access::Operate
        } else if local {
            Access::Read
        } else {
            Access::Nothing
        }
    }
}

/// Whether it came straight from this machine, and not by a name that another site controls.
pub(super) fn is_local(request: &Parts) -> bool {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    let host = authority(request).and_then(|it| it.parse::<Authority>().ok());
    let names_loopback = match host.and_then(|it| Host::parse(it.host()).ok()) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let mut names = request.headers.keys().map(|name| name.as_str());
    // A bare nginx `proxy_pass` adds no header, but speaks a version that no browser does.
    let forwarded = request.version < Version::HTTP_11
        || names.any(|name| FORWARDING.iter().any(|start| name.starts_with(start)));
    peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback()) && names_loopback && !forwarded
}

/// Whether another site's page sent it, other than by a link to here. Another port is another site.
pub(super) fn is_cross_site(request: &Parts) -> bool {
    let header = |name| text(&request.headers, name);
    match (header("sec-fetch-site"), header(ORIGIN.as_str())) {
        (Some("same-origin" | "none"), _) | (None, None) => false,
        (Some(_), _) => !(request.method.is_safe() && header("sec-fetch-dest") == Some("document")),
        // Off loopback, browsers send the headers above over HTTPS only.
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != authority(request))
        }
    }
}

fn authority(request: &Parts) -> Option<&str> {
    text(&request.headers, HOST.as_str()).or(request.uri.authority().map(Authority::as_str))
}

/// A value that is not text counts as an empty one, and so is not taken for absent.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}

fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    a.as_ref().ct_eq(b.as_ref()).into()
}
