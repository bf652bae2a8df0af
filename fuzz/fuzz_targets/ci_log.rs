//! An excerpt keeps its bounds, and shows neither a secret nor a terminal escape.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_core::{
    facts::{Check, CheckSource, Conclusion, Evidence},
    rules::ci_log::diagnose,
};
use workon_fuzz::{assert_no_secret, redactor, with_secrets};

fuzz_target!(|text: &str| {
    let check = Check {
        name: "test".into(),
        source: CheckSource::Status { description: None },
        conclusion: Some(Conclusion::Failure),
        started_at: None,
        completed_at: None,
        url: None,
    };
    let log = Evidence { log: Some(with_secrets(text)), ..Evidence::default() };
    let summary = Evidence { summary: with_secrets(text), ..Evidence::default() };
    for evidence in [log, summary] {
        let excerpt = diagnose(&check, &evidence, &redactor()).excerpt;
        assert!(excerpt.len() <= 32 << 10 && excerpt.lines().count() <= 200);
        assert!(!excerpt.contains(['\x1b', '\r', '\0']), "{excerpt:?}");
        assert_no_secret(&excerpt);
    }
});
