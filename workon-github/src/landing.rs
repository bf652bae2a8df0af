//! Clearing a draft, merging and enqueueing.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use workon_core::{
    id::{PrNumber, Sha},
    ports::{MergeMethod, Pinned, PortResult},
};
use workon_http::{Access, Method};

use crate::{api::Api, errors::complains_of, queries, wire::InRepo};

/// How GitHub refuses a merge that a push to the head or the base overtook.
const OVERTAKEN: &str = "branch was modified";

/// The id that a mutation needs, and whether it is still called for.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pull {
    id: String,
    is_draft: bool,
    is_in_merge_queue: bool,
    head_ref_oid: Sha,
}

impl Api<'_> {
    pub async fn clear_draft(&self, number: PrNumber) -> PortResult<()> {
        match self.pull(number).await? {
            Pull { is_draft: false, .. } => Ok(()),
            Pull { id, .. } => self.mutate(queries::CLEAR_DRAFT, json!({ "pr": id })).await,
        }
    }

    pub async fn merge(
        &self,
        number: PrNumber,
        head: &Sha,
        how: MergeMethod,
    ) -> PortResult<Pinned> {
        let method = match how {
            MergeMethod::Squash => "squash",
            MergeMethod::Merge => "merge",
            MergeMethod::Rebase => "rebase",
        };
        let body = json!({ "sha": head, "merge_method": method });
        let response = self.try_write(Method::PUT, &format!("pulls/{number}/merge"), body).await?;
        if response.status.as_u16() == 409 || complains_of(&response, OVERTAKEN) {
            return Ok(Pinned::Moved);
        }
        self.success(response).map(|_| Pinned::Done)
    }

    pub async fn enqueue(&self, number: PrNumber, head: &Sha) -> PortResult<Pinned> {
        let pull = self.pull(number).await?;
        if pull.head_ref_oid != *head {
            return Ok(Pinned::Moved);
        }
        if pull.is_in_merge_queue {
            return Ok(Pinned::Done);
        }
        match self.mutate(queries::ENQUEUE, json!({ "pr": pull.id, "head": head })).await {
            Err(error) if error.message.contains(OVERTAKEN) => Ok(Pinned::Moved),
            result => result.map(|()| Pinned::Done),
        }
    }

    async fn pull(&self, number: PrNumber) -> PortResult<Pull> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Repository {
            pull_request: Pull,
        }
        let variables = self.in_repo(json!({ "number": number }));
        let data: InRepo<Repository> = self.query(queries::PR_ID, variables).await?;
        Ok(data.repository.pull_request)
    }

    async fn mutate(&self, document: &str, variables: Value) -> PortResult<()> {
        self.graphql::<IgnoredAny>(Access::Write, document, variables, |_| false).await.map(drop)
    }
}
