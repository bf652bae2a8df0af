use serde_json::{Value, json};
use workon_core::{
    facts::{PrState, Reaction, Rollup, Snapshot, Standing},
    ports::{ErrorKind, Forge, PortResult},
};
use workon_github::MAX_LIST_ITEMS;

use crate::{fixtures::*, mock::*};

async fn read_with_errors(pull: Value, errors: Value) -> PortResult<Snapshot> {
    let answer = json!({ "data": around(pull), "errors": errors });
    let mock = Mock::start(move |_| ok(answer.clone())).await;
    let snapshot = mock.github.snapshot(&pr()).await;
    assert_eq!(mock.names(), ["Snapshot"]);
    snapshot
}

async fn read<const N: usize>(changes: [(&str, Value); N]) -> Snapshot {
    read_with_errors(pull_with(changes), Value::Null).await.unwrap()
}

#[tokio::test]
async fn the_head_is_live_only_while_the_pull_request_is_open() {
    let moved = || ("/headRef/target/oid", json!(sha('c')));
    let level = read([]).await;
    assert_eq!(level.pr.standing, Some(Standing { base_tip: sha('b'), behind: true }));
    assert_eq!(
        (level.repo.slug, &*level.repo.clone_url),
        (shop(), "https://git.test/Acme/Shop.git")
    );

    let pushed = read([moved()]).await;
    assert_eq!((pushed.pr.head, pushed.pr.standing, pushed.checks.sha), (sha('c'), None, sha('a')));

    let merged =
        read([moved(), ("/state", json!("MERGED")), ("/mergedAt", json!(at(-5)))]).await.pr;
    assert_eq!((merged.head, merged.state), (sha('a'), PrState::Merged(at(-5))));

    let deleted = read([("/headRef", Value::Null), ("/baseRef", Value::Null)]).await.pr;
    assert_eq!((deleted.head, deleted.standing), (sha('a'), None));
}

#[tokio::test]
async fn rules_are_the_union_of_both_systems() {
    let ruleset = |strict| {
        let checks = json!([{ "context": "test" }, { "context": "lint" }]);
        let rule =
            json!({ "strictRequiredStatusChecksPolicy": strict, "requiredStatusChecks": checks });
        let rules = json!([{ "parameters": null }, { "parameters": {} }, { "parameters": rule }]);
        ("/baseRef/rules", page(rules))
    };
    let classic = json!({ "requiredStatusCheckContexts": ["test", "e2e"] });
    let rules = read([ruleset(false), ("/baseRef/refUpdateRule", classic)]).await.rules;
    assert_eq!(rules.required_checks, ["e2e", "lint", "test"]);
    assert!(!rules.up_to_date);

    let admin = json!({ "requiresStatusChecks": true, "requiresStrictStatusChecks": true });
    for sign in [
        ruleset(true),
        ("/baseRef/branchProtectionRule", admin),
        ("/mergeStateStatus", json!("BEHIND")),
    ] {
        assert!(read([sign]).await.rules.up_to_date);
    }
}

#[tokio::test]
async fn commits_show_their_bots_and_their_checks() {
    let commit = |name: &str, email: &str, rollup: Value| {
        let author = json!({ "name": name, "email": email });
        json!({ "commit": { "oid": sha('a'), "message": "", "committedDate": at(0), "author": author, "statusCheckRollup": rollup } })
    };
    let nodes = json!([
        commit("Ana", "ana@a.test", Value::Null),
        commit("fixer[bot]", "", json!({ "state": "SUCCESS" })),
        commit("Fixer", "1+fixer[bot]@users.noreply.github.com", json!({ "state": "PENDING" })),
    ]);
    let commits = read([("/commits/nodes", nodes)]).await.pr.commits;
    assert_eq!(
        commits.iter().map(|it| (it.by_bot, it.checks)).collect::<Vec<_>>(),
        [(false, Rollup::Absent), (true, Rollup::Passed), (true, Rollup::NotPassed)]
    );
}

#[tokio::test]
async fn drafts_and_their_edits_are_left_out() {
    let edited = |id, seconds| {
        let mut review = post(id, "APPROVED");
        review["lastEditedAt"] = json!(at(seconds));
        review
    };
    let mut comment = post(1 << 40, "");
    comment["reactionGroups"] = json!([
        { "content": "ROCKET", "viewerHasReacted": true },
        { "content": "EYES", "viewerHasReacted": true },
        { "content": "THUMBS_UP", "viewerHasReacted": false },
    ]);
    let threads = json!([
        thread("draft", page(json!([post(4, "PENDING")]))),
        thread("public", page(json!([post(5, "SUBMITTED"), post(6, "PENDING")]))),
    ]);
    let reviews = json!([post(1, "PENDING"), edited(2, -85), edited(3, -70)]);
    let changes = [
        ("/comments", page(json!([comment]))),
        ("/reviews", page(reviews)),
        ("/reviewThreads", page(threads)),
    ];
    let talk = read(changes).await.conversation;
    assert_eq!(talk.comments[0].id.0, 1 << 40);
    assert_eq!(talk.comments[0].our_reactions, [Reaction::Rocket]);
    assert_eq!(
        talk.reviews.iter().map(|it| (it.post.created_at, it.post.edited_at)).collect::<Vec<_>>(),
        [(at(-80), None), (at(-80), Some(at(-70)))]
    );
    let [thread] = &talk.threads[..] else { panic!("{:?}", talk.threads) };
    assert_eq!((thread.id.as_str(), thread.line, thread.comments.len()), ("public", Some(4), 1));
}

#[tokio::test]
async fn a_field_that_failed_is_never_read_as_empty() {
    use ErrorKind::*;
    for (place, kind, message, expected) in [
        ("/statusCheckRollup", "FORBIDDEN", "", Some((Misconfigured, "classic token"))),
        ("/statusCheckRollup", "SERVICE_UNAVAILABLE", "", Some((Transient, "try again"))),
        ("/author", "NOT_FOUND", "", Some((Transient, "author"))),
        ("/headRef", "FORBIDDEN", TOKEN, Some((Misconfigured, "[redacted]"))),
        ("/baseRef/rules", "FORBIDDEN", "", Some((Misconfigured, "rules"))),
        ("/baseRef/compare", "INTERNAL", "", Some((Transient, "compare"))),
        ("/baseRef/rules", "FORBIDDEN", "Upgrade to GitHub Pro", None),
        ("/baseRef/branchProtectionRule", "FORBIDDEN", "", None),
        ("/baseRef/compare", "NOT_FOUND", "", None),
    ] {
        let path = format!("repository/pullRequest{place}");
        let errors =
            json!([{ "type": kind, "message": message, "path": Vec::from_iter(path.split('/')) }]);
        let error = read_with_errors(pull_with([(place, Value::Null)]), errors).await.err();
        assert_eq!(error.as_ref().map(|it| it.kind), expected.map(|it| it.0), "{place}");
        assert!(error.zip(expected).is_none_or(|(error, (_, hint))| error.message.contains(hint)));
    }
    for place in ["/comments", "/reviews", "/reviewThreads/nodes", "/labels", "/commits"] {
        let error = read_with_errors(pull_with([(place, Value::Null)]), Value::Null).await;
        assert_eq!(error.unwrap_err().kind, Transient, "{place}");
    }
    let missing = json!([{ "type": "NOT_FOUND", "path": ["repository", "pullRequest"] }]);
    assert_eq!(read_with_errors(Value::Null, missing).await.unwrap_err().kind, NotFound);
}

/// The hundred items after `from` of a list of `total`.
fn slice(list: &str, from: u64, total: u64) -> Value {
    let to = total.min(from + 100);
    let item = |n: u64| match list {
        "Checks" => job(n, "SUCCESS"),
        "Threads" if n == 120 => thread("long", slice("Replies", 0, 250)),
        "Threads" => thread("short", slice("Replies", 0, 1)),
        "Rules" => {
            json!({ "parameters": { "requiredStatusChecks": [{ "context": n.to_string() }] } })
        }
        _ => post(n, "COMMENTED"),
    };
    let info = json!({ "hasNextPage": to < total, "endCursor": to.to_string() });
    json!({ "totalCount": total, "pageInfo": info, "nodes": Vec::from_iter((from..to).map(item)) })
}

#[tokio::test]
async fn every_list_is_read_to_its_end() {
    let mock = Mock::start(|call| {
        let first = |list| slice(list, 0, 250);
        let Some(list) = call.name.strip_prefix("More") else {
            return data(around(pull_with([
                ("/comments", first("Comments")),
                ("/reviews", first("Reviews")),
                ("/reviewThreads", first("Threads")),
                ("/baseRef/rules", first("Rules")),
                ("/statusCheckRollup", rollup(first("Checks"))),
            ])));
        };
        let variables = &call.body["variables"];
        let holders = [("Checks", "rollup"), ("Rules", "base"), ("Replies", "long")];
        assert_eq!(variables["id"], holders.iter().find(|it| it.0 == list).map_or("pr", |it| it.1));
        let from = variables["after"].as_str().unwrap().parse().unwrap();
        data(json!({ "node": { "page": slice(list, from, 250) } }))
    })
    .await;
    let Snapshot { conversation: talk, checks, rules, .. } =
        mock.github.snapshot(&pr()).await.unwrap();
    assert!(talk.comments.iter().map(|it| it.id.0).eq(0..250));
    assert!(talk.threads[120].comments.iter().map(|it| it.id.0).eq(0..250));
    let sizes =
        [talk.reviews.len(), talk.threads.len(), checks.all.len(), rules.required_checks.len()];
    assert_eq!((sizes, mock.calls().len()), ([250; 4], 1 + 6 * 2));
}

#[tokio::test]
async fn a_list_over_the_limit_is_refused_at_once() {
    let pull = pull_with([("/comments", slice("Comments", 0, MAX_LIST_ITEMS as u64 + 1))]);
    assert_eq!(read_with_errors(pull, Value::Null).await.unwrap_err().kind, ErrorKind::Refused);
}
