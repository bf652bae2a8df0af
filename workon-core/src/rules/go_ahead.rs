//! Whether a comment is a plain go-ahead.

const GO_AHEADS: [&str; 3] = ["lgtm", "approved", "ship it"];

/// It must say nothing else, since "lgtm once the tests pass" is a condition and "lgtm?" a question.
pub(crate) fn is_go_ahead(text: &str) -> bool {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let said = words.collect::<Vec<_>>().join(" ").to_lowercase();
    GO_AHEADS.contains(&said.as_str()) && !text.contains(['?', '~', '>'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bare_words_count() {
        for text in ["lgtm", " LGTM!\r\n", "**Approved.**", "Ship  it 🚀"] {
            assert!(is_go_ahead(text), "{text}");
        }
        for text in ["", "not approved", "lgtm?", "lgtm once it builds", "> lgtm", "~~lgtm~~"] {
            assert!(!is_go_ahead(text), "{text}");
        }
    }
}
