//! Turning a secret into a cookie, and turning away those who have neither.

use askama::Template;
use axum::{
    Extension, Form,
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{ACCEPT, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE},
    },
    middleware::Next,
    response::{AppendHeaders, Html, IntoResponse, Response},
};
use serde::Deserialize;

use super::{
    Shared,
    access::{Access, text},
    page::{Problem, Visit},
};

const COOKIE_SECONDS: u32 = 30 * 24 * 60 * 60;

#[derive(Template)]
#[template(path = "login.html")]
struct Login<'a> {
    visit: &'a Visit,
    wrong: bool,
}

#[derive(Deserialize)]
pub(super) struct Offer {
    secret: String,
}

/// Lets a request through if it may read, or, for a button, if it may operate.
pub(super) async fn require(
    Extension(visit): Extension<Visit>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let why = match visit.access {
        Access::Operate => return Ok(next.run(request).await),
        Access::Read if request.method().is_safe() => return Ok(next.run(request).await),
        Access::Read => "this needs the key in dashboard.key in workon's home, or the token",
        Access::Nothing if visit.has_token => "send `Authorization: Bearer $WORKON_SERVE_TOKEN`",
        Access::Nothing => {
            "only this machine may ask; to let others, set WORKON_SERVE_TOKEN and restart workon"
        }
    };
    match text(request.headers(), ACCEPT.as_str()).is_some_and(|it| it.contains("text/html")) {
        true => Ok(refuse(&visit, Html(Login { visit: &visit, wrong: false }.render()?))),
        false => Ok(refuse(&visit, format!("{why}\n"))),
    }
}

pub(super) async fn form(Extension(visit): Extension<Visit>) -> Result<Response, Problem> {
    visit.show(&Login { visit: &visit, wrong: false })
}

pub(super) async fn sign_in(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    headers: HeaderMap,
    Form(offer): Form<Offer>,
) -> Result<Response, Problem> {
    let Some(secret) = dashboard.gate.find(&offer.secret, visit.local) else {
        return Ok(refuse(&visit, Html(Login { visit: &visit, wrong: true }.render()?)));
    };
    let cookie = set_cookie(&secret.cookie, COOKIE_SECONDS, &headers);
    Ok(([(SET_COOKIE, cookie)], visit.redirect("items")).into_response())
}

pub(super) async fn sign_out(
    State(dashboard): Shared,
    Extension(visit): Extension<Visit>,
    headers: HeaderMap,
) -> Response {
    let secrets = dashboard.gate.secrets(visit.local).filter(|_| visit.may_operate());
    let names = secrets.filter_map(|secret| secret.cookie.split_inclusive('=').next());
    let cookies = names.map(|name| (SET_COOKIE, set_cookie(name, 0, &headers)));
    (AppendHeaders(cookies), visit.redirect("items")).into_response()
}

/// With no `Path`, a browser keeps the cookie to the prefix that the form was posted under.
fn set_cookie(pair: &str, seconds: u32, request: &HeaderMap) -> String {
    let https = text(request, ORIGIN.as_str()).is_some_and(|it| it.starts_with("https:"));
    let secure = if https { "; Secure" } else { "" };
    format!("{pair}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}")
}

fn refuse(visit: &Visit, body: impl IntoResponse) -> Response {
    match visit.local || visit.has_token {
        true => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], body).into_response(),
        false => (StatusCode::FORBIDDEN, body).into_response(),
    }
}
