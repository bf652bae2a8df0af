//! The gate, processes and the clock.

use workon_core::ports::{Clock, ErrorKind};
use workon_sim::{Crashed, Fault, Port, World};

use crate::{Outcome, SECOND};

#[tokio::test(start_paused = true)]
async fn each_fault_strikes_on_its_side_of_the_effect() {
    let limited = ErrorKind::Limited(World::new().now() + SECOND);
    for (fault, answer, comments) in [
        (Fault::FailBefore, Ok(Err(ErrorKind::Transient)), 0),
        (Fault::FailAfter, Ok(Err(ErrorKind::Transient)), 1),
        (Fault::RateLimit(SECOND), Ok(Err(limited)), 0),
        (Fault::Delay(SECOND), Ok(Ok(())), 1),
        (Fault::CrashBefore, Err(Crashed), 0),
        (Fault::CrashAfter, Err(Crashed), 1),
    ] {
        let world = World::new();
        let (pr, process) = (world.repo().open_pr("feat/a"), world.process());
        world.gate().at(0, fault.clone());
        let got = process.run(process.ports().forge.comment(&pr.pr_ref(), "Hello")).await;
        let got = got.map(|result| result.map_err(|error| error.kind));
        assert_eq!((got, pr.our_comments().len()), (answer, comments), "{fault:?}");
        assert!(world.gate().calls()[0].is(Port::Forge, "comment"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_process_loses_its_claims_and_does_nothing_more() -> Outcome {
    let world = World::new();
    let (first, second) = (world.process(), world.ports().store);
    first.ports().store.claim("mine", 60 * SECOND).await?;
    second.claim("theirs", 60 * SECOND).await?;
    first.kill();
    assert_eq!((second.held("mine").await?, second.held("theirs").await?), (0, 1));

    let store = first.ports().store;
    assert!(tokio::time::timeout(SECOND, store.set_value("key", Some("late"))).await.is_err());
    assert_eq!(second.value("key").await?, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_story_can_act_just_before_a_call() -> Outcome {
    let world = World::new();
    let pr = world.repo().open_pr("feat/a");
    world.gate().before(|call| !call.write, |world| world.repo().pr(1).close());
    assert_eq!(world.ports().forge.snapshot(&pr.pr_ref()).await?.pr.state, pr.state());
    assert_ne!(pr.state(), workon_core::facts::PrState::Open);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn sleeps_overlap_and_a_skip_shortens_them() {
    let world = World::new();
    let (start, clock, real_start) = (world.now(), world.clock(), tokio::time::Instant::now());
    let wake = async |seconds: u32| {
        clock.sleep(seconds * SECOND).await;
        (clock.now() - start).num_seconds()
    };
    let skip = async {
        clock.sleep(2 * SECOND).await;
        world.advance(50 * SECOND);
    };
    assert_eq!(tokio::join!(wake(1), wake(10), wake(60), skip), (1, 52, 60, ()));
    assert_eq!(real_start.elapsed(), 10 * SECOND);
}
