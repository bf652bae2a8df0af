//! Credentials, refusals and limits.

use chrono::TimeDelta;
use serde_json::json;
use workon_core::{
    id::{TicketId, WriteKey},
    ports::{ErrorKind::*, PortError, PortResult, Tracker},
};

use crate::mock::{KEY, Mock, START, answer, data, error, success};

async fn read(mock: &Mock) -> PortError {
    mock.linear.ticket(&"eng-12".parse().unwrap(), None).await.unwrap_err()
}

async fn write(mock: &Mock) -> PortResult<()> {
    mock.linear.comment(&TicketId::new("t"), &WriteKey::new("k"), "Hello").await
}

#[tokio::test]
async fn a_key_goes_bare_and_a_token_with_bearer() {
    for (typed, sent) in [
        ("lin_api_1", "lin_api_1"),
        ("\u{feff} lin_api_1\r\n", "lin_api_1"),
        ("Bearer lin_api_1", "lin_api_1"),
        ("lin_oauth_1", "Bearer lin_oauth_1"),
        ("bearer  0123abcd", "Bearer 0123abcd"),
    ] {
        let mock = Mock::with_key(typed, [success()]).await;
        write(&mock).await.unwrap();
        assert_eq!(mock.requests()[0]["authorization"], sent);
    }
}

#[tokio::test]
async fn a_key_that_cannot_be_sent_fails_without_a_request() {
    for key in ["", " \n", "lin_api\n_1"] {
        let mock = Mock::with_key(key, [success()]).await;
        let error = read(&mock).await;
        assert_eq!((error.kind, mock.requests().len()), (Misconfigured, 0));
        assert!(error.message.contains("LINEAR_API_KEY"), "{error}");
    }
}

#[tokio::test]
async fn a_failed_read_says_whether_a_retry_can_help() {
    let limited = json!({ "errors": [{ "message": "", "extensions": { "code": "RATELIMITED" } }] });
    let in_a_minute = Limited(START + TimeDelta::minutes(1));
    let partial = json!({ "data": { "issue": {} }, "errors": [{ "message": "No comments" }] });
    for (answer, kind, requests, says) in [
        (error(200, "Entity not found: Issue", "invalid input"), NotFound, 1, "ticket ENG-12"),
        (error(401, KEY, "authentication error"), Misconfigured, 1, "set LINEAR_API_KEY"),
        (
            error(400, "Remove the Bearer prefix", "invalid input"),
            Misconfigured,
            1,
            "LINEAR_API_KEY",
        ),
        (answer(401, ""), Misconfigured, 1, "LINEAR_API_KEY"),
        (answer(404, "<html>"), Misconfigured, 1, "linear.api_url"),
        (error(200, "No", "forbidden"), Refused, 1, "read and write access"),
        (error(400, "Too\ncomplex", "invalid input"), Refused, 1, r#""Too\ncomplex""#),
        (answer(200, partial), Refused, 1, "No comments"),
        (answer(400, limited), in_a_minute, 1, "rate limit"),
        (error(200, "Entity not found", "ratelimited"), in_a_minute, 1, "rate limit"),
        (answer(429, ""), in_a_minute, 1, "rate limit"),
        (error(200, "Oops", "lock timeout"), Transient, 4, "try again"),
        (answer(502, "<html>"), Transient, 4, "502"),
        (data(json!({ "issue": null })), Transient, 1, "cannot be read"),
    ] {
        let mock = Mock::new([answer]).await;
        let error = read(&mock).await;
        assert_eq!((error.kind, mock.linear.usage().requests), (kind, requests), "{error}");
        assert!(error.message.contains(says) && !error.message.contains(KEY), "{error}");
    }
}

#[tokio::test]
async fn a_spent_quota_stops_requests_until_its_reset() {
    let mut limited = error(400, "Rate limit exceeded", "ratelimited");
    let reset = START + TimeDelta::minutes(20);
    limited.1.insert("date", START.to_rfc2822().parse().unwrap());
    limited.1.insert("x-ratelimit-complexity-limit", 3_000_000.into());
    limited.1.insert("x-ratelimit-complexity-remaining", 0.into());
    limited.1.insert("x-ratelimit-complexity-reset", reset.timestamp_millis().into());
    let mock = Mock::new([limited]).await;

    assert_eq!(read(&mock).await.kind, Limited(reset));
    assert_eq!(write(&mock).await.unwrap_err().kind, Limited(reset));
    let usage = mock.linear.usage();
    assert_eq!((usage.requests, usage.limited, usage.quotas[0].resource), (1, 1, "complexity"));
}

#[tokio::test]
async fn a_write_is_sent_once_and_its_repeat_is_a_success() {
    for (answer, outcome) in [
        (error(200, "conflict on insert of Comment", "invalid input"), Ok(())),
        (error(400, "conflict on insert of Comment", "invalid input"), Ok(())),
        (error(400, "Entity Comment with id 1 already exists.", "user error"), Ok(())),
        (error(200, "Entity not found: Issue", "invalid input"), Err(NotFound)),
        (data(json!({ "result": { "success": false } })), Err(Transient)),
        (answer(503, ""), Err(Transient)),
    ] {
        let mock = Mock::new([answer]).await;
        assert_eq!(write(&mock).await.map_err(|error| error.kind), outcome);
        assert_eq!(mock.requests().len(), 1);
    }
}
