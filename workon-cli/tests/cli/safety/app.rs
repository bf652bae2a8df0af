//! Signed in as a GitHub App.

use std::{thread, time::Duration};

use aws_lc_rs::{
    encoding::AsDer as _,
    rsa::{KeyPair, KeySize},
};

use super::*;
use crate::harness::Running;

#[test]
fn a_token_that_expires_during_a_run_is_renewed_and_is_kept_nowhere() {
    let (rig, lifetime) = (rig(), Duration::from_secs(1));
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap();
    let key = pem::encode(&pem::Pem::new("PRIVATE KEY", key.as_ref()));
    let key_file = rig.write("app.pem", &key);
    rig.configure(&format!("github = {{ app_id = 42, private_key_file = {key_file:?} }}"));
    let wait = r#"until [ -e "$here/go" ]; do sleep 0.05; done"#;
    rig.agent_on("implement", &format!(r#"env; echo "$request"; {wait}; usual"#));
    let app = rig.server.app();
    app.set_lifetime(lifetime);
    let mut run = Running::start(rig.command(START).env_remove("GH_TOKEN"));
    run.until("the agent", || !rig.agent_runs().is_empty());

    app.set_lifetime(Duration::from_hours(1));
    thread::sleep(2 * lifetime);
    app.expire();
    rig.write("agent/go", "");

    let output = run.wait().ok();
    assert_eq!(pushed(&rig)["workENG-1.txt"], "implement\n");
    assert_eq!(rig.agent_runs(), ["implement"]);
    assert!(rig.server.traffic().exchanges().iter().all(|it| it.status != 401));
    let left = everything_in(&rig.path("state")) + &output.to_string();
    assert!(left.contains("WORKON_RUN="), "the agent's environment is in its transcript");
    let secrets = app.tokens().into_iter().chain(key.lines().nth(5).map(String::from));
    secrets.for_each(|secret| assert!(!left.contains(&secret), "{secret}"));
    assert!(!left.contains("[redacted]"), "a secret came as far as the redactor");
}
