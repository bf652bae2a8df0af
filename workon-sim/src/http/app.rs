//! A GitHub App that is installed on every repository.

use std::{sync::Mutex, time::Duration};

use axum::response::Response;
use serde_json::json;
use workon_core::Timestamp;

use super::{
    GITHUB_TOKEN,
    route::{Request, message, reply},
};
use crate::lock;

/// The App's tokens, which act as [`ROBOT`](crate::ROBOT). Any id and key sign in as it.
///
/// A token lapses only by [`expire`](Self::expire), so that a slow machine changes no test.
#[derive(Default)]
pub struct App(Mutex<Tokens>);

#[derive(Default)]
struct Tokens {
    lifetime: Option<Duration>,
    minted: Vec<String>,
    expired: usize,
}

impl App {
    /// Sets how long new tokens are said to last, in place of an hour.
    pub fn set_lifetime(&self, lifetime: Duration) {
        lock(&self.0).lifetime = Some(lifetime);
    }

    /// Every token that was handed out, oldest first.
    pub fn tokens(&self) -> Vec<String> {
        lock(&self.0).minted.clone()
    }

    /// Makes the API and the git host refuse all of those.
    pub fn expire(&self) {
        let mut tokens = lock(&self.0);
        tokens.expired = tokens.minted.len();
    }

    /// Whether it is a live token of the App's, or the account's own.
    pub(super) fn accepts(&self, token: &str) -> bool {
        let tokens = lock(&self.0);
        token == GITHUB_TOKEN || tokens.minted[tokens.expired..].iter().any(|live| live == token)
    }

    /// Answers a request that only the App itself may make.
    pub(super) fn answer(&self, request: &Request, now: Timestamp) -> Option<Response> {
        let mints = match request.path().split('/').collect::<Vec<_>>()[..] {
            ["", "repos", _, _, "installation"] => false,
            ["", "app", "installations", "1", "access_tokens"] => true,
            _ => return None,
        };
        if request.header("authorization").split('.').count() != 3 {
            return Some(message(401, "A JSON web token could not be decoded"));
        }
        if !mints {
            return Some(reply(200, json!({ "id": 1 })));
        }
        let mut tokens = lock(&self.0);
        let token = format!("simulated-installation-token-{}", tokens.minted.len() + 1);
        tokens.minted.push(token.clone());
        let expires_at = now + tokens.lifetime.unwrap_or(Duration::from_hours(1));
        Some(reply(201, json!({ "token": token, "expires_at": expires_at })))
    }
}
