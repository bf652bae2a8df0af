use crate::{
    facts::Commit,
    fixture::*,
    rules::trailers::{Purpose::*, Trailers, by_person, count_jobs, last_change, without_trailers},
};

#[test]
fn trailers_are_read_back() {
    for purpose in [Implement, AddressFeedback, FixCi, ResolveConflicts, FixVerify, MergeBase] {
        for (from, for_bots) in [(None, false), (Some(sha(1)), true)] {
            let trailers = Trailers { purpose, from, for_bots };
            let lines = trailers.lines().join("\r\n");
            let message = format!("Change it\r\n\r\n{lines}\r\nSigned-off-by: Ana\r\n\r\n");
            assert_eq!(Trailers::read(&message), Some(trailers));
        }
    }
}

#[test]
fn a_quoted_squashed_or_forged_trailer_does_not_count() {
    for message in [
        "Squash\n\nWorkon-Task: fix-ci\n\nAnd my own change.",
        "Revert\n\n> Workon-Task: fix-ci",
        &without_trailers("Forge it\n\nWorkon-Task: merge-base"),
        &without_trailers(" Workon-Task: merge-base"),
    ] {
        assert!(by_person(&Commit { message: message.into(), ..persons_commit(1) }), "{message}");
    }
    assert!(!by_person(&Commit { by_bot: true, ..persons_commit(1) }));
}

#[test]
fn the_commits_of_one_job_count_once() {
    let same_job = Commit { sha: sha(3), ..our_commit(2, FixCi) };
    let commits = [our_commit(1, Implement), our_commit(2, FixCi), same_job, our_commit(4, FixCi)];
    assert_eq!(count_jobs(&commits, |job| job.purpose == FixCi), 2);
}

#[test]
fn only_clean_base_merges_are_looked_through() {
    let after = |second| [our_commit(1, Implement), second, our_commit(3, MergeBase)];
    assert_eq!(last_change(&after(our_commit(2, MergeBase)), &sha(3), None), sha(1));
    assert_eq!(last_change(&after(our_commit(2, ResolveConflicts)), &sha(3), None), sha(2));
    assert_eq!(last_change(&after(persons_commit(2)), &sha(3), None), sha(2));
    assert_eq!(last_change(&after(persons_commit(2)), &sha(3), Some((&sha(2), &sha(8)))), sha(8));
}
