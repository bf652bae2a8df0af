//! An event is read or refused in a short line, and a byte order mark changes nothing.

#![no_main]

use libfuzzer_sys::fuzz_target;
use workon_core::event::Event;

fuzz_target!(|bytes: &[u8]| {
    let read = Event::parse("ENG-1", bytes);
    match &read {
        Ok(event) => assert_eq!(event.ticket.to_string(), "ENG-1"),
        Err(refusal) => {
            let line = serde_json::to_string(refusal).unwrap();
            assert!(line.len() < 4096 && !line.contains('\n'), "{line}");
        }
    }
    let marked = Event::parse("eng-1", &["\u{feff}".as_bytes(), bytes].concat());
    assert!(read.is_err() || bytes[0] == 0xef || marked.ok() == read.ok());
});
