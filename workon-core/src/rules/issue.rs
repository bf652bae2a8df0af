//! What a forge's own issue amounts to as a ticket, on any forge.
//!
//! Anyone can open an issue, and edit their own. So the label counts only if someone with write
//! access put it there, and it vouches for the text as it was at that moment.

use std::{collections::BTreeSet, time::Duration};

use super::{posts, profiles};
use crate::{
    Timestamp,
    facts::{
        Author, Authorship, Candidate, Edit, Issue, IssueLabel, IssueState, Link, Outsider, Post,
        Relative, Role, StateKind, Ticket, TicketComment, TicketOutline, User, Voice,
        WorkflowState,
    },
    id::{PrRef, StateId, TicketId, TicketKey, UserId, WriteKey},
    markdown::{inert, one_line},
    policy::same_name,
};

/// Begins the key of a comment that stands for a link. The address follows.
const LINK: &str = "link ";

/// Judges an issue.
#[derive(Clone, Copy, Debug)]
pub struct IssueReader<'a> {
    /// The name that it goes by.
    pub at: &'a PrRef,
    /// The issue.
    pub issue: &'a Issue,
    /// The intake label.
    pub label: &'a str,
    /// Those of its [`people`] who have write access. For an outline, its [`labellers`] will do.
    pub writers: &'a BTreeSet<String>,
}

/// A title or a body that workon goes by.
struct IssueText<'a> {
    text: &'a str,
    /// Who may have written it and when, if nobody with write access has vouched for it.
    unvouched: Option<(Outsider, Timestamp)>,
}

impl<'a> IssueReader<'a> {
    /// The issue as a ticket.
    pub fn ticket(self) -> Ticket {
        let issue = self.issue;
        let mut assignees = issue.assignees.iter().map(Author::person);
        let us = assignees.clone().find(|it| posts::same_account(it, &issue.viewer));
        let mut team_states = Vec::from([IssueState::Open, IssueState::Closed].map(state));
        team_states.extend((issue.state == IssueState::NotPlanned).then(|| state(issue.state)));
        // Otherwise no state is for a delivered issue, which leaves its close to the forge.
        let delivered =
            || WorkflowState { role: Some(Role::Delivered), ..state(IssueState::Closed) };
        team_states.extend(issue.close_missed.then(delivered));
        let labels = issue
            .labels
            .iter()
            .filter(|it| !directs(it, self.label) || self.put_by_writer(it).is_some());
        Ticket::builder()
            .id(TicketId::of_issue(&issue.repo, self.at.number))
            .key(TicketKey::of_issue(self.at))
            .url(issue.url.clone())
            .title(self.title().text.into())
            .description(self.body().text.into())
            .state(state(issue.state))
            .team_states(team_states)
            .maybe_assignee(us.or_else(|| assignees.next()).as_ref().map(user))
            .maybe_creator(issue.author.as_ref().map(user))
            .viewer(user(&issue.viewer))
            .labels(labels.map(|it| it.name.clone()).collect())
            .maybe_handed_at(self.handed_at())
            .links(self.links())
            .comments(issue.comments.iter().filter_map(|it| self.comment(it)).collect())
            .updated_at(changed_at(issue.updated_at, issue.read_at))
            .read_at(issue.read_at)
            .build()
    }

    /// Who wrote the parts of the ticket that nobody with write access has vouched for.
    pub fn authorship(self) -> Authorship {
        Authorship::builder()
            .maybe_title(self.title().unvouched)
            .maybe_description(self.body().unvouched)
            .labelled(self.handed_at().map(|at| (self.label.to_owned(), at)).into_iter().collect())
            .build()
    }

    /// The issue for intake, if it is open and has been handed over.
    pub fn candidate(self) -> Option<Candidate> {
        let (issue, ticket) = (self.issue, self.ticket());
        let blocker = |it: &Relative| {
            TicketOutline::builder()
                .id(TicketId::of_issue(&it.repo, it.at.number))
                .key(TicketKey::of_issue(&it.at))
                .state(state(it.state))
                .assigned_to_us(false)
                .archived(false)
                .updated_at(ticket.updated_at)
                .build()
        };
        let candidate = Candidate::builder()
            .ticket(TicketOutline::from(&ticket))
            .blockers(issue.blockers.iter().map(blocker).collect())
            .has_open_children(issue.sub_issues.iter().any(|it| it.state == IssueState::Open))
            .labels(ticket.labels);
        (issue.state == IssueState::Open && ticket.handed_at.is_some()).then(|| candidate.build())
    }

    fn is_writer(self, author: Option<&Author>) -> bool {
        author.is_some_and(|it| !it.bot && self.writers.contains(&it.login))
    }

    fn put_by_writer(self, label: &IssueLabel) -> Option<Timestamp> {
        label.put.as_ref().filter(|(by, _)| self.is_writer(Some(by))).map(|(_, at)| *at)
    }

    fn handed_at(self) -> Option<Timestamp> {
        self.put_by_writer(self.issue.labels.iter().find(|it| same_name(&it.name, self.label))?)
    }

    fn title(self) -> IssueText<'a> {
        self.wording(&self.issue.title, &self.issue.title_edits)
    }

    fn body(self) -> IssueText<'a> {
        let Issue { body, body_edits, author, updated_at, .. } = self.issue;
        if let Some(edits) = body_edits {
            return self.wording(body, edits);
        }
        // Only its author and people with write access can edit it, and any change may have been that.
        let is_vouched = self.is_writer(author.as_ref()) || self.handed_at() >= Some(*updated_at);
        IssueText {
            text: body,
            unvouched: (!is_vouched).then(|| (outsider(author.as_ref()), *updated_at)),
        }
    }

    /// Undoes what others have edited since the label, and since the last edit by a writer.
    fn wording(self, text: &'a str, edits: &'a [Edit]) -> IssueText<'a> {
        let handed_at = self.handed_at();
        // An edit in the label's own second may have come after it.
        let is_late = |it: &&Edit| !self.is_writer(it.by.as_ref()) && Some(it.at) >= handed_at;
        let late: Vec<_> = edits.iter().rev().take_while(is_late).collect();
        match handed_at.and(late.last()).and_then(|first| first.before.as_deref()) {
            Some(text) => IssueText { text, unvouched: None },
            None => {
                let last = late.first().map(|it| (outsider(it.by.as_ref()), end_of_second(it.at)));
                IssueText { text, unvouched: last }
            }
        }
    }

    /// `None` for one that stands for a link.
    fn comment(self, post: &Post) -> Option<TicketComment> {
        let (author, id) = (post.author.as_ref(), post.id.to_string());
        let (id, voice, body) = match ours(post, self.issue) {
            Some((key, _)) if key.as_str().starts_with(LINK) => return None,
            Some((key, text)) => (comment_id(&key), Voice::Ours, text),
            None => match author.filter(|_| self.is_writer(author)) {
                Some(member) => (id, Voice::Member(member.login.clone()), &*post.body),
                None => (id, Voice::Outsider, &*post.body),
            },
        };
        let comment = TicketComment::builder()
            .id(id)
            .maybe_user(author.map(user))
            .maybe_outsider((voice == Voice::Outsider).then(|| outsider(author)))
            .voice(voice)
            .body(body.into())
            .created_at(post.created_at)
            .maybe_edited_at(post.edited_at);
        Some(comment.build())
    }

    fn links(self) -> Vec<Link> {
        let link =
            |title: &str, url: &str| Link::builder().title(title.into()).url(url.into()).build();
        let attached = self.issue.comments.iter().filter_map(|post| {
            let (key, text) = ours(post, self.issue)?;
            Some(link(text.lines().next()?, key.as_str().strip_prefix(LINK)?))
        });
        // Anyone may have chosen such a pull request's own title.
        let closing =
            self.issue.closed_by.iter().map(|url| link("A pull request that closes it", url));
        let mut seen = BTreeSet::new();
        attached.chain(closing).filter(|it| seen.insert(it.url.clone())).collect()
    }
}

/// The logins whose write access decides whether an issue is handed over, and with which wishes.
pub fn labellers(issue: &Issue, label: &str) -> BTreeSet<String> {
    let directing = issue.labels.iter().filter(|it| directs(it, label));
    logins(directing.filter_map(|it| Some(&it.put.as_ref()?.0)))
}

/// The logins whose write access decides anything about an issue.
pub fn people(issue: &Issue, label: &str) -> BTreeSet<String> {
    let edits = issue.title_edits.iter().chain(issue.body_edits.iter().flatten());
    let theirs = issue.comments.iter().filter(|it| ours(it, issue).is_none());
    let author = issue.author.iter().filter(|_| issue.body_edits.is_none());
    let wrote = edits.flat_map(|it| &it.by).chain(theirs.flat_map(|it| &it.author)).chain(author);
    &logins(wrote) | &labellers(issue, label)
}

/// The state that a ticket has for an issue's. An open one stays available while it is worked on.
pub fn state(state: IssueState) -> WorkflowState {
    let (name, kind, role, position) = match state {
        IssueState::Open => ("open", StateKind::Unstarted, Role::Available, 0.0),
        IssueState::Closed => ("closed", StateKind::Completed, Role::Verified, 1.0),
        IssueState::NotPlanned => ("not planned", StateKind::Canceled, Role::Canceled, 2.0),
    };
    WorkflowState { id: StateId::new(name), name: name.into(), kind, position, role: Some(role) }
}

/// An issue's time of last change, as a ticket and its feed give it.
///
/// A forge's times have whole seconds, so a second change can share the first one's time. Once
/// that second is over, the time moves to its end. That shows as a change, and gets another read.
pub fn changed_at(updated_at: Timestamp, read_at: Timestamp) -> Timestamp {
    if has_seen(read_at, updated_at) { end_of_second(updated_at) } else { updated_at }
}

/// Whether a read has all that changed in the second of `updated_at`.
pub fn has_seen(read_at: Timestamp, updated_at: Timestamp) -> bool {
    read_at > end_of_second(updated_at)
}

/// A whole comment of workon's: its hidden key, then what people see.
pub fn keyed(key: &WriteKey, text: &str) -> String {
    format!("{}\n\n{text}", key.hidden())
}

/// The key and the text of the comment that stands for a link, since an issue has no attachments.
pub fn link_comment(Link { title, url, .. }: &Link) -> (WriteKey, String) {
    (WriteKey::new(format!("{LINK}{url}")), format!("{}\n{url}", inert(&one_line(title))))
}

/// The id that a ticket gives workon's comment with this key.
pub fn comment_id(key: &WriteKey) -> String {
    format!("key {key}")
}

/// Whether an issue has workon's comment with this key.
pub fn is_posted(key: &WriteKey, issue: &Issue) -> bool {
    issue.comments.iter().filter_map(|it| ours(it, issue)).any(|(posted, _)| posted == *key)
}

/// It takes both the account and the key, since a person can share the one or copy the other.
fn ours<'p>(post: &'p Post, issue: &Issue) -> Option<(WriteKey, &'p str)> {
    let (first, text) = post.body.split_once('\n').unwrap_or((&post.body, ""));
    WriteKey::from_hidden(first)
        .filter(|_| posts::is_by(post, &issue.viewer))
        .map(|key| (key, text.trim()))
}

/// Whether a label tells workon what to do.
fn directs(label: &IssueLabel, intake: &str) -> bool {
    same_name(&label.name, intake) || profiles::wish(&label.name).is_some()
}

fn end_of_second(at: Timestamp) -> Timestamp {
    Timestamp::from_timestamp(at.timestamp(), 0).unwrap_or(at) + Duration::from_millis(999)
}

fn logins<'p>(authors: impl Iterator<Item = &'p Author>) -> BTreeSet<String> {
    authors.filter(|it| !it.bot).map(|it| it.login.clone()).collect()
}

fn user(Author { login, bot }: &Author) -> User {
    User::builder()
        .id(UserId::new(login))
        .name(login.clone())
        .login(login.clone())
        .is_app(*bot)
        .build()
}

fn outsider(author: Option<&Author>) -> Outsider {
    Outsider::builder().name(author.map_or("a deleted account", |it| &it.login).into()).build()
}
