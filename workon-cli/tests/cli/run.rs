//! `workon run`, from a ticket to its merge.

use std::process::Command;

use crate::harness::{Output, Rig, Running};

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

#[test]
fn ctrl_c_ends_the_agent_and_the_same_command_carries_on() {
    let rig = Rig::new();
    let ticket = rig.world.ticket("Add discount codes");
    rig.agent_on("implement", "sleep 600");
    let mut run = rig.start(&["run", "ENG-1"]);
    run.until("the agent", || !rig.agent_runs().is_empty());

    let output = run.interrupt();

    assert_eq!(output.code, Some(130), "{output}");
    assert_eq!(output.stdout, "ENG-1: interrupted; the same command carries on\n");
    assert!(rig.world.repo().pushes().is_empty());

    let mut run = rig.agent_on("implement", "usual").start(&["run", "ENG-1"]);
    run.until("the review", || ticket.state() == "In Review");
    rig.world.repo().pr(1).merge();
    run.wait().ok();
    assert_eq!((rig.agent_runs().len(), rig.world.repo().prs().len()), (2, 1));
    assert_eq!(ticket.history(), ["Todo", "In Progress", "In Review", "Delivered"]);
}

/// With no config at all it would call the real services, so this one names only them and the agent.
#[test]
fn inside_a_clone_the_ticket_goes_to_its_origin() {
    let rig = Rig::new();
    rig.configure("repo = []");
    let (ticket, site) = (rig.world.ticket("Add a banner"), rig.world.add_repo("acme/site"));
    let origin = format!("{}/acme/site.git", rig.server.github_url());
    for args in [&["init", "clone"][..], &["-C", "clone", "remote", "add", "origin", &origin]] {
        Output::of(Command::new("git").args(args).current_dir(rig.path(""))).ok();
    }

    let mut run = Running::start(rig.command(&["run", "ENG-1"]).current_dir(rig.path("clone")));

    run.until("the review", || ticket.state() == "In Review");
    site.pr(1).close();
    let output = run.wait();
    assert_eq!(output.code, Some(1), "{output}");
    assert_eq!(output.stdout, format!("{}: closed without merging\n", site.pr(1).facts().url));
    assert_eq!(rig.path("clone").read_dir().unwrap().count(), 1, "the user's clone was changed");
}
