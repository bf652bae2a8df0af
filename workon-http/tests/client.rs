//! The client against scripted servers on loopback.

#![allow(clippy::unwrap_used)]

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use axum::{body::Body, extract, http};
use chrono::{DateTime, TimeDelta};
use serde_json::json;
use tokio::net::TcpListener;
use workon_core::{
    Timestamp,
    facts::MAX_UPLOAD_BYTES,
    ports::{Clock, ErrorKind},
};
use workon_http::{
    Access, Client, Dialect, Envelope, Method, Purpose, Quota, Request, Response, Settings,
    Uploads, Url, Verdict,
};

/// A clock that only sleeping moves.
#[derive(Default)]
struct Slept(Mutex<Duration>);

#[async_trait]
impl Clock for Slept {
    fn now(&self) -> Timestamp {
        Timestamp::default() + TimeDelta::days(1) + *self.0.lock().unwrap()
    }

    async fn sleep(&self, duration: Duration) {
        *self.0.lock().unwrap() += duration;
    }
}

/// Tells of its limits in the body, under any status, and of a spent quota in `reset`.
struct Service;

impl Dialect for Service {
    fn name(&self) -> &'static str {
        "Service"
    }

    fn quotas(&self, response: &Response) -> Vec<Quota> {
        let reset = response.header("reset").and_then(DateTime::from_timestamp_millis);
        Vec::from_iter(reset.map(|reset| Quota { resource: "a", limit: 9, remaining: 0, reset }))
    }

    fn judge(&self, response: &Response) -> Verdict {
        match &response.body[..] {
            b"spent" => Verdict::QuotaSpent,
            b"slow down" => Verdict::Throttled,
            b"too slow" => Verdict::TimedOut,
            _ if response.status.is_server_error() => Verdict::Failed,
            _ => Verdict::Answered,
        }
    }
}

type Answer = http::Response<Body>;

fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Answer {
    let start = http::Response::builder().status(status);
    headers
        .iter()
        .fold(start, |it, (name, value)| it.header(*name, *value))
        .body(body.into())
        .unwrap()
}

fn status(status: u16) -> Answer {
    answer(status, &[], "")
}

struct Server {
    url: Url,
    /// Each request as `METHOD path authorization body`.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Gives these answers in turn, and after them never answers.
    async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = Arc::new(Mutex::new(VecDeque::from_iter(answers)));
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        let app = axum::Router::new().fallback(async move |request: extract::Request| {
            let (head, body) = request.into_parts();
            let body = String::from_utf8(axum::body::to_bytes(body, 999).await.unwrap().into());
            let auth = head.headers.get("authorization").map_or("-", |it| it.to_str().unwrap());
            log.lock().unwrap().push(format!(
                "{} {} {auth} {}",
                head.method,
                head.uri,
                body.unwrap()
            ));
            let next = answers.lock().unwrap().pop_front();
            match next {
                Some(answer) => answer,
                None => std::future::pending().await,
            }
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, seen }
    }

    fn request(&self, access: Access) -> Request {
        signed(Request::json(access, Method::POST, self.url.clone(), json!(1))).draws_on(&["a"])
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn signed(request: Request) -> Request {
    request.authorize("", &"key\r\n".into()).unwrap()
}

fn client(settings: Settings) -> (Client, Arc<Slept>) {
    let clock = Arc::<Slept>::default();
    (Client::new(Service, clock.clone(), settings), clock)
}

#[tokio::test]
async fn only_reads_are_tried_again_and_only_briefly() {
    for (access, statuses, result, requests) in [
        (Access::Read, &[502, 503, 200][..], Ok(200), 3),
        (Access::Read, &[502; 9], Err(ErrorKind::Transient), 4),
        (Access::Read, &[404, 200], Ok(404), 1),
        (Access::Write, &[502, 200], Err(ErrorKind::Transient), 1),
    ] {
        let server = Server::start(statuses.iter().copied().map(status)).await;
        let (client, slept) = client(Settings::default());
        let got = client.send(&server.request(access)).await;
        assert_eq!(got.map(|it| it.status.as_u16()).map_err(|it| it.kind), result);
        assert_eq!((server.seen().len(), client.usage().requests), (requests, requests as u64));
        assert!(*slept.0.lock().unwrap() < Duration::from_secs(3));
    }
}

#[tokio::test]
async fn silence_times_out_once() {
    let server = Server::start([]).await;
    let (client, _) =
        client(Settings { timeout: Duration::from_millis(20), ..Settings::default() });
    let error = client.send(&server.request(Access::Read)).await.unwrap_err();
    assert!(error.message.contains("timed out"), "{error}");
    assert_eq!((error.kind, client.usage().requests), (ErrorKind::Transient, 1));
}

#[tokio::test]
async fn a_heavy_read_that_times_out_goes_back_to_its_caller() {
    let slow = || answer(200, &[], "too slow");
    for (answers, heavy, result) in [
        (vec![slow(), status(200)], true, (504, 1)),
        (vec![], true, (504, 1)),
        (vec![status(503), status(200)], true, (200, 2)),
        (vec![slow(), status(200)], false, (200, 2)),
    ] {
        let timeout = Duration::from_millis(if answers.is_empty() { 20 } else { 30_000 });
        let (client, _) = client(Settings { timeout, ..Settings::default() });
        let read = Server::start(answers).await.request(Access::Read);
        let got = client.send(&if heavy { read.heavy() } else { read }).await.unwrap();
        assert_eq!((got.status.as_u16(), client.usage().requests), result);
    }
}

#[tokio::test]
async fn the_services_clock_is_learnt_from_its_answers() {
    let server =
        Server::start([answer(200, &[("date", "Fri, 02 Jan 1970 00:05:00 GMT")], "")]).await;
    let (client, clock) = client(Settings::default());
    assert_eq!(client.service_time(), clock.now());
    client.with_own_budget().send(&server.request(Access::Read)).await.unwrap();
    clock.sleep(Duration::from_secs(7)).await;
    assert_eq!(client.service_time(), clock.now() + TimeDelta::minutes(5));
}

#[tokio::test]
async fn requests_beyond_the_cap_wait_for_a_slot() {
    let server = Server::start([]).await;
    let (client, _) = client(Settings { concurrency: 2, ..Settings::default() });
    for _ in 0..5 {
        let (client, read) = (client.clone(), server.request(Access::Read));
        tokio::spawn(async move { client.send(&read).await });
    }
    while server.seen().len() < 2 {
        tokio::task::yield_now().await;
    }
    assert_eq!(client.usage().requests, 2);
}

#[tokio::test]
async fn work_does_not_wait_behind_polls() {
    let server = Server::start([]).await;
    let (client, _) = client(Settings { concurrency: 2, ..Settings::default() });
    for purpose in [[Purpose::Poll; 9].as_slice(), &[Purpose::Work; 2]].concat() {
        let (client, read) = (client.clone(), server.request(Access::Read).purpose(purpose));
        tokio::spawn(async move { client.send(&read).await });
    }
    while server.seen().len() < 3 {
        tokio::task::yield_now().await;
    }
    assert_eq!(client.usage().requests, 3);
}

#[tokio::test]
async fn a_short_limit_is_waited_out_even_by_a_write() {
    let date = ("date", "Thu, 01 Jan 1970 00:01:00 GMT");
    for limit in [
        answer(403, &[("retry-after", "7")], "slow down"),
        answer(429, &[date, ("retry-after", "Thu, 01 Jan 1970 00:01:07 GMT")], "slow down"),
        // The server's clock is a day behind.
        answer(400, &[date, ("reset", "67000")], "spent"),
    ] {
        let server = Server::start([limit, status(201)]).await;
        let (client, slept) = client(Settings::default());
        assert_eq!(client.send(&server.request(Access::Write)).await.unwrap().status, 201);
        assert_eq!((*slept.0.lock().unwrap(), client.usage().limited), (Duration::from_secs(7), 1));
    }
}

#[tokio::test]
async fn a_long_limit_stops_every_caller_that_it_covers() {
    let spent = [("date", "Thu, 01 Jan 1970 00:00:00 GMT"), ("reset", "600000")];
    for (limit, stops_all) in [
        (answer(200, &spent, "spent"), false),
        (answer(403, &[("retry-after", "600")], "slow down"), true),
    ] {
        let server = Server::start([limit, status(200), status(200), status(200)]).await;
        let (client, clock) = client(Settings::default());
        let (read, until) = (server.request(Access::Read), clock.now() + TimeDelta::minutes(10));
        for caller in [client.clone(), client.clone()] {
            assert_eq!(caller.send(&read).await.unwrap_err().kind, ErrorKind::Limited(until));
        }
        assert_eq!(server.seen().len(), 1);
        assert_eq!(client.send(&read.clone().draws_on(&["b"])).await.is_err(), stops_all);
        assert!(client.with_own_budget().send(&read).await.is_ok());
        clock.sleep(Duration::from_secs(600)).await;
        assert!(client.send(&read).await.is_ok());
    }
}

#[tokio::test]
async fn a_redirect_within_the_api_keeps_everything() {
    for code in [301, 302, 307, 308] {
        let server = Server::start([answer(code, &[("location", "/new")], ""), status(201)]).await;
        client(Settings::default()).0.send(&server.request(Access::Write)).await.unwrap();
        assert_eq!(server.seen(), ["POST / key 1", "POST /new key 1"]);
    }
}

#[tokio::test]
async fn another_origin_gets_no_credential_and_no_body() {
    let other = Server::start([status(200)]).await;
    let away = || answer(307, &[("location", other.url.as_str())], "");
    let (server, (client, _)) =
        (Server::start([away(), away()]).await, client(Settings::default()));
    client.send(&signed(Request::get(server.url.clone()))).await.unwrap();
    let refusal = client.send(&server.request(Access::Write)).await.unwrap_err();
    assert_eq!((refusal.kind, other.seen()), (ErrorKind::Misconfigured, vec!["GET / - ".into()]));
}

#[tokio::test]
async fn a_failure_keeps_its_source_and_its_remedy() {
    // It takes the connection and hangs up.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/?signature=hush", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let request = Request::get(url.parse().unwrap());
    let error = client(Settings::default()).0.send(&request).await.unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().is::<reqwest::Error>());
    assert!(error.remedy().unwrap().starts_with("check the network"));
    assert!(!error.cause().contains("check") && !format!("{error:?}").contains("hush"));
}

#[tokio::test]
async fn a_circle_of_redirects_ends() {
    let server = Server::start((0..9).map(|_| answer(301, &[("location", "/")], ""))).await;
    let error =
        client(Settings::default()).0.send(&server.request(Access::Read)).await.unwrap_err();
    assert_eq!((error.kind, server.seen().len()), (ErrorKind::Misconfigured, 6));
}

#[tokio::test]
async fn a_download_goes_unsigned_and_keeps_whole_lines_at_both_ends() {
    let file: String = (1000..2000).map(|n| format!("{n}\n")).collect();
    for (max, kept) in [(5000, file.as_str()), (36, "1000\n1001\n1002\n[...]\n1998\n1999\n")] {
        let moved = |code, to| answer(code, &[("location", to)], "");
        let answers = [moved(301, "/renamed"), moved(302, "/file"), answer(200, &[], file.clone())];
        let server = Server::start(answers).await;
        let request = signed(Request::download(server.url.clone(), max));
        assert_eq!(
            client(Settings::default()).0.send(&request).await.unwrap().body,
            kept.as_bytes()
        );
        assert_eq!(server.seen(), ["GET / key ", "GET /renamed key ", "GET /file - "]);
    }
}

#[tokio::test]
async fn a_files_host_gets_no_credential_and_has_no_say() {
    let date = ("date", "Fri, 02 Jan 1970 00:00:00 GMT");
    for (answers, result) in [
        (vec![status(401)], 302),
        (vec![answer(429, &[("retry-after", "600")], "slow down")], 302),
        ([503; 4].map(status).into(), 302),
        (vec![status(503), status(200)], 200),
        (vec![answer(302, &[("location", "/on")], ""), status(200)], 200),
    ] {
        let (tries, host) = (answers.len(), Server::start(answers).await);
        let link = answer(302, &[("location", host.url.as_str()), date], "");
        let (api, (client, clock)) =
            (Server::start([link, status(200)]).await, client(Settings::default()));
        let got = client.send(&signed(Request::download(api.url.clone(), 9))).await.unwrap();
        assert_eq!((got.status.as_u16(), client.service_time()), (result, clock.now()));
        assert_eq!(host.seen().iter().filter(|seen| seen.ends_with(" - ")).count(), tries);
        assert!(client.send(&api.request(Access::Read)).await.is_ok());
    }
}

#[tokio::test]
async fn an_oversized_answer_is_refused() {
    let server = Server::start([answer(200, &[], "12345"), answer(200, &[], "123456")]).await;
    let (client, _) = client(Settings { max_response_bytes: 5, ..Settings::default() });
    let read = server.request(Access::Read);
    assert!(client.send(&read).await.is_ok());
    assert_eq!(client.send(&read).await.unwrap_err().kind, ErrorKind::Refused);
}

#[tokio::test]
async fn an_envelope_holds_data_and_errors_together() {
    let body = r#"{"data":{"a":[1,"sesame"]},"errors":[{"message":"no","path":["b",0,"c"],
        "extensions":{"code":"X"}},{"message":"none","path":null}]}"#;
    let server = Server::start([answer(200, &[], body)]).await;
    let response = client(Settings::default()).0.send(&server.request(Access::Read)).await.unwrap();
    let errors = response.graphql_errors();
    assert_eq!(errors[0].fields().collect::<Vec<_>>(), ["b", "c"]);
    assert_eq!((errors[0].extension("code"), errors.len()), (Some("X"), 2));

    let envelope: Envelope = response.json().unwrap();
    let error = envelope.decode::<std::collections::BTreeMap<String, Vec<u8>>>().unwrap_err();
    assert!(error.message.contains("`a[1]`") && !error.message.contains("sesame"), "{error}");
}

#[tokio::test]
async fn only_an_answer_with_no_error_is_flawless() {
    for (body, expected) in [
        (r#"{"data":[1,null]}"#, Some(vec![Some(1), None])),
        (r#"{"errors":[],"data":[1]}"#, Some(vec![Some(1)])),
        (r#"{"data":[1],"errors":null}"#, Some(vec![Some(1)])),
        (r#"{"data":[1,null],"errors":[{"message":"no"}]}"#, None),
        (r#"{"data":[1,null],"errors":"no"}"#, None),
        (r#"{"data":null}"#, None),
        (r#"{"data":[1]"#, None),
    ] {
        let server = Server::start([answer(200, &[], body)]).await;
        let response = client(Settings::default()).0.send(&server.request(Access::Read)).await;
        assert_eq!(response.unwrap().flawless::<Vec<Option<u8>>>(), expected, "{body}");
    }
}

#[test]
fn a_credential_goes_only_over_https_or_to_loopback() {
    for (url, allowed) in [
        ("https://api.test", true),
        ("http://127.0.0.1:1", true),
        ("http://[::1]", true),
        ("http://LOCALHOST", true),
        ("http://api.test", false),
        ("http://localhost.test", false),
        ("http://127.0.0.1@api.test", false),
        ("ftp://127.0.0.1", false),
    ] {
        assert_eq!(workon_http::api_url(url).is_ok(), allowed, "{url}");
    }
    let request = signed(Request::get("https://api.test".parse().unwrap()));
    assert!(!format!("{request:?}").contains("key"));
}

#[tokio::test]
async fn an_upload_is_fetched_with_the_credential_and_within_the_limit() {
    let elsewhere = Server::start([answer(200, &[], "moved")]).await;
    let host = Server::start([
        answer(200, &[("content-type", "image/png")], vec![7; MAX_UPLOAD_BYTES]),
        answer(302, &[("location", elsewhere.url.as_str())], ""),
        answer(200, &[], vec![7; MAX_UPLOAD_BYTES + 1]),
        status(404),
    ])
    .await;
    let (uploads, key) = (Uploads::new(host.url.clone(), Arc::new(Slept::default())), "key".into());
    let fetch = || uploads.fetch(host.url.join("a").unwrap(), "Bearer ", &key);

    let largest = fetch().await.unwrap();
    assert_eq!((&*largest.media_type, largest.bytes.len()), ("image/png", MAX_UPLOAD_BYTES));
    assert_eq!(fetch().await.unwrap().bytes, b"moved");
    assert_eq!(fetch().await.unwrap_err().message, "it is over 25 MB");
    assert_eq!(fetch().await.unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(*host.seen.lock().unwrap(), ["GET /a Bearer key "; 4]);
    assert_eq!(*elsewhere.seen.lock().unwrap(), ["GET / - "]);
}
