//! Carrying out each effect through the ports.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt as _, TryFutureExt as _, TryStreamExt as _, stream};

use workon_core::{
    effect::{self as e, Answer, Dismantled, Effect, Ran},
    id::{ItemId, RepoId},
    item::{Item, Record},
    log::LogKind,
    ports::{Addition, AgentRun, Ending, PortResult, Ports, Task, Tracker},
    project::Scan,
    rules::{ci_log::diagnose, screen::screen},
};

use crate::{
    Refusal,
    executor::{About, Executor},
    sentence::NoTracker,
};

const CONCURRENT_LOOKUPS: usize = 8;

/// Each line gives the answer to the effect of that name.
macro_rules! answers {
    ($effect:expr; $($name:ident { $($field:ident),* } => $answer:expr,)*) => {
        match $effect { $(Effect::$name(e::$name { $($field,)* .. }) => Answer::$name($answer),)* }
    };
}

impl Executor<'_> {
    pub(super) async fn perform(
        &mut self,
        effect: Effect,
        about: About<'_>,
    ) -> Result<Answer, Refusal> {
        let engine = self.engine;
        let Ports { forge, ci, tracker, git, agent, shell, store, clock, dialects, .. } =
            engine.ports();
        let stand_in = about
            .item()
            .and_then(Item::sentence)
            .map(|it| NoTracker { sentence: it.clone(), clock: &**clock });
        let tracker: &dyn Tracker = stand_in.as_ref().map_or(&**tracker, |it| it);
        Ok(answers! { effect;
            ReadRepo { slug } => forge.repo(&slug).await?,
            ReadPr { pr } => match self.read_ahead.take().filter(|it| it.pr_ref() == pr) {
                Some(snapshot) => snapshot,
                None => Arc::new(forge.snapshot(&pr).await?),
            },
            FindPrs { repo, key, linked } => forge.find_prs(&repo, &key, &linked).await?,
            Writers { repo, people } => {
                let repo = &repo;
                those(people, |it| async move { forge.can_write(repo, &it).await }).await?
            },
            LoginOf { repo, id } => forge.login_of(&repo, &id).await?,
            OpenPr { repo, new } => forge.open_pr(&repo, &new).await?,
            Comment { pr, body } => forge.comment(&pr, &body).await?,
            Reply { pr, first, body } => forge.reply(&pr, first, &body).await?,
            EditComment { pr, comment, body } => forge.edit_comment(&pr, comment, &body).await?,
            EditPr { pr, title, body } => forge.edit_pr(&pr, &title, &body).await?,
            React { pr, comment, reaction } => forge.react(&pr, comment, reaction).await?,
            Resolve { pr, thread } => forge.resolve(&pr, &thread).await?,
            Label { pr, name } => forge.label(&pr, &name).await?,
            Assign { pr, login } => forge.assign(&pr, &login).await?,
            ClearDraft { pr } => forge.clear_draft(&pr).await?,
            RequestReview { pr, reviewer } => forge.request_review(&pr, &reviewer).await?,
            RepeatPush { pr, head } => forge.repeat_push(&pr, &head).await?,
            MergePr { pr, head, method } => forge.merge(&pr, &head, method).await?,
            Enqueue { pr, head } => forge.enqueue(&pr, &head).await?,

            ReadChecks { repo, sha } => ci.checks(&repo, &sha).await?,
            ReadLineNotes { repo, sha } => ci.line_notes(&repo, &sha).await?.into(),
            Diagnose { repo, check, keeps_log } => {
                let evidence = ci.evidence(&repo, &check).await?;
                let mut diagnosis = diagnose(&check, &evidence, dialects.forge(&repo), &engine.settings.redactor);
                diagnosis.log.take_if(|_| !keeps_log);
                diagnosis
            },
            Workflows { paths } => paths.into_iter().filter(|it| ci.is_workflow(it)).collect(),
            RunAgain { repo, run } => ci.rerun(&repo, run).await?,

            ReadTicket { key, id } => Arc::new(tracker.ticket(&key, id.as_ref()).await?),
            ReadBackground { ticket, text } => Arc::new(tracker.background(&ticket, &text).await?),
            ReadAuthorship { ticket } => tracker.authorship(&ticket).await?,
            Members { ticket, names } => {
                let ticket = &ticket;
                those(names, |it| async move { tracker.is_member(ticket, &it).await }).await?
            },
            CommentIds { ticket, keys } => keys.iter().map(|it| tracker.comment_id(&ticket, it)).collect(),
            CommentOnTicket { ticket, key, body } => tracker.comment(&ticket, &key, &body).await?,
            Attach { ticket, link } => tracker.attach(&ticket, &link).await?,
            UpdateTicket { ticket, update } => tracker.update(&ticket, &update).await?,
            DelegateTicket { ticket } => tracker.delegate(&ticket).await?,
            PostMessage { ticket, session, key, post } => tracker.post(&ticket, &session, Some(&key), &post).await?,

            Acknowledge { ticket, comment } => engine.briefly(tracker.acknowledge(&ticket, &comment)).await?,
            OpenSession { ticket } => engine.briefly(tracker.open_session(&ticket)).await?,
            PostProgress { ticket, session, key, post } => engine.briefly(tracker.post(&ticket, &session, Some(&key), &post)).await?,
            ShowOverview { ticket, session, overview } => engine.briefly(tracker.show(&ticket, &session, &overview)).await?,

            ReadDiscussions { milestone } => {
                let mut all = Vec::new();
                for discussion in engine.projects_port()?.discussions(&milestone).await? {
                    let authors = tracker.authorship(&discussion.ticket).await?;
                    all.push((discussion, authors));
                }
                all
            },
            FileTicket { key, ticket } => engine.projects_port()?.file(&key, &ticket).await?,
            PostUpdate { project, milestone, health, body } => engine.projects_port()?.post(&project, &milestone, health, &body).await?,
            ScanTickets { tickets } => _ = Box::pin(engine.scan(&mut engine.portfolio().await?, Scan::of_tickets(tickets))).await?,
            Alert { project, what, message } => _ = Box::pin(engine.say(&project, &what, None, LogKind::Block, &message)).await?,

            Fetch { repo, branches } => git.fetch(&repo, &branches).await?,
            IsAncestor { repo, ancestor, commit } => git.is_ancestor(&repo, &ancestor, &commit).await?,
            Messages { repo, base, head } => git.messages(&repo, &base, &head).await?,
            Diffstat { repo, base, head } => git.diffstat(&repo, &base, &head).await?,
            Diff { repo, base, head } => git.diff(&repo, &base, &head).await?,
            MergeBase { repo, one, other } => git.merge_base(&repo, &one, &other).await?,
            ReadChangedLines { repo, base, head } => git.changed_lines(&repo, &base, &head).await?,
            IsCleanMerge { repo, result, head, base } => git.is_clean_merge(&repo, &result, &head, &base).await?,
            Conflicts { repo, head, other } => git.conflicts(&repo, &head, &other).await?,
            ReadFile { repo, commit, paths } => git.read(&repo, &commit, paths).await?,
            ReadInstructions { repo, commit } => Arc::new(engine.instructions(&repo, &commit).await?),
            Screen { repo, head, known } => screen(&git.additions(&repo, &head, &known).await?, &engine.settings.redactor),
            PushCommit { repo, branch, commit, expected } => git.push(&repo, &branch, &commit, expected.as_ref()).await?,

            ScreenWorktree { at } => {
                let nested = git.repositories(&at).await?.into_iter().map(Addition::repository);
                screen(&Vec::from_iter(nested), &engine.settings.redactor)
            },
            WithMarkers { at, paths } => git.with_markers(&at, &paths).await?,
            Reenter { at } => {
                shell.end_strays(&git.path(&at)).await?;
                git.is_intact(&at).await?
            },
            Checkout { at, commit } => engine.check_out(&at, &commit).await?,
            CheckoutToRead { at, commit } => engine.clean_checkout(&at, &commit).await.map(|_| git.path(&at))?,
            Discard { at } => {
                agent.forget(&at.item).await;
                git.remove(&at).await.inspect_err(|error| tracing::warn!("could not remove a worktree: {error}"))?
            },
            HandOver { at, branch } => git.hand_over(&at, &branch).await?,
            Restore { at, parked, since } => git.restore(&at, &parked, &since).await?,
            PutFiles { at, texts, ticket, links } => engine.put_files(&at, &texts, ticket.as_ref(), &links).await?,
            Commit { at, since, new } => (git.commit(&at, &since, &new).await?, git.left_out(&at).await?),
            MergeIn { at, other, new } => git.merge(&at, &other, &new).await?,
            Flatten { at, onto, new } => git.flatten(&at, &onto, &new).await?,
            Squash { at, known, new } => git.squash(&at, &known, &new).await?,
            Install { at, commands, installed } => engine.install(&at, &commands, installed).await?,
            Verify { at, commands } => {
                let ran = engine.run_commands(&at, &commands).await?;
                let modified = git.modified(&at).await?;
                git.mark_byproducts(&at, &modified).await?;
                (ran, modified)
            },
            VerifyBase { repo, commit, setup, verify } => engine.verify_base(repo, &commit, &setup, &verify).await?,
            Dismantle { at, commands, pushed, was_made } => {
                let (path, is_intact) = (git.path(&at), git.is_intact(&at).await?);
                if !was_made && !is_intact {
                    return Ok(Answer::Dismantle(Dismantled::Removed(Ran::default())));
                }
                shell.end_strays(&path).await?;
                if git.has_unpushed(&at, pushed.as_ref()).await? {
                    return Ok(Answer::Dismantle(Dismantled::Kept(path)));
                }
                let ran = if is_intact { engine.run_tools(&at, &commands).await? } else { Ran::default() };
                git.remove(&at).await?;
                Dismantled::Removed(ran)
            },

            AgentTurn { how } => self.keeper.agent_turn(how).await?,
            AgentReviews { profile } => agent.reviews_changes(profile.as_deref()),
            RunAgent { task } => self.run_agent(&task, about).await?,
            PauseAgents { reason, retry_at } => engine.pause(reason, retry_at).await?,
            ForgetConversation {} => agent.forget(about.id()).await,

            Holder { names } => {
                for name in names {
                    if let Some(other) = store.find(&name).await? {
                        return Ok(Answer::Holder(Some((name, other.item.name()))));
                    }
                }
                None
            },
            BuildTurn { repo, most } => self.builds_in(&repo, about.id()).await? < most,
            SetSwitch { switch } => store.switch(Some(about.id()), &switch).await?,
            Notify { notice } => engine.keep_notice(notice, None).await?,
        })
    }

    async fn run_agent(&mut self, task: &Task, about: About<'_>) -> PortResult<AgentRun> {
        if let Some((repo, listed)) =
            about.item().and_then(Item::repository).zip(task.repo.as_ref())
        {
            self.engine.spares().worked_in(repo, &listed.slug, self.engine.now());
        }
        self.meter = Some(task.meter.clone());
        let session = about.item().and_then(Item::session);
        let run = self.engine.run_agent(&about.name(), session, task).await;
        self.meter = None;
        self.got_through = run.as_ref().is_ok_and(|it| {
            !matches!(
                it.ending,
                Ending::Unavailable { .. } | Ending::Failed(_) | Ending::OverBudget
            )
        });
        run
    }

    /// How many other items are being built in a repository.
    async fn builds_in(&mut self, repo: &RepoId, own: &ItemId) -> PortResult<usize> {
        let (engine, ports) = (self.engine, self.engine.ports());
        self.lock = Some(engine.lock(&format!("builds/{repo}")).await?);
        let now = ports.clock.now();
        let counts = |Record { item, control, .. }: &&Record| {
            item.id() != own && item.building_until(control, engine.policy()) > Some(now)
        };
        Ok(ports.store.building(repo).await?.iter().filter(counts).count())
    }
}

/// Those of these names of which a service says so.
async fn those<F: Future<Output = PortResult<bool>>>(
    names: BTreeSet<String>,
    is_so: impl Fn(String) -> F,
) -> PortResult<BTreeSet<String>> {
    let lookups =
        stream::iter(names).map(|name| is_so(name.clone()).map_ok(|is_so| is_so.then_some(name)));
    lookups
        .buffer_unordered(CONCURRENT_LOOKUPS)
        .try_filter_map(|name| async { Ok(name) })
        .try_collect()
        .await
}
