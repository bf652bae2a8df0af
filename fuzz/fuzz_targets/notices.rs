//! A bot's post is judged the same in any letter case.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| workon_core::fuzzing::notices(text));
