//! Whether a comment is a plain go-ahead.

const GO_AHEADS: [&str; 3] = ["lgtm", "approved", "ship it"];

/// It must say nothing else, since "lgtm once the tests pass" is a condition and "lgtm?" a question.
///
/// What it quotes is left aside.
pub(crate) fn is_go_ahead(text: &str) -> bool {
    let own = text.lines().filter(|line| !line.trim_start().starts_with('>'));
    let phrases = own.flat_map(|line| line.split(['.', ',', '!']));
    let ornament = |c: char| c.is_whitespace() || "*_👍🚀✅🎉\u{fe0f}\u{feff}".contains(c);
    let mut phrases =
        phrases.map(|it| it.trim_matches(ornament)).filter(|it| !it.is_empty()).peekable();
    let is_known = |phrase: &str| {
        let words = phrase.split_whitespace().collect::<Vec<_>>().join(" ");
        GO_AHEADS.iter().any(|known| known.eq_ignore_ascii_case(&words))
    };
    phrases.peek().is_some() && phrases.all(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bare_words_count() {
        for text in
            ["lgtm", " LGTM!\r\n", "**Approved.**", "Ship  it 🚀", "> Ready?\n\nlgtm, ship it"]
        {
            assert!(is_go_ahead(text), "{text}");
        }
        for text in
            ["", "not approved", "lgtm?", "lgtm once it builds", "> lgtm", "~~lgtm~~", "lgtm 👎"]
        {
            assert!(!is_go_ahead(text), "{text}");
        }
    }
}
