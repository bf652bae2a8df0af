//! A target reads back as it is shown, and a refusal is one short line.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_core::target::Target;

fuzz_target!(|text: &str| {
    match text.parse::<Target>() {
        Ok(target) => {
            assert_eq!(target.to_string().parse().as_ref(), Ok(&target));
            assert_eq!(format!(" {text}\r\n").parse(), Ok(target));
        }
        Err(refusal) => {
            let said = refusal.to_string();
            assert!(said.len() < 2048 && !said.contains(char::is_control), "{said}");
        }
    }
});
