use crate::{
    facts::{Commit, Rollup},
    fixture::*,
    id::Digest,
    item::{Budgets, Cause},
    rules::trailers::Purpose::*,
};

/// A letter a commit: `i`mplement, `f`ix, `g`reen fix, `r`ound for bots, `m`erge, `p`erson, `b`ot.
fn history(letters: &str) -> Vec<Commit> {
    let commit = |(letter, n)| match letter {
        'i' => our_commit(n, Implement),
        'f' => our_commit(n, FixCi),
        'g' => Commit { checks: Rollup::Passed, ..our_commit(n, FixCi) },
        'r' => {
            let message = our_commit(n, AddressFeedback).message + "\nWorkon-For: bots";
            Commit { message, ..persons_commit(n) }
        }
        'm' => our_commit(n, MergeBase),
        _ => Commit { by_bot: letter == 'b', ..persons_commit(n) },
    };
    letters.chars().zip(1..).map(commit).collect()
}

fn rebuilt(letters: &str) -> Budgets {
    let mut budgets = Budgets::default();
    budgets.rebuild(&history(letters));
    budgets
}

#[test]
fn a_new_store_counts_runs_fixes_and_rounds() {
    for (letters, expected) in [
        ("i", (1, 0, 0)),
        ("ifrfmr", (5, 2, 2)),
        ("ifrpf", (4, 1, 0)),
        ("ifrbf", (4, 2, 1)),
        ("ifgf", (4, 1, 0)),
        // The head's rollup may be of the first check alone.
        ("ifg", (3, 2, 0)),
    ] {
        let budgets = rebuilt(letters);
        assert_eq!((budgets.runs, budgets.ci_fixes, budgets.bot_rounds), expected, "{letters}");
    }
}

#[test]
fn each_green_commit_or_persons_push_restores_the_fixes_once() {
    for (before, now, head_is_green, expected) in [
        ("iff", "iff", false, 2),
        ("iff", "iff", true, 0),
        ("iff", "iffp", false, 0),
        ("iff", "iffb", false, 2),
        ("iff", "ifg", false, 2),
        ("iff", "ifgm", false, 0),
        ("pff", "pff", false, 2),
    ] {
        let (mut budgets, commits) = (rebuilt(before), history(now));
        let head = &commits.last().unwrap().sha;
        assert_eq!(budgets.follow(&commits, head, head_is_green), expected == 0, "{now}");
        assert_eq!(budgets.ci_fixes, expected, "{now}");
        assert!(!budgets.follow(&commits, head, head_is_green), "{now}");
    }
}

#[test]
fn an_answer_restores_only_its_own_budget() {
    for (cause, expected) in
        [(Cause::Ci, (3, 0, 1)), (Cause::Reviews, (3, 1, 0)), (Cause::Spending, (0, 1, 1))]
    {
        let mut budgets = rebuilt("ifr");
        budgets.restore(cause);
        assert_eq!((budgets.runs, budgets.ci_fixes, budgets.bot_rounds), expected, "{cause}");
    }
}

#[test]
fn attempts_count_for_each_conflict() {
    let (one, other, mut budgets) =
        (Digest::of(["one"]), Digest::of(["other"]), Budgets::default());
    budgets.spend_conflict_attempt(&one);
    budgets.spend_conflict_attempt(&one);
    assert_eq!((budgets.conflict_attempts(&one), budgets.conflict_attempts(&other)), (2, 0));
}
