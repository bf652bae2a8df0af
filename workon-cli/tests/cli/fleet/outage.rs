//! A node that cannot reach its database.

use std::fs;

use rustix::process::{Pid, Signal, test_kill_process};
use workon_github::webhook::{EVENT_HEADER, SIGNATURE_HEADER};

use super::{Fleet, Node, WEBHOOK_SECRET};

/// It notes its process id, and works until it is told to finish.
const AGENT: &str = "echo $$ >$here/new; mv $here/new $here/pid
    until [ -f $here/finish ]; do sleep 0.1; done; usual";

fn webhook(fleet: &Fleet, node: &Node) -> u16 {
    let body = r#"{"ref":"refs/heads/main","repository":{"id":1,"node_id":"R_1"}}"#;
    let signature = workon_http::sign(&WEBHOOK_SECRET.into(), body.as_bytes());
    fleet.send(|http| {
        let post = http.post(format!("{}/webhooks/github", node.url)).body(body);
        post.header(EVENT_HEADER, "push").header(SIGNATURE_HEADER, format!("sha256={signature}"))
    })
}

/// A node whose agent is at work when the database goes, and that agent.
fn cut_off(fleet: &Fleet) -> (Node, Pid) {
    fleet.rig.agent_on("implement", AGENT).world.ticket("Add a code").label("workon");
    let (mut node, pid) = (fleet.serve("a"), fleet.rig.path("agent/pid"));
    node.process.until("the agent", || pid.exists());
    assert_eq!(webhook(fleet, &node), 200);
    fleet.postgres.crash().unwrap();
    fleet.await_health(&mut node, 503);
    assert_eq!(webhook(fleet, &node), 503);
    (node, Pid::from_raw(fs::read_to_string(pid).unwrap().trim().parse().unwrap()).unwrap())
}

fn recover(fleet: &Fleet, mut node: Node) {
    let world = &fleet.rig.world;
    assert_eq!((world.repo().pushes().len(), world.repo().prs().len()), (0, 0));
    fleet.postgres.resume().unwrap();
    fleet.await_health(&mut node, 200);
    assert_eq!(webhook(fleet, &node), 200);
    node.process.until("the pull request", || world.tickets()[0].state() == "In Review");
    node.process.end_with(Signal::TERM).ok();
}

#[test]
#[ignore = "needs Postgres"]
fn a_short_outage_costs_no_agent_run() {
    let fleet = Fleet::new();
    let (mut node, agent) = cut_off(&fleet);
    fleet.rig.write("agent/finish", "");
    node.process.until("the agent's verdict", || test_kill_process(agent).is_err());
    recover(&fleet, node);
    assert_eq!(fleet.rig.agent_runs(), ["implement"]);
}

#[test]
#[ignore = "needs Postgres"]
fn a_long_outage_ends_the_agent() {
    let fleet = Fleet::new();
    let (mut node, agent) = cut_off(&fleet);
    node.process.until("the agent to be ended", || test_kill_process(agent).is_err());
    fleet.rig.write("agent/finish", "");
    recover(&fleet, node);
    assert_eq!(fleet.rig.agent_runs(), ["implement", "implement"]);
}
