//! One ticket.

use serde_json::{Value, json};
use workon_core::{
    facts::Link,
    id::{StateId, TicketId, UserId},
    ports::{ErrorKind, TicketUpdate, Tracker},
};

use crate::mock::{Answer, Mock, answer, data, more, page, success, todo};

fn comment(body: &str, second: u8) -> Value {
    json!({ "id": body, "body": body, "createdAt": format!("2027-01-04T09:15:0{second}.000Z") })
}

fn ticket(next: Option<&str>) -> Answer {
    data(json!({
        "viewer": { "id": "me", "name": "workon" },
        "issue": {
            "id": "t", "identifier": "601F-7", "previousIdentifiers": ["ENG-12", "?"],
            "url": "https://linear.app/acme/issue/601F-7", "title": "Fix it", "description": null,
            "archivedAt": null, "trashed": true, "state": todo(), "assignee": null,
            "team": { "states": page([todo()], None) },
            "labels": page([json!({ "name": "bug" })], next),
            "attachments": page([], next),
            "comments": page([comment("c", 2), comment("b", 2)], next),
        },
    }))
}

#[tokio::test]
async fn a_ticket_is_one_request_by_id_where_that_is_known() {
    let mock = Mock::new([ticket(None)]).await;
    let key = "eng-12".parse().unwrap();
    let read = mock.linear.ticket(&key, None).await.unwrap();
    mock.linear.ticket(&key, Some(&read.id)).await.unwrap();

    assert_eq!(mock.variables(), [json!({ "id": "ENG-12" }), json!({ "id": "t" })]);
    assert_eq!((read.key.as_str(), read.former_keys), ("601F-7", vec![key]));
    assert_eq!((read.description.as_str(), read.archived), ("", true));
    assert_eq!((read.team_states, read.viewer.id), (vec![read.state], UserId::new("me")));
}

#[tokio::test]
async fn long_lists_are_read_to_their_ends_or_not_at_all() {
    let key = "ENG-12".parse().unwrap();
    let start = [
        ticket(Some("next")),
        more([json!({ "name": "ui" })]),
        more([json!({ "title": "PR", "url": "https://example.com" })]),
    ];
    let mock = Mock::new(start.iter().cloned().chain([more([comment("a", 1)])])).await;
    let read = mock.linear.ticket(&key, None).await.unwrap();
    assert_eq!((read.labels.join(" "), read.links.len()), ("bug ui".into(), 1));
    assert_eq!(read.comments.into_iter().map(|it| it.body).collect::<String>(), "abc");
    assert_eq!(mock.variables()[1..], vec![json!({ "id": "t", "after": "next" }); 3]);

    let mock = Mock::new(start.into_iter().chain([answer(500, "")])).await;
    assert_eq!(mock.linear.ticket(&key, None).await.unwrap_err().kind, ErrorKind::Transient);
}

#[tokio::test]
async fn an_update_names_only_what_changes() {
    let mock = Mock::new([success()]).await;
    let (state, assignee) = (Some(StateId::new("s")), Some(UserId::new("u")));
    for (state, assignee) in [(None, None), (state.clone(), None), (state, assignee)] {
        mock.linear.update(&TicketId::new("t"), &TicketUpdate { state, assignee }).await.unwrap();
    }
    let inputs: Vec<_> = mock.variables().iter().map(|it| it["input"].clone()).collect();
    assert_eq!(inputs, [json!({ "stateId": "s" }), json!({ "stateId": "s", "assigneeId": "u" })]);
}

#[tokio::test]
async fn a_link_that_is_there_is_left_alone() {
    let link = Link { title: "PR".into(), url: "https://example.com".into() };
    let mock = Mock::new([more([]), success(), more([json!(link)])]).await;
    for _ in 0..2 {
        mock.linear.attach(&TicketId::new("t"), &link).await.unwrap();
    }
    let look = json!({ "id": "t", "url": link.url });
    let create = json!({ "input": { "issueId": "t", "title": "PR", "url": link.url } });
    assert_eq!(mock.variables(), [look.clone(), create, look]);
}
