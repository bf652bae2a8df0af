//! What GitHub makes of text.

use workon_core::{
    id::{FeedbackKey, FeedbackKind},
    ports::{ForgeDialect, LogMarks},
};

/// GitHub's links to comments, its templates, and the steps in the logs of Actions.
pub fn dialect() -> ForgeDialect {
    let log = LogMarks::builder()
        .step("##[group]Run ")
        .header_end("##[endgroup]")
        .header_lines(&["shell: ", "with:\n", "env:\n"])
        .failed("##[error]")
        .clean_up("\nPost job cleanup.");
    let templates = &[
        ".github/pull_request_template.md",
        "pull_request_template.md",
        "docs/pull_request_template.md",
    ];
    ForgeDialect::builder()
        .link_to(link_to)
        .no_reply(|repo, login| Some(repo.no_reply(login)))
        .pr_templates(templates)
        .log(log.build())
        .build()
}

fn link_to(FeedbackKey { kind, id }: FeedbackKey) -> Option<String> {
    match kind {
        FeedbackKind::Issue => Some(format!("#issuecomment-{id}")),
        FeedbackKind::Body => Some(format!("#pullrequestreview-{id}")),
        _ => None,
    }
}
