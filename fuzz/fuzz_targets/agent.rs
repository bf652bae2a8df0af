//! Whatever an agent prints gives a possible cost, bounded activity and no secret.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_fuzz::{assert_no_secret, redactor, with_secrets};

fuzz_target!(|text: &str| {
    for shown in workon_local::fuzzing::hear(&with_secrets(text), &redactor()) {
        assert_no_secret(&shown);
    }
});
