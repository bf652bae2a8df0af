//! A budget is above zero, and line endings change nothing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_core::rules::scope::Budget;

fuzz_target!(|text: &str| {
    for text in [text.to_owned(), format!("## Scope budget\n{text}")] {
        let read = Budget::read(&text);
        assert_eq!(Budget::read(&text.replace('\n', "\r\n")), read);
        match read {
            Ok(budget) => assert!(budget.is_none_or(|it| it.loc > 0 && it.files != Some(0))),
            Err(refusal) => assert!(refusal.to_string().len() < 256),
        }
    }
});
