//! Who may read, and who may press.

use axum::{
    extract::{ConnectInfo, Request},
    middleware::map_request,
};
use reqwest::Version;

use super::*;

/// Gives a request the peer that its `peer` header names, or none if that is no address.
async fn with_peer(mut request: Request) -> Request {
    if let Some(peer) = request.headers().get("peer").cloned() {
        request.extensions_mut().remove::<ConnectInfo<SocketAddr>>();
        if let Ok(address) = peer.to_str().unwrap_or_default().parse::<SocketAddr>() {
            request.extensions_mut().insert(ConnectInfo(address));
        }
    }
    request
}

async fn site(token: Option<&str>) -> Site {
    let site = Site::with(token, |routes| routes.layer(map_request(with_peer))).await;
    site.story.set_up().await;
    site.transcribe("what the agent said");
    site
}

/// What a caller who sends these headers can do.
async fn rights(site: &Site, headers: &[(&str, &str)]) -> String {
    let send = async |method, path| {
        let request = site.request(method, path);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let response = request.send().await.expect("an answer");
        (response.status().as_u16(), response.text().await.expect("text"))
    };
    let mut reads = Vec::new();
    for path in ["/", "/items", "/api/items", "/items/eng-1"] {
        reads.push(send(Method::GET, path).await);
    }
    let read = reads[0].0;
    for (status, body) in &reads {
        assert_eq!((*status, body.contains("discount codes")), (read, read == 200), "{headers:?}");
    }
    let (pressed, _) = send(Method::POST, "/items/eng-1/stop").await;
    assert_eq!(site.story.status().await.stopped, pressed == 303, "{headers:?}");
    site.story.resume().await;
    let transcript = if reads[3].1.contains("what the agent said") { " transcript" } else { "" };
    format!("{read} {pressed}{transcript}")
}

const ALL: &str = "200 303 transcript";
const READ: &str = "200 401";
const NO_TOKEN: &str = "401 401";
const FORBIDDEN: &str = "403 403";

#[tokio::test]
async fn each_caller_has_its_rights() {
    let site = site(Some(TOKEN)).await;
    let bearers = [TOKEN, &site.key()].map(|secret| format!("Bearer {secret}"));
    let [token, key] = [0, 1].map(|nth| ("authorization", bearers[nth].as_str()));
    let afar = ("peer", "192.0.2.7:4000");
    let table: &[(&[(&str, &str)], &str)] = &[
        (&[], READ),
        (&[("host", "LocalHost:7370")], READ),
        (&[("host", "[::1]:7370"), ("peer", "[::ffff:127.0.0.1]:4000")], READ),
        (&[("authorization", "Bearer wrong")], READ),
        (&[("authorization", "Bearer")], READ),
        (&[key], ALL),
        (&[token], ALL),
        (&[afar], NO_TOKEN),
        (&[afar, key], NO_TOKEN),
        (&[afar, token], ALL),
        (&[("peer", "unknown")], NO_TOKEN),
        (&[("host", "rebound.example")], NO_TOKEN),
        (&[("host", "localhost.example")], NO_TOKEN),
        (&[("host", "127.0.0.1.example")], NO_TOKEN),
        (&[("x-forwarded-for", "127.0.0.1")], NO_TOKEN),
        (&[("forwarded", "for=192.0.2.7")], NO_TOKEN),
        (&[("cf-connecting-ip", "192.0.2.7"), token], ALL),
        (&[key, ("sec-fetch-site", "same-origin")], ALL),
        (&[key, ("origin", &site.url)], ALL),
        (&[key, ("sec-fetch-site", "same-site")], FORBIDDEN),
        (&[key, ("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "iframe")], FORBIDDEN),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")], "200 403"),
        (&[key, ("origin", "http://127.0.0.1:1")], FORBIDDEN),
        (&[key, ("origin", "null")], FORBIDDEN),
    ];
    for (headers, expected) in table {
        assert_eq!(rights(&site, headers).await, *expected, "{headers:?}");
    }
    let proxied = site.request(Method::GET, "/").version(Version::HTTP_10);
    assert_eq!(proxied.send().await.expect("an answer").status(), 401);
}

#[tokio::test]
async fn with_no_token_it_says_how_to_set_one() -> reqwest::Result<()> {
    let site = site(None).await;
    assert_eq!(rights(&site, &[]).await, READ);
    assert_eq!(rights(&site, &[("via", "proxy"), ("authorization", "Bearer  ")]).await, FORBIDDEN);
    for accept in ["text/html", "*/*"] {
        let request = site.request(Method::GET, "/").header("via", "proxy");
        let said = request.header("accept", accept).send().await?.text().await?;
        assert!(said.contains("WORKON_SERVE_TOKEN"), "{said}");
    }
    Ok(())
}

#[tokio::test]
async fn signing_in_gives_a_cookie_that_is_not_the_secret() -> reqwest::Result<()> {
    let site = site(Some(TOKEN)).await;
    let sign_in = |secret: &str| {
        let request = site.request(Method::POST, "/login").body(format!("secret={secret}"));
        request.header("content-type", "application/x-www-form-urlencoded").send()
    };
    let refused = sign_in("wrong").await?;
    assert_eq!((refused.status().as_u16(), refused.headers().get("set-cookie")), (401, None));

    for (secret, from_afar) in [(TOKEN, ALL), (&site.key(), NO_TOKEN)] {
        let response = sign_in(&format!("+{secret}%0A")).await?;
        let cookie = response.headers()["set-cookie"].to_str().expect("text");
        assert!(cookie.ends_with("; HttpOnly; SameSite=Strict") && !cookie.contains(secret));
        let cookies = format!("theme=dark; {}", cookie.split(';').next().expect("a pair"));
        assert_eq!(rights(&site, &[("cookie", &cookies)]).await, ALL);
        assert_eq!(rights(&site, &[("cookie", &cookies), ("via", "proxy")]).await, from_afar);
        assert_eq!(rights(&site, &[("cookie", &format!("{cookies}0"))]).await, READ);
    }
    Ok(())
}
