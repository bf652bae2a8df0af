//! Telling a person once, and hearing their answer.

use super::{Fault, Handled, Session};
use crate::{
    facts::Voice,
    id::Digest,
    item::{Block, Cause, Mark, Watermark},
    log::LogKind,
    outcome::{Outcome, Report},
    ports::ErrorKind,
    rules::feedback::Reader,
    text::{self, escalation::Escalation},
    write::key,
};

/// The most answers that are kept for one cause, newest last.
const MAX_GUIDANCE: usize = 10;

/// What people have said where escalations go.
struct Said {
    mark: Mark,
    /// Their comments, oldest first, as (id, text).
    comments: Vec<(String, String)>,
    /// The ticket as it now reads.
    ticket: Option<String>,
}

impl Session<'_> {
    /// Blocks the item on a cause. Only the first time, a person is told.
    pub async fn escalate(&mut self, cause: Cause, subject: Digest, what: Escalation) -> Handled {
        self.admitted = true;
        let summary = self.line(&what.summary);
        match self.item.blocks.get_mut(&cause) {
            // Its message may have landed, and is found again by the subject that it was for.
            Some(block) if block.unsent.is_some() => {}
            // The person who was told has not answered yet, so only the log hears what is new.
            Some(block) => {
                let is_news = block.subject != subject;
                (block.summary, block.subject) = (summary.clone(), subject);
                if is_news {
                    self.log(LogKind::Block, what.account());
                }
            }
            None => {
                let message =
                    what.message(self.item.pr.as_ref().map(|pr| &pr.at), &self.item.name());
                let block = Block {
                    summary: summary.clone(),
                    head: self.item.head().map(|head| head.sha.clone()),
                    subject,
                    fingerprint: None,
                    mark: None,
                    unsent: Some(text::ticket::comment(&self.engine.redact(&message))),
                };
                self.item.blocks.insert(cause, block);
                self.log(LogKind::Block, what.account());
                self.stepped = true;
            }
        }
        self.save().await?;
        self.send_unsent(cause == Cause::Failure).await?;
        Ok(Outcome::Escalated.because(summary))
    }

    /// The report for a problem that was already given up on.
    pub fn still_blocked(&self, cause: Cause, subject: &Digest) -> Option<Report> {
        let block = self.item.blocks.get(&cause).filter(|block| block.subject == *subject)?;
        Some(Outcome::Escalated.because(&block.summary))
    }

    /// Lets go of a block whose cause has gone, if there is one, and logs that.
    pub fn lift(&mut self, cause: Cause) {
        if self.item.unblock(cause) {
            self.log(LogKind::Resume, format!("no longer blocked on {cause}"));
        }
    }

    /// Sends any message that a failure held back, and lifts the blocks that a person has answered.
    pub async fn hear_answers(&mut self) -> Result<(), Fault> {
        if self.item.blocks.is_empty() {
            return self.unpark_if_clear().await;
        }
        let said = self.said().await?;
        // A change that is too large stays so until its budget or its size changes.
        let answered = self.item.blocks.extract_if(.., |cause, block| {
            *cause != Cause::Scope && block.mark.as_ref().is_some_and(|mark| *mark != said.mark)
        });
        for (cause, block) in answered.collect::<Vec<_>>() {
            let heard = said.since(&block.mark.unwrap_or_else(|| said.mark.clone()));
            let heard = heard.map(|answer| text::prompt::excerpt(&self.engine.redact(answer)));
            let guidance = self.item.guidance.entry(cause).or_default();
            guidance.extend(heard);
            guidance.drain(..guidance.len().saturating_sub(MAX_GUIDANCE));
            self.item.budgets.restore(cause);
            self.log(LogKind::Resume, format!("a person answered, which lifts {cause}"));
        }
        self.unpark_if_clear().await?;
        match self.admitted {
            true => self.send_unsent(false).await,
            false => Ok(()),
        }
    }

    /// A failure's message goes out only while it is `failing`, since it may be over by now.
    async fn send_unsent(&mut self, failing: bool) -> Result<(), Fault> {
        let unsent = self.item.blocks.iter().filter(|(cause, block)| {
            block.unsent.is_some() && (failing || **cause != Cause::Failure)
        });
        for (cause, mut block) in unsent.map(|(cause, it)| (*cause, it.clone())).collect::<Vec<_>>()
        {
            let mark = match block.mark.take() {
                Some(mark) => mark,
                None => {
                    // What was said while the agent ran is no answer to a message that comes after.
                    (self.ticket, self.snapshot) = (None, None);
                    self.said().await?.mark
                }
            };
            let key = key::escalation(cause, &block, &mark);
            block.mark = Some(mark);
            self.item.blocks.insert(cause, block.clone());
            self.save().await?;
            self.announce("escalation", &key, Some(cause), &block.summary).await?;
            match self.tell(key, block.unsent.take().unwrap_or_default()).await {
                // With nowhere to say it, `status` and the log must do.
                Err(Fault::Port(error)) if error.is_lasting() => {
                    self.log(LogKind::Error, format!("could not tell anyone: {error}"));
                }
                result => result?,
            }
            self.item.blocks.insert(cause, block);
        }
        Ok(())
    }

    async fn said(&mut self) -> Result<Said, Fault> {
        let result = match self.item.ticket {
            Some(_) => self.said_on_ticket().await,
            None => self.said_on_pr().await,
        };
        match result {
            Err(Fault::Port(error)) if error.kind == ErrorKind::NotFound => {
                Ok(Said::new(Vec::new(), None))
            }
            result => result,
        }
    }

    async fn said_on_ticket(&mut self) -> Result<Said, Fault> {
        let ticket = self.ticket().await?;
        let comments = ticket.comments.iter().filter_map(|comment| match &comment.voice {
            Voice::Member(name) => Some((comment.id.clone(), format!("{name}: {}", comment.body))),
            Voice::Ours | Voice::Outsider => None,
        });
        let wording = format!("The ticket now reads:\n{}\n\n{}", ticket.title, ticket.description);
        Ok(Said::new(comments.collect(), Some(wording)))
    }

    async fn said_on_pr(&mut self) -> Result<Said, Fault> {
        let (snapshot, unused) = (self.snapshot().await?, Watermark::default());
        let reader = Reader::new(&snapshot, &unused, &self.policy.review);
        let people = reader.possible_answers().map(|(login, _)| login.to_owned()).collect();
        let writers = self.writers(&snapshot, people).await?;
        let answers = reader.possible_answers().filter(|(login, _)| writers.contains(*login));
        let comments =
            answers.map(|(login, post)| (post.id.to_string(), format!("{login}: {}", post.body)));
        Ok(Said::new(comments.collect(), None))
    }
}

impl Said {
    fn new(comments: Vec<(String, String)>, ticket: Option<String>) -> Self {
        let last_answer = comments.last().map(|(id, _)| id.clone());
        let wording = ticket.as_ref().map(|text| Digest::of([text]));
        Self { mark: Mark { last_answer, wording }, comments, ticket }
    }

    fn since(&self, mark: &Mark) -> impl Iterator<Item = &String> + use<'_> {
        let heard = self.comments.iter().position(|(id, _)| Some(id) == mark.last_answer.as_ref());
        let comments = self.comments[heard.map_or(0, |at| at + 1)..].iter().map(|(_, text)| text);
        comments.chain(self.ticket.as_ref().filter(|_| mark.wording != self.mark.wording))
    }
}
