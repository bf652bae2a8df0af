//! Whose a pull request's title and description are, and so whether the agent may change them.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::id::Digest;

const OPENING: &str = "<!-- workon-words: ";
/// What follows the agent's part in a description that has no hidden line for it.
const TICKET_LINE: &str = "\n\nTicket: ";

/// Words that can mean nothing else, and the words of other languages.
static REQUESTS: LazyLock<Parts<Regex>> = LazyLock::new(|| Parts {
    title: regex(
        r"\bretitle|(?:re)?name (?:of )?(?:the|this) (?:pr|pull)\b|\bpr(?:'s)? name|\b(?:titre|titel|t[ií]tulo|titolo)\b|标题|タイトル|제목",
    ),
    description: regex(
        r"\b(?:pr|pull request)(?:'s)? (?:body|summary|text)\b|\b(?:body|summary|text) of (?:the|this) (?:pr|pull)\b|\b(?:beschreibung|descripci[oó]n|descrição|descrizione|la description)\b|描述|説明|설명",
    ),
});
/// What ends a phrase: punctuation, or code.
static BREAK: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)```.*?```|`[^`]*`|[.,;:!?()\n/&]"));

/// What may come before "title" or "description" where it is the pull request's. "page" may not.
const BEFORE: &str = "the a its your this that our my and or both also of in to pr pr's request request's \
    fix update change edit improve reword rewrite shorten expand correct add needs need please \
    better new clear clearer proper good real longer shorter descriptive meaningful accurate \
    conventional semantic wrong bad stale outdated misleading empty missing no current different";
/// What comes after it where it names something in the code.
const AFTER: &str = "field fields attribute prop property param parameter argument variable column \
    key tag element component bar case string label input";

fn regex(words: &str) -> Regex {
    Regex::new(&format!("(?i){words}")).expect("a valid pattern")
}

/// Something about each of the two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parts<T> {
    pub title: T,
    pub description: T,
}

/// Which of them people speak of in these texts.
pub(crate) fn asked_in<'a>(texts: impl Iterator<Item = &'a str>) -> Parts<bool> {
    let texts: Vec<_> = texts.map(|text| text.to_lowercase().replace('’', "'")).collect();
    let phrases = || texts.iter().flat_map(|text| BREAK.split(text));
    let any = |noun, regex: &Regex| phrases().any(|it| regex.is_match(it) || speaks_of(it, noun));
    Parts {
        title: any("title", &REQUESTS.title),
        description: any("description", &REQUESTS.description),
    }
}

/// Whether the phrase has the noun, and gives it to nothing but the pull request.
fn speaks_of(phrase: &str, noun: &str) -> bool {
    let words = phrase.split(|c: char| !c.is_alphanumeric() && !"'_".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_among = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let is_ours = |at: usize| {
        let is_led = at.checked_sub(1).is_none_or(|before| is_among(BEFORE, words[before]));
        match words[at + 1..] {
            // The forges' names begin alike. Any other word may pick out another pull request.
            ["of" | "on", "the" | "this" | "your", kind, "pr" | "pull", ..] => {
                is_among("draft current", kind) || kind.starts_with("git")
            }
            ["of" | "on", "the" | "this" | "your", owner, ..] => is_among("pr pull change", owner),
            [next, ..] if is_among(AFTER, next) => false,
            _ => is_led,
        }
    };
    words.iter().enumerate().any(|(at, word)| *word == noun && is_ours(at))
}

/// A pull request's title and description, taken apart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Words {
    pub title: String,
    /// The part of the description that the agent writes.
    pub account: String,
    /// What workon last made of those two.
    written: Parts<Digest>,
    /// The rest of the description: workon's own lines, and whatever others have added below.
    rest: String,
}

impl Words {
    /// As workon first writes them.
    pub fn new(title: &str, account: &str, rest: &str) -> Self {
        let written = Parts { title: digest(title), description: digest(account) };
        Self { title: title.into(), account: account.into(), written, rest: rest.into() }
    }

    /// Of a pull request that workon did not open, both are a person's.
    pub fn read(title: &str, body: &str, is_ours: bool) -> Self {
        let body = format!("\n\n{}", body.replace("\r\n", "\n"));
        let marked = body.split_once(OPENING).and_then(|(account, rest)| {
            let (digests, rest) = rest.split_once(" -->")?;
            Some((account, digests.split_once(' ')?, rest))
        });
        let (account, (for_title, for_account), rest) = match (marked, body.rfind(TICKET_LINE)) {
            (Some(marked), _) => marked,
            (None, at) if is_ours => {
                let (account, rest) =
                    body.split_at(at.or(body.find("<!-- workon-")).unwrap_or(body.len()));
                return Self::new(title, account.trim(), rest.trim());
            }
            (None, _) => (&*body, ("-", "-"), ""),
        };
        let written =
            Parts { title: Digest::new(for_title), description: Digest::new(for_account) };
        Self { written, ..Self::new(title, account.trim(), rest.trim()) }
    }

    /// Takes each new part, unless a person has edited the old one and nobody asked for a change.
    pub fn with(mut self, new: Parts<Option<String>>, asked: Parts<bool>) -> Self {
        for (text, written, new, is_asked) in [
            (&mut self.title, &mut self.written.title, new.title, asked.title),
            (&mut self.account, &mut self.written.description, new.description, asked.description),
        ] {
            let may_change = is_asked || digest(text) == *written;
            if let Some(new) = new.filter(|new| may_change && digest(new) != digest(text)) {
                (*written, *text) = (digest(&new), new);
            }
        }
        self
    }

    /// The whole description.
    pub fn body(&self) -> String {
        let Parts { title, description } = &self.written;
        format!("{}\n\n{OPENING}{title} {description} -->\n\n{}", self.account, self.rest)
            .trim()
            .to_owned()
    }
}

/// A forge may change the white space.
fn digest(text: &str) -> Digest {
    Digest::new(&Digest::of(text.split_whitespace()).as_str()[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_persons_words_stay_unless_someone_asks() {
        let ours = Words::new("Old", "It does A.", "Ticket: url").body();
        let (nobody, both) = (Parts::default(), Parts { title: true, description: true });
        let edited = ours.replace("does A", "does Z");
        for (title, body, is_ours, asked, expected) in [
            ("Old", ours.clone(), true, nobody, ("New", "It does B.")),
            (
                "Old",
                ours.replace('\n', "\r\n") + "\r\nA bot's notes",
                true,
                nobody,
                ("New", "It does B."),
            ),
            ("Mine", ours.clone(), true, nobody, ("Mine", "It does B.")),
            ("Old", edited.clone(), true, nobody, ("New", "It does Z.")),
            ("Mine", edited, true, both, ("New", "It does B.")),
            ("Old", "It does A.\n\nTicket: url".into(), true, nobody, ("New", "It does B.")),
            ("Mine", "It does Z.".into(), false, nobody, ("Mine", "It does Z.")),
        ] {
            let new = Parts { title: Some("New".into()), description: Some("It does B.".into()) };
            let old = Words::read(title, &body, is_ours);
            let words = old.clone().with(new, asked);
            assert_eq!((&*words.title, &*words.account), expected, "{body}");
            assert_eq!(words.rest, old.rest);
            assert_eq!(Words::read(&words.title, &words.body(), is_ours), words);
        }
    }

    #[test]
    fn a_request_names_its_part() {
        for (text, title, description) in [
            ("Please put the rate in the Title.", true, false),
            ("Rename this PR, and update its description", true, true),
            ("nit: title should follow our convention", true, false),
            ("The PR’s title and description are out of date.", true, true),
            ("Could you mention the rate in the description of this PR?", false, true),
            ("Put that in the description of the GitHub PR", false, true),
            ("Fix the title of this draft pull request", true, false),
            ("See the description of the reverted PR", false, false),
            ("Fix the title of the GitHub workflow", false, false),
            ("Title/description: both need work", true, true),
            ("Bitte den Titel anpassen.", true, false),
            ("Use a more descriptive name.", false, false),
            ("This leaks a file descriptor, as described.", false, false),
            ("The page title is cut off, and so is the meta description.", false, false),
            ("Escape the title of the page, and the description field.", false, false),
            ("Trim `title` first:\n```js\ntitle = description\n```", false, false),
            ("Rename this variable, which is entitled to more.", false, false),
        ] {
            assert_eq!(asked_in([text].into_iter()), Parts { title, description }, "{text}");
        }
    }
}
