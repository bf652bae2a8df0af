//! How Linear tells of its quotas, limits and errors.

use chrono::DateTime;
use workon_http::{Dialect, GraphQlError, Quota, Response, Verdict};

/// Every request spends both.
pub(crate) const QUOTAS: &[&str] = &["requests", "complexity"];

pub(crate) struct LinearDialect;

impl Dialect for LinearDialect {
    fn name(&self) -> &'static str {
        "Linear"
    }

    fn quotas(&self, response: &Response) -> Vec<Quota> {
        QUOTAS.iter().filter_map(|resource| quota(response, resource)).collect()
    }

    /// A rate limit comes as HTTP 400, so the body goes before the status.
    fn judge(&self, response: &Response) -> Verdict {
        let complaints: Vec<_> = response.graphql_errors().iter().map(Complaint::of).collect();
        let status = response.status.as_u16();
        if complaints.contains(&Complaint::Limited) || status == 429 {
            Verdict::QuotaSpent
        } else if complaints.contains(&Complaint::Passing) || matches!(status, 408 | 500..) {
            Verdict::Failed
        } else {
            Verdict::Answered
        }
    }
}

fn quota(response: &Response, resource: &'static str) -> Option<Quota> {
    let header = |part| response.header::<u64>(&format!("x-ratelimit-{resource}-{part}"));
    let reset = DateTime::from_timestamp_millis(header("reset")?.try_into().ok()?)?;
    Some(Quota { resource, limit: header("limit")?, remaining: header("remaining")?, reset })
}

/// What an error means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Complaint {
    Limited,
    /// Linear stumbled.
    Passing,
    BadKey,
    Forbidden,
    Missing,
    /// Something has that client id already.
    Exists,
    Other,
}

impl Complaint {
    /// A miss and a repeat have no code of their own, so their words have to do.
    pub(crate) fn of(error: &GraphQlError) -> Self {
        let extension = |name| error.extension(name).unwrap_or_default().to_lowercase();
        let (kind, code) = (extension("type"), extension("code"));
        let words =
            format!("{} {}", error.message.to_lowercase(), extension("userPresentableMessage"));
        match (kind.as_str(), code.as_str()) {
            ("ratelimited", _) | (_, "ratelimited") => Self::Limited,
            ("authentication error", _) | (_, "authentication_error") => Self::BadKey,
            _ if words.contains("bearer") => Self::BadKey,
            _ if words.starts_with("entity not found") => Self::Missing,
            _ if words.contains("conflict on insert") => Self::Exists,
            _ if words.contains("with id") && words.contains("already exists") => Self::Exists,
            ("forbidden" | "feature not accessible", _) | (_, "forbidden") => Self::Forbidden,
            ("internal error" | "network error" | "lock timeout" | "bootstrap error", _)
            | (_, "internal_server_error") => Self::Passing,
            _ => Self::Other,
        }
    }
}
