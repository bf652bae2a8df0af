//! No surroundings hide a secret.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_fuzz::{assert_no_secret, redactor, with_secrets};

fuzz_target!(|text: &str| {
    let text = with_secrets(text);
    let redacted = redactor().redact(&text);
    assert_no_secret(&redacted);
    assert!(redacted.len() <= 3 * text.len());
});
