//! Accepting a wait, or refusing one that could never fire.

use std::time::Duration;

use serde::Serialize;

use super::{
    DEFAULT_TIMEOUT, KIND, MAX_LIVE, MAX_SUMMARY, MAX_TIMEOUT, Refused, Source, WaitId, Waits,
    judge::Question,
    record::{State, Wait},
};
use crate::{
    Timestamp,
    engine::KILLED,
    facts::Snapshot,
    id::{Digest, Owner, PrRef, Sha},
    ports::{PortError, PortResult},
    text,
};

/// The pauses, in seconds, that a push gets to show.
const PUSH_LAG: [u64; 3] = [1, 1, 2];
const MAX_RACES: u64 = 100;

/// A wait to register.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The pull request, which need not be tracked.
    pub pr: PrRef,
    /// Its head now: a commit's id, or at least seven digits of it.
    pub head: String,
    /// One line that tells the woken caller what to do next.
    pub summary: String,
    /// What to wait for.
    pub source: Source,
    /// How long to wait.
    pub timeout: Duration,
    /// The route's name. It may be left out where there is only one.
    pub route: Option<String>,
}

impl Request {
    /// A wait for checks, for the usual time, on the only route.
    pub fn new(pr: PrRef, head: impl Into<String>, summary: impl Into<String>) -> Self {
        let (head, summary) = (head.into(), summary.into());
        Self { pr, head, summary, source: Source::Checks, timeout: DEFAULT_TIMEOUT, route: None }
    }
}

/// A wait that was accepted: it will end, and its outcome will be delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// Its id.
    pub wait_id: WaitId,
    /// The whole id of the commit that it is for.
    pub head_sha: Sha,
    /// What it waits for.
    pub source: Source,
    /// Where its outcome will go.
    pub route: String,
    /// How long it lasts from now.
    pub timeout_seconds: u64,
    /// When that is.
    pub expires_at: Timestamp,
    /// Whether it was live already.
    pub already_registered: bool,
}

impl Waits {
    /// Stores a wait for a daemon to watch, or refuses one that could never fire.
    ///
    /// If the same wait is live, it keeps its id and takes the new summary and timeout.
    pub async fn register(&self, request: &Request) -> Result<Receipt, Refused> {
        let Request { pr, source, timeout, .. } = request;
        let (summary, head) = (summary(&request.summary)?, digits(&request.head)?);
        check_timeout(*timeout)?;
        let (owner, route) = self.way_back(request.route.as_deref()).await?;
        let snapshot = self.read_when_pushed(pr, &head).await.map_err(|it| self.refusal(it))?;
        if !snapshot.pr.head.as_str().starts_with(&head) {
            return Err(not_the_head(&head, &snapshot));
        }

        let (now, repo, pr) = (self.now(), snapshot.repo.id.clone(), snapshot.pr_ref());
        let head = snapshot.pr.head.clone();
        let what = format!("{repo} {} {head} {source} {route}", pr.number);
        let question = Question { head, source: *source, since: now, deadline: now + *timeout };
        let judgement = self.judge(&question, &snapshot, None, now).await;
        let wait = Wait {
            id: WaitId::of(Digest::of([owner.as_str(), &what]).as_str(), now),
            state: State::after(judgement.map_err(|it| self.refusal(it))?, now),
            summary: self.engine.redact(summary).into_owned(),
            owner,
            repo,
            pr,
            question,
            route,
        };
        let (wait_id, already_registered) = self.keep(wait.clone()).await?;
        Ok(Receipt {
            wait_id,
            head_sha: wait.question.head,
            source: *source,
            route: wait.route,
            timeout_seconds: timeout.as_secs(),
            expires_at: wait.question.deadline,
            already_registered,
        })
    }

    pub(super) async fn read_when_pushed(&self, pr: &PrRef, head: &str) -> PortResult<Snapshot> {
        let (ports, mut pauses) = (self.engine.ports(), PUSH_LAG.into_iter());
        loop {
            let snapshot = ports.forge.snapshot(pr).await?;
            match pauses.next().filter(|_| !has_commit(&snapshot, head)) {
                Some(seconds) => ports.clock.sleep(Duration::from_secs(seconds)).await,
                None => return Ok(snapshot),
            }
        }
    }

    pub(super) fn refusal(&self, error: PortError) -> Refused {
        let message = self.engine.redact(&error.message).into_owned();
        if error.is_lasting() { Refused::Validation(message) } else { Refused::Registry(message) }
    }

    /// The route to use, once it is sure that a daemon will deliver to it.
    async fn way_back(&self, named: Option<&str>) -> Result<(Owner, String), Refused> {
        let refuse = |why: &str| Err(Refused::RouteUnavailable(why.into()));
        let names: Vec<_> = self.engine.routes().by_name.keys().cloned().collect();
        let route = match (named.map(|name| name.trim().to_lowercase()), &names[..]) {
            (_, []) => return refuse("there is no route; add a [route.NAME] to the config"),
            (Some(name), _) if names.contains(&name) => name,
            (None, [only]) => only.clone(),
            _ => return refuse(&format!("name one of the routes: {}", text::and(names))),
        };
        let (Some(owner), true) = (&self.engine.policy().owner, self.engine.is_served().await?)
        else {
            return refuse("nothing is running to watch it; start `workon serve`");
        };
        if self.engine.is_killed().await? {
            return refuse(KILLED);
        }
        if self.offer().await?.is_some_and(|offer| !offer.routes.contains(&route)) {
            return refuse(&format!("`workon serve` has no route {route}; restart it"));
        }
        Ok((owner.clone(), route))
    }

    /// Stores a new wait, or renews its live twin. Gives the id, and whether it is the twin's.
    async fn keep(&self, mut new: Wait) -> Result<(WaitId, bool), Refused> {
        let what = new.id.live_key().to_owned();
        // A twin that has ended and is still to be delivered would otherwise wake the caller twice.
        if let State::Ended { verdict, .. } = &new.state {
            let is_twin = |it: &Wait| {
                it.id.live_key() == what
                    && it.message().is_some()
                    && matches!(&it.state, State::Ended { verdict: old, .. } if old == verdict)
            };
            if let Some(twin) = self.all().await?.into_iter().find(is_twin) {
                return Ok((twin.id, true));
            }
        }
        for nth in 0..MAX_RACES {
            let twin = self.engine.record::<Wait>(KIND, &what).await?;
            let mut wait = twin.as_ref().map_or(&new, |twin| &twin.value).clone();
            (wait.summary, wait.question.deadline) = (new.summary.clone(), new.question.deadline);
            if twin.is_none() && self.offer().await?.is_some_and(|offer| offer.full) {
                return Err(Refused::Registry(format!(
                    "{MAX_LIVE} waits are live, which is the limit; cancel some, or try later"
                )));
            }
            // One that ended within this same millisecond has the id already.
            let is_taken = twin.is_none() && self.find(&new.id).await?.is_some();
            if !is_taken && self.replace(twin.as_ref(), Some(&wait)).await? {
                return Ok((wait.id, twin.is_some()));
            }
            new.id = WaitId::of(&what, new.question.since + Duration::from_millis(nth + 1));
        }
        Err(Refused::Registry("the store would not take the wait; try again".into()))
    }
}

fn summary(text: &str) -> Result<&str, Refused> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let is_break = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
    match text.chars().count() {
        1..=MAX_SUMMARY if !text.contains(is_break) => Ok(text),
        _ => Err(Refused::invalid(format_args!(
            "the summary must be one line of 1 to {MAX_SUMMARY} characters that says what comes next"
        ))),
    }
}

pub(super) fn digits(head: &str) -> Result<String, Refused> {
    let head = head.trim().to_ascii_lowercase();
    match (7..=64).contains(&head.len()) && head.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(head),
        false => Err(Refused::invalid(
            "the head must be at least 7 digits of a commit id; `git rev-parse HEAD` prints it",
        )),
    }
}

pub(super) fn check_timeout(timeout: Duration) -> Result<(), Refused> {
    let most = MAX_TIMEOUT.as_secs();
    match timeout.as_secs() {
        seconds if (1..=most).contains(&seconds) => Ok(()),
        _ => Err(Refused::invalid(format_args!("the timeout must be from 1 to {most} seconds"))),
    }
}

pub(super) fn has_commit(Snapshot { pr, .. }: &Snapshot, digits: &str) -> bool {
    let mut commits = pr.commits.iter().map(|commit| &commit.sha).chain([&pr.head]);
    commits.any(|sha| sha.as_str().starts_with(digits))
}

pub(super) fn not_the_head(given: &str, snapshot: &Snapshot) -> Refused {
    let (pr, head) = (snapshot.pr_ref(), &snapshot.pr.head);
    Refused::Validation(format!("the head of {pr} is {head}, not {given}; push first, or use that"))
}
