//! `workon run`, from a ticket to its merge.

use crate::harness::Rig;

#[test]
fn a_ticket_becomes_a_reviewed_and_merged_pull_request() {
    let rig = Rig::new();
    let ticket = rig.world.ticket("Add discount codes");
    let mut run = rig.start(&["run", "eng-1"]);

    run.until("the review", || ticket.state() == "In Review");
    let pr = rig.world.repo().pr(1);
    let thread = pr.thread("ana", "This can overflow.");
    run.until("the reply", || !thread.our_replies().is_empty());
    pr.merge();

    let output = run.wait().ok();
    assert_eq!(output.stdout, format!("{}: merged\n", pr.facts().url));
    assert_eq!(rig.agent_runs(), ["implement", "address-feedback"]);
    assert_eq!(pr.repo().files(&pr.head())["workENG-1.txt"], "implement\naddress-feedback\n");
    assert_eq!(ticket.history(), ["Todo", "In Progress", "In Review", "Delivered"]);
}
