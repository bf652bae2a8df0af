//! A whole life with people, with one fault at each of its writes in turn.

use workon_core::policy::Credentials;

use super::*;

/// Gives what was said and asked, and the world's calls.
async fn live(mode: Mode, fault: Option<(usize, Fault)>) -> (String, Vec<workon_sim::Call>) {
    let mut s = story(mode);
    merging(&mut s);
    s.policy.review.copilot = true;
    if mode == Mode::Solo {
        s.policy.review.credentials = Credentials::Shared;
    }
    s.watch(s.target()).await;
    fault.into_iter().for_each(|(index, fault)| s.world.gate().at(index, fault));
    let people: [fn(&PrHandle); 4] = [
        |pr| drop(pr.review(COPILOT, Commented, "")),
        |pr| drop(pr.review("ana", ChangesRequested, "")),
        |pr| drop(pr.clear_draft("ana").approve("ana")),
        |pr| drop(pr.approve("bo")),
    ];
    let mut asked = Vec::new();
    for deed in people.into_iter().map(Some).chain([None]) {
        for _ in 0..5 {
            let process = s.world.process();
            let engine = Engine::new(process.ports(), s.policy.clone());
            _ = process.run(engine.tick(&s.target(), &Look::default())).await;
            s.wait(SECOND);
        }
        asked.push(s.pr().requested());
        deed.inspect(|deed| deed(&s.pr()));
    }
    let calls = s.world.gate().calls();
    let mut told: Vec<String> =
        s.ticket.our_comments().iter().map(|it| it.chars().take(18).collect()).collect();
    told.sort();
    let (pr, moves) = (s.pr(), s.ticket.history());
    let plan = only(marked(&pr, "plan")).our_reactions;
    (format!("{asked:?} {told:?} {moves:?} {plan:?} {}", pr.our_posts().len()), calls)
}

#[tokio::test(start_paused = true)]
async fn no_crash_or_lost_answer_repeats_or_drops_anything() {
    for mode in [Mode::Solo, Mode::Team] {
        let (expected, calls) = live(mode, None).await;
        expected.has(r#""Delivered"] [Rocket] 3"#);
        for call in
            calls.iter().filter(|it| it.write && matches!(it.port, Port::Forge | Port::Tracker))
        {
            for fault in
                [Fault::CrashBefore, Fault::CrashAfter, Fault::FailBefore, Fault::FailAfter]
            {
                let (found, _) = live(mode, Some((call.index, fault.clone()))).await;
                assert_eq!(found, expected, "{fault:?} at {call:?}");
            }
        }
    }
}
