//! Made-up secrets, for the targets that must show none.

use workon_core::redact::Redactor;

/// A secret of no known shape.
const KNOWN: &str = "a-known-Hush0Hush0";
/// A secret that is known only by its shape.
const SHAPED: &str = concat!("ghp_", "Hush0Hush0Hush0Hush0Hush0Hush0Hush0x");

/// A redactor that has learnt the one secret.
pub fn redactor() -> Redactor {
    let redactor = Redactor::default();
    redactor.learn(KNOWN);
    redactor
}

/// The text with a secret for each `$` and `^`, and without the letter that could spell part of one.
pub fn with_secrets(text: &str) -> String {
    text.replace('H', "h").replace('$', KNOWN).replace('^', SHAPED)
}

/// Fails if even a part of either secret shows.
pub fn assert_no_secret(text: &str) {
    assert!(!text.contains("Hush0"), "{text:?}");
}
