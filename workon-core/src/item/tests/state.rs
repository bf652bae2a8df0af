use serde_json::{Value, json};

use crate::item::{Alias, Imported, Item};

fn file() -> Value {
    json!({
        "ticketId": "ENG-12", "worktreePath": "/home/ana/codes", "branchName": "feat/codes",
        "baseBranch": "main", "repoSlug": "acme/shop", "prNumber": 7, "phase": "watch",
        "convergenceCommentPosted": true,
        "lastHandledEventTs": "2027-01-04T04:15:00-05:00", "lastHandledEventType": "pr-comment",
        "lastAddressedCommentISO": "2027-01-04T09:00:00Z",
        "lastAddressedCommentIds": ["issue:1", "review:1"],
    })
}

fn with(field: &str, value: Value) -> String {
    let mut file = file();
    file[field] = value;
    file.to_string()
}

/// The state that is shown after an import of this text.
fn shown(text: &str) -> Result<Value, String> {
    let imported = Imported::parse(text.as_bytes()).map_err(|error| error.to_string())?;
    let mut item = Item::new(&Alias::TicketKey(imported.ticket().clone()));
    item.import(&imported);
    Ok(json!(item.state()))
}

#[test]
fn a_file_is_shown_as_it_was_imported_however_it_was_spelled() {
    for text in [
        file().to_string(),
        format!("\u{feff}{:#}\n", file()).replace('\n', "\r\n"),
        with("ticketId", json!("eng-12")),
        with("prNumber", json!("7")),
        with("lastAddressedCommentISO", json!("2027-01-04T10:00:00+01:00")),
        with("lastFixedCheckRunId", json!("")),
        with("teardown", json!(null)),
        with("somethingNew", json!(1)),
    ] {
        assert_eq!(shown(&text), Ok(file()), "{text}");
    }
}

#[test]
fn a_refusal_names_the_field() {
    for (field, value) in [
        ("ticketId", json!(null)),
        ("phase", json!("done")),
        ("prNumber", json!(-7)),
        ("prNumber", json!(null)),
        ("repoSlug", json!("shop")),
        ("lastAddressedCommentISO", json!("Monday")),
        ("lastAddressedCommentIds", json!(["comment:1"])),
        ("codexReviewInvited", json!("yes")),
    ] {
        let refusal = shown(&with(field, value)).unwrap_err();
        assert!(refusal.contains(field), "{refusal}");
    }
}
