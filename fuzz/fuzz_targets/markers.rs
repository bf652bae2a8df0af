//! Markers, hidden keys and trailers read back, and nobody's text can forge one.

#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    workon_core::fuzzing::markers(text);
    workon_core::fuzzing::trailers(text);
});
