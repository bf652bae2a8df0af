use std::collections::BTreeSet;

use crate::{
    policy::Mode,
    rules::{engagement::terminal, stage::diagram},
};

const MODES: [Mode; 3] = [Mode::Bots, Mode::Solo, Mode::Team];

/// `WORKON_BLESS=1` rewrites the page.
#[test]
fn the_documented_diagrams_are_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reviews.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let (before, rest) = page.split_once("<!-- diagrams -->\n").unwrap();
    let (_, after) = rest.split_once("<!-- /diagrams -->").unwrap();
    let diagrams = MODES.map(|mode| format!("### {mode:?}\n\n```mermaid\n{}```\n", diagram(mode)));
    let current =
        format!("{before}<!-- diagrams -->\n{}<!-- /diagrams -->{after}", diagrams.join("\n"));
    match std::env::var_os("WORKON_BLESS") {
        Some(_) => std::fs::write(path, current).unwrap(),
        None => assert!(page == current, "docs/reviews.md is stale; test with WORKON_BLESS=1"),
    }
}

#[test]
fn every_stage_has_a_way_in_and_all_but_the_last_a_way_out() {
    for (mode, stages) in MODES.into_iter().zip([5, 13, 18]) {
        let diagram = diagram(mode);
        let arrows =
            diagram.lines().filter_map(|line| line.split(':').next()?.trim().split_once(" --> "));
        let (from, to): (BTreeSet<_>, BTreeSet<_>) = arrows.unzip();
        assert_eq!(Vec::from_iter(from.symmetric_difference(&to)), [&"[*]", &"done"]);
        assert_eq!(to.len(), stages, "{mode:?}");
    }
}

#[test]
fn only_a_last_line_is_terminal() {
    let texts = ["Fixed.\r\nDONE\r\n", "wontfix.", "✅", "Done.\nBut look", "Not done", ""];
    assert_eq!(texts.map(terminal), [Some("done"), Some("wontfix"), Some("✅"), None, None, None]);
}
