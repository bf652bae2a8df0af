//! Fetching and pushing, and where the token goes.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use workon_core::ports::{ErrorKind, Git, Push};

use crate::git::{TOKEN, World, branch, program};

#[tokio::test]
async fn a_fetch_gets_the_named_branches_and_knows_absence_from_failure() {
    let mut w = World::new().await;
    let odd = w.person("--upload-pack=x", &w.base, "echo a >a").await;
    let unasked = w.user("cd person; git commit -qm More --allow-empty; git push -q origin @:refs/heads/main-2; git rev-parse @");
    let names = ["gone", "main", "--upload-pack=x", "mai", "main"].map(branch);
    let base = Some(w.base.clone());
    let tips = w.git.fetch(&w.at.repo, &names).await;
    assert_eq!(tips, Ok(vec![None, base.clone(), Some(odd), None, base.clone()]));
    assert!(w.git.read(&w.at.repo, &unasked.parse().unwrap(), &[]).await.is_err());

    w.person("a", &w.base, "true").await;
    w.person("a/b", &w.base, "git push -q origin :a").await;

    w.user("mv remote.git renamed.git");
    assert_eq!(w.git.fetch(&w.at.repo, &names).await.unwrap_err().kind, ErrorKind::NotFound);
    w.at.repo.clone_url = format!("file://{}/renamed.git", w.root.path().display());
    assert_eq!(w.fetch("main").await, base);

    for url in ["--upload-pack=x", "ext::sh", "http://me:hush@127.0.0.1/a.git"] {
        w.at.repo.clone_url = url.into();
        let error = w.git.fetch(&w.at.repo, &names).await.unwrap_err();
        assert_eq!((error.kind, error.message.contains("hush")), (ErrorKind::Misconfigured, false));
    }
}

#[tokio::test]
async fn a_push_holds_its_lease() {
    let w = World::new().await;
    let (base, ours) = (&w.base, &w.work("echo a >a").await);
    let theirs = &w.person("other", base, "echo b >b").await;
    for (actual, expected, outcome) in [
        (None, None, Push::Landed),
        (Some(base), Some(base), Push::Landed),
        (Some(theirs), Some(theirs), Push::Landed),
        (Some(ours), Some(base), Push::Landed),
        (Some(ours), None, Push::Landed),
        (Some(theirs), Some(base), Push::Moved),
        (Some(base), Some(theirs), Push::Moved),
        (Some(base), None, Push::Moved),
        (None, Some(base), Push::Moved),
    ] {
        let change = actual.map_or("-d refs/heads/pr".into(), |at| format!("refs/heads/pr {at}"));
        w.user(&format!("git -C remote.git update-ref {change}"));
        let pushed = w.git.push(&w.at.repo, &branch("pr"), ours, expected).await;
        assert_eq!(pushed, Ok(outcome), "at {actual:?}, expecting {expected:?}");
        let after = if outcome == Push::Landed { Some(ours) } else { actual };
        assert_eq!(w.fetch("pr").await.as_ref(), after);
    }
}

#[tokio::test]
async fn a_rejected_push_says_why_without_secrets() {
    let w = World::new().await;
    let head = w.work("echo a >a").await;
    let leak = format!("ghp_{}", "x".repeat(3000));
    for (says, kind, part) in [
        ("GH006: Protected branch update failed", ErrorKind::Refused, "GH006"),
        (
            "refusing to update ci.yml without `workflow` scope",
            ErrorKind::Refused,
            "give its token",
        ),
        ("Internal Server Error", ErrorKind::Transient, "Internal"),
        (&leak, ErrorKind::Refused, "[redacted]"),
    ] {
        program(
            &w.root.path().join("remote.git/hooks/pre-receive"),
            &format!("echo '{says}'; exit 1"),
        );
        let error = w.git.push(&w.at.repo, &branch("pr"), &head, None).await.unwrap_err();
        assert_eq!((error.kind, error.message.contains(part)), (kind, true), "{error}");
        assert!(w.has_unpushed().await);
    }

    let race = format!("unset GIT_QUARANTINE_PATH; git update-ref refs/heads/pr {}", w.base);
    program(&w.root.path().join("remote.git/hooks/pre-receive"), &race);
    assert_eq!(w.git.push(&w.at.repo, &branch("pr"), &head, None).await, Ok(Push::Moved));
}

#[tokio::test]
async fn the_token_reaches_the_clone_url_and_nowhere_else() {
    let mut w = World::new().await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let answer = move |Path((status, _)): Path<(u16, String)>, headers: HeaderMap| async move {
        let sent = headers.get_all("authorization").iter().map(|v| v.to_str().unwrap().to_owned());
        log.lock().unwrap().push((status, sent.collect::<Vec<_>>()));
        let echo = format!("{TOKEN} {headers:?}");
        (StatusCode::from_u16(status).unwrap(), [("location", "/418/shop.git/info/refs")], echo)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let app = Router::new().route("/{status}/{*rest}", axum::routing::any(answer));
    tokio::spawn(async { axum::serve(listener, app).await });

    program(&w.root.path().join("trap"), "touch ~/sprung");
    w.user(&format!(
        "git config --global credential.helper ~/trap; git config --global core.askPass ~/trap
         git config --global url.{origin}/418/.insteadOf {origin}/
         git config --global url.{origin}/418/x.pushInsteadOf {origin}/401/shop.git
         git config --global http.{origin}/401.extraHeader 'Authorization: Other'"
    ));
    let basic = BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}"));
    for (status, kind) in [
        (401, ErrorKind::Misconfigured),
        (403, ErrorKind::Misconfigured),
        (404, ErrorKind::NotFound),
        (301, ErrorKind::Transient),
        (429, ErrorKind::Transient),
        (503, ErrorKind::Transient),
    ] {
        w.at.repo.clone_url = format!("{origin}/{status}/shop.git");
        let fetched = w.git.fetch(&w.at.repo, &[branch("main")]).await.unwrap_err();
        let pushed = w.git.push(&w.at.repo, &branch("pr"), &w.base, None).await.unwrap_err();
        for error in [fetched, pushed] {
            assert_eq!(error.kind, kind, "{error}");
            assert!(!error.message.contains(TOKEN) && !error.message.contains(&basic), "{error}");
        }
        let request = (status, vec![format!("Basic {basic}")]);
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), [request.clone(), request]);
    }
    assert_eq!(w.user(&format!("test ! -e sprung; grep -rl -e {TOKEN} -e {basic} . || true")), "");
}
