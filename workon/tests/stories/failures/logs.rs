//! Finding the real error in a CI log, from the event to what is done about it.

use workon_core::facts::Conclusion;

use crate::harness::*;

/// A whole job's log, in which `…` stands for more lines than an excerpt holds.
fn job_log(output: &str) -> String {
    let log = format!(
        "##[group]Run make ci\nenv:\n  SUBJECT: Handle a payment failure\n##[endgroup]\n{}\n\
         ##[error]Process completed with exit code 1.\nPost job cleanup.\n{}",
        output.replace('…', &"still going\n".repeat(400)),
        "[command]/usr/bin/git submodule foreach\n".repeat(20),
    );
    log.lines()
        .map(|line| format!("2027-01-04T09:15:00.0000000Z \x1b[31m{line}\x1b[0m\n"))
        .collect()
}

async fn is_fixed(before: &str, error: &str, after: &str) {
    let (s, _) = Story::with_pr().await;
    s.fail_ci(&job_log(&format!("{before}\n…{error}\n…{after}"))).await.is(ACTED);
    s.prompt().has(error).lacks("SUBJECT").lacks("submodule foreach").lacks("\x1b");
    assert_eq!((s.runs(FixCi), s.repo.reruns().len(), s.told()), (1, 0, 0));
}

async fn is_rerun_once(job: Job) {
    let (s, pr) = Story::with_pr().await;
    for result in [ACTED, ESCALATED] {
        pr.check(job.clone());
        s.on(CiFailure).await.is(result);
    }
    assert_eq!((s.runs(FixCi), s.repo.reruns().len(), s.told()), (0, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn cargo() {
    is_fixed("   Compiling thiserror v2.0.12", BROKEN, "error: could not compile `shop`").await;
}

#[tokio::test(start_paused = true)]
async fn tsc() {
    let error = "src/cart.ts(12,5): error TS2345: Argument of type 'string' is not assignable.";
    is_fixed("npm warn deprecated inflight@1.0.6", error, "npm error command failed").await;
}

#[tokio::test(start_paused = true)]
async fn eslint() {
    let error = "/home/runner/shop/cart.js\n  12:5  error  'tax' is never used  no-unused-vars";
    is_fixed("> eslint .", error, "npm ERR! code ELIFECYCLE\nnpm ERR! errno 1").await;
}

#[tokio::test(start_paused = true)]
async fn pytest() {
    is_fixed("collected 40 items / 1 error", "E   assert 90 == 100", "1 failed in 2.1s").await;
}

#[tokio::test(start_paused = true)]
async fn go_test() {
    let (place, failed) = ("    cart_test.go:31: total = 90", "--- FAIL: TestTotal (0.00s)");
    is_fixed("ok  \tshop/tax", &format!("{failed}\n{place}"), "FAIL\nFAIL\tshop/cart").await;
    is_fixed("ok  \tshop/tax", &format!("=== RUN   TestTotal\n{place}\n{failed}"), "FAIL").await;
}

#[tokio::test(start_paused = true)]
async fn jest() {
    let noise = "PASS src/tax.test.js\n  console.error\n    Error: not wrapped in act(...)";
    is_fixed(noise, "FAIL src/cart.test.js\n  ● applies a code", "Tests: 1 failed").await;
}

#[tokio::test(start_paused = true)]
async fn gradle_kotlin() {
    let error = "e: /shop/Cart.kt: (12, 5): Unresolved reference: tax";
    is_fixed(
        "> Task :compileKotlin",
        error,
        &"\tat org.gradle.Step.run(Step.java:1)\n".repeat(300),
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn network() {
    for prefix in ["npm ERR!", "npm error"] {
        let output =
            format!("npm warn tarball integrity checksum failed\n…{prefix} code ECONNRESET");
        is_rerun_once(Job::failed("test", &job_log(&output))).await;
    }
}

#[tokio::test(start_paused = true)]
async fn lost_runner() {
    let notice = "The runner has received a shutdown signal.";
    let output = format!("…##[error]{notice}\n##[error]The operation was canceled.");
    is_rerun_once(Job::failed("test", &job_log(&output))).await;
    is_rerun_once(Job::ended("test", Conclusion::Failure).annotation(".github", 1, notice)).await;
}

#[tokio::test(start_paused = true)]
async fn missing_secret() {
    let (s, _) = Story::with_pr().await;
    let output = "Error: Input required and not supplied: token\n    \
                  at getInput (/actions/deploy/node_modules/@actions/core/lib/core.js:109:15)";

    s.fail_ci(&job_log(output)).await.is(ESCALATED);

    s.notice().has("not supplied: token");
    assert_eq!((s.runs(FixCi), s.repo.reruns().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn huge_log() {
    let (s, _) = Story::with_pr().await;
    let filler = format!("{}\n", "downloading ".repeat(80)).repeat(10_500);

    s.fail_ci(&job_log(&format!("{filler}{BROKEN}\n{filler}"))).await.is(ACTED);

    assert!(s.prompt().has(BROKEN).len() < 50_000);
}
