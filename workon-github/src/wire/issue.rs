//! The query `Issue`.

use serde::Deserialize;
use workon_core::{
    Timestamp,
    facts::{self, Author, Edit, IssueLabel, IssueState},
    id::{PrNumber, PrRef, RepoId, RepoSlug},
};

use super::{Actor, Named, Nodes, conversation::Comment};
use crate::paging::Page;

/// GitHub keeps an issue's first text and this many later ones.
const KEPT_EDITS: usize = 99;

#[derive(Deserialize)]
pub(crate) struct Data {
    pub viewer: Actor,
    pub repository: Repository,
}

#[derive(Deserialize)]
pub(crate) struct Repository {
    pub id: RepoId,
    pub issue: Paged,
}

/// An issue, with the first pages of its two long lists.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Paged {
    pub id: String,
    pub comments: Page<Comment>,
    pub timeline_items: Page<Event>,
    #[serde(flatten)]
    pub rest: Issue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Issue {
    url: String,
    #[serde(flatten)]
    state: StateAndReason,
    author: Option<Actor>,
    title: String,
    body: String,
    updated_at: Timestamp,
    last_edited_at: Option<Timestamp>,
    labels: Nodes<Named>,
    assignees: Nodes<Assignee>,
    user_content_edits: Nodes<Version>,
    closed_by_pull_requests_references: Nodes<Located>,
    blocked_by: Nodes<Relative>,
    sub_issues: Nodes<Relative>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StateAndReason {
    state: String,
    state_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
pub(crate) enum Event {
    LabeledEvent { created_at: Timestamp, actor: Option<Actor>, label: Named },
    RenamedTitleEvent { created_at: Timestamp, actor: Option<Actor>, previous_title: String },
}

/// One text that the body has had. Its author can delete it from the history.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    edited_at: Timestamp,
    deleted_at: Option<Timestamp>,
    editor: Option<Actor>,
    diff: Option<String>,
}

#[derive(Deserialize)]
struct Assignee {
    login: String,
}

#[derive(Deserialize)]
struct Located {
    url: String,
}

#[derive(Deserialize)]
struct Relative {
    number: PrNumber,
    #[serde(flatten)]
    state: StateAndReason,
    repository: Home,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Home {
    id: RepoId,
    name_with_owner: RepoSlug,
}

impl Issue {
    pub fn facts(
        self,
        (repo, viewer): (RepoId, Author),
        (comments, events): (Vec<Comment>, Vec<Event>),
        read_at: Timestamp,
    ) -> facts::Issue {
        let label = |it: Named| IssueLabel::builder().name(it.name).build();
        let mut labels: Vec<_> = self.labels.nodes.into_iter().map(label).collect();
        let mut title_edits = Vec::new();
        for event in events {
            match event {
                Event::LabeledEvent { created_at, actor, label } => {
                    if let Some(it) = labels.iter_mut().find(|it| it.name == label.name) {
                        it.put = actor.map(|by| (by.into(), created_at));
                    }
                }
                Event::RenamedTitleEvent { created_at, actor, previous_title } => {
                    title_edits.push(edit(actor, created_at, Some(previous_title)));
                }
            }
        }
        facts::Issue::builder()
            .repo(repo)
            .url(self.url)
            .state(self.state.into())
            .maybe_author(self.author.map(Into::into))
            .viewer(viewer)
            .title(self.title)
            .title_edits(title_edits)
            .body(self.body)
            .body_edits(body_edits(&self.user_content_edits.nodes, self.last_edited_at))
            .labels(labels)
            .assignees(self.assignees.nodes.into_iter().map(|it| it.login).collect())
            .comments(comments.into_iter().map(Into::into).collect())
            .closed_by(
                self.closed_by_pull_requests_references
                    .nodes
                    .into_iter()
                    .map(|it| it.url)
                    .collect(),
            )
            .blockers(self.blocked_by.nodes.into_iter().map(Into::into).collect())
            .sub_issues(self.sub_issues.nodes.into_iter().map(Into::into).collect())
            .updated_at(self.updated_at)
            .read_at(read_at)
            .build()
    }
}

/// The edits between these versions, which are newest first. The last is the first text.
fn body_edits(versions: &[Version], last_edited_at: Option<Timestamp>) -> Vec<Edit> {
    let between = |(nth, (new, old)): (usize, (&Version, &Version))| {
        // In a full history, some versions may be missing just after the first.
        let is_whole = old.deleted_at.is_none() && nth + 1 < KEPT_EDITS;
        edit(new.editor.clone(), new.edited_at, old.diff.clone().filter(|_| is_whole))
    };
    let mut edits: Vec<_> =
        versions.iter().zip(versions.iter().skip(1)).enumerate().map(between).collect();
    edits.reverse();
    // An edit that the history lacks is nobody's, and so is not trusted.
    edits.extend(last_edited_at.filter(|_| edits.is_empty()).map(|at| edit(None, at, None)));
    edits
}

fn edit(by: Option<Actor>, at: Timestamp, before: Option<String>) -> Edit {
    Edit::builder().maybe_by(by.map(Into::into)).at(at).maybe_before(before).build()
}

impl From<StateAndReason> for IssueState {
    fn from(StateAndReason { state, state_reason }: StateAndReason) -> Self {
        match (&*state, state_reason.as_deref()) {
            ("OPEN", _) => Self::Open,
            (_, Some("NOT_PLANNED" | "DUPLICATE")) => Self::NotPlanned,
            _ => Self::Closed,
        }
    }
}

impl From<Relative> for facts::Relative {
    fn from(Relative { number, state, repository }: Relative) -> Self {
        let at = PrRef { repo: repository.name_with_owner, number };
        Self::builder().repo(repository.id).at(at).state(state.into()).build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_that_the_history_may_have_lost_is_unknown() {
        let version = |nth: usize| Version {
            edited_at: Timestamp::UNIX_EPOCH,
            deleted_at: (nth == 1).then_some(Timestamp::UNIX_EPOCH),
            editor: None,
            diff: Some(nth.to_string()),
        };
        let before = |count| {
            let versions: Vec<_> = (0..count).rev().map(version).collect();
            let edits = body_edits(&versions, Some(Timestamp::UNIX_EPOCH)).into_iter().take(3);
            edits.map(|it| it.before.unwrap_or("?".into())).collect::<String>()
        };
        assert_eq!([0, 2, 4, 99, 100].map(before), ["?", "0", "0?2", "0?2", "??2"]);
    }
}
