-- What a store of format 1 may hold. Every later format must still read it.
INSERT INTO items VALUES ('eng-1', 'R_1', '{
 "id": "eng-1",
 "names": [
  "pr-id:R_1#1",
  "pr:acme/shop#1",
  "ticket-id:11111111-0000-4000-8000-000000000000",
  "ticket:ENG-1"
 ],
 "building": "R_1",
 "building_since": "2027-01-04T09:00:00Z",
 "phase": "watch",
 "setup": {
  "asked_at": "2027-01-04T09:00:00Z",
  "named": false,
  "claiming": true,
  "claimed": true,
  "proposal": null,
  "remaining": null,
  "attached": true,
  "labelled": true,
  "invited": true,
  "in_review": true
 },
 "ticket": {
  "key": "ENG-1",
  "id": "11111111-0000-4000-8000-000000000000",
  "url": "https://linear.app/acme/issue/ENG-1",
  "title": "Add discount codes",
  "role": "in-review",
  "holder": {
   "user": "caa3e984-0000-4000-8000-e897df4fc0e4"
  },
  "untold": null
 },
 "repo": {
  "id": "R_1",
  "slug": "acme/shop",
  "clone_url": "https://github.example/acme/shop.git",
  "default_branch": "main"
 },
 "account": {
  "login": "robot",
  "bot": false
 },
 "repo_names": [
  "acme/shop"
 ],
 "branch": "feat/add-discount-codes-eng-1",
 "base": "main",
 "pr": {
  "at": {
   "repo": "acme/shop",
   "number": 1
  },
  "url": "https://github.example/acme/shop/pull/1",
  "title": "Add discount codes",
  "status": "draft",
  "ours": true,
  "head": {
   "sha": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
   "change": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
   "first_seen": "2027-01-04T09:00:00Z",
   "had_checks": true,
   "earlier_had_checks": true,
   "pending_since": null,
   "rerun_awaited_since": null
  },
  "quiet_since": "2027-01-04T09:00:00Z",
  "converged": false,
  "watermark": {
   "handled": {
    "issue:5000000003": [
     "2027-01-04T09:00:00Z",
     null
    ],
    "review:5000000001": [
     "2027-01-04T09:00:00Z",
     null
    ]
   },
   "imported": null
  },
  "probe": null,
  "glance": {
   "head": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
   "checks": [
    {
     "state": "failed",
     "name": "test",
     "url": "https://github.example/acme/shop/runs/5000000003"
    }
   ],
   "more_checks": 0,
   "feedback": [],
   "more_feedback": 0
  },
  "red_on_base": [],
  "review": {
   "mode": "team",
   "stage": "private_review_requested",
   "gates": [
    {
     "number": 1,
     "gate": "ci",
     "holds": false
    },
    {
     "number": 2,
     "gate": "conflicts",
     "holds": true
    },
    {
     "number": 3,
     "gate": "annotations",
     "holds": true
    },
    {
     "number": 4,
     "gate": "comments",
     "holds": true
    },
    {
     "number": 5,
     "gate": "threads",
     "holds": true
    },
    {
     "number": 6,
     "gate": "approval",
     "holds": false
    },
    {
     "number": 7,
     "gate": "team_approval",
     "holds": true
    }
   ],
   "awaiting": [
    "ana"
   ],
   "wants_go_ahead": true,
   "subject": {
    "head": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
    "base": "c3afe7d8858b43aa55d7f08c",
    "retarget": null,
    "since": "2027-01-04T09:00:00Z"
   },
   "merges": {},
   "spent": [
    "+1 5000000002 2027-01-04 09:00:00 UTC"
   ],
   "closed_round": 5000000002,
   "team_asked": false,
   "objected": false,
   "ticket_go_ahead": null,
   "copilot": null,
   "copilot_refused": false,
   "in_review": true,
   "notes": [
    "e858e54df7ab4116f0ff2a55",
    []
   ],
   "absorbed": false
  }
 },
 "former_prs": [],
 "worktree": {
  "path": "/sim/worktrees/eng-1",
  "provisioned": null,
  "vacated": false
 },
 "node": null,
 "stranded": [],
 "imported_worktree": null,
 "parked": [],
 "leftovers": null,
 "job": {
  "work": {
   "fix_ci": {
    "checks": [
     "test"
    ]
   }
  },
  "subject": "699b01f3ae9cd6c00df8b8ed",
  "start": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
  "expected": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
  "stage": {
   "pushing": {
    "verdict": {
     "summary": "Made the change.",
     "title": null,
     "commit_message": null,
     "replies": [],
     "remaining": null
    },
    "commit": "a370ffcbc2f7cabb6860a6cdfef3360f7b307b73",
    "own_commit": "a370ffcbc2f7cabb6860a6cdfef3360f7b307b73",
    "verified": "a370ffcbc2f7cabb6860a6cdfef3360f7b307b73",
    "repairs": 0,
    "catch_ups": 0
   }
  }
 },
 "budgets": {
  "runs": 3,
  "usd": 0.30000000000000004,
  "ci_fixes": 1,
  "restored_at": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
  "bot_rounds": 0,
  "passed_over": {},
  "conflict": null,
  "reruns": [],
  "extra_rerun": false,
  "imported_rerun": null,
  "evictions": 0,
  "dequeued": null,
  "requeued": null,
  "agent_failures": {},
  "errors": 1
 },
 "blocks": {
  "error_escalated": {
   "summary": "handling `pr-ci-failure` failed: `the push was declined: commits must be signed`",
   "head": "6ee2903b9360b62e87c4d3531a9ba174202002ae",
   "subject": "6d8c262f035b99e634f1f4d7",
   "fingerprint": null,
   "mark": {
    "last_answer": null,
    "wording": "5967c3943c41854abd6b5c78"
   },
   "unsent": null
  }
 },
 "parking": null,
 "guidance": {},
 "memory": "run-3",
 "usage": {
  "usd": 0.30000000000000004,
  "input_tokens": 30000,
  "output_tokens": 3000
 },
 "said": [],
 "last_event": {
  "kind": "pr-ci-failure",
  "ts": "2027-01-04T09:00:00.000Z"
 },
 "attention": {
  "wait": "time",
  "note": "handling `pr-ci-failure` failed: `the push was declined: commits must be signed`",
  "logged": null,
  "due": "2027-01-04T09:10:00Z",
  "pulse": {
   "updated_at": "2027-01-04T09:00:00Z",
   "fresh": true,
   "digest": "2fdc325a8b64ce5e1d3c1dd1",
   "mergeable": "clean",
   "must_update": false
  },
  "base_tip": "f97b8146e93ac73f4756e8dde8e8ed52ddf02dd2",
  "base_interest": "conflicts",
  "checks_unsettled": false
 },
 "resumes": 0,
 "adoptions": 0
}');
INSERT INTO controls VALUES ('eng-1', 7, '{"owner":"ana","stopped":"by hand","resumes":2,"adoptions":1,"may_fix":true}');
INSERT INTO aliases VALUES ('ticket:ENG-1', 'eng-1');
INSERT INTO log VALUES ('eng-1', 1, '{"at":"2027-01-04T09:15:00Z","kind":"INFO","ticketUrl":null,"prUrl":null,"ticketRole":"in-review","prState":"draft","message":"opened"}');
INSERT INTO runs VALUES (1, 'eng-1', '"fix-ci"', 1799054100000000000, 0.25, 1000, 50);
INSERT INTO claims VALUES ('eng-1', 41, 0, 'elsewhere', 1, '1');
INSERT INTO named_values VALUES ('greeting', 'hello');
INSERT INTO documents VALUES ('note', 'a', 1, 'hello');
INSERT INTO documents VALUES ('wait', '62fe90f2d9bb18f2', 2, '{"id":"62fe90f2d9bb18f2-1a2dfed4e68","owner":"default","pr":{"number":1,"repo":"acme/shop"},"question":{"deadline":"2027-01-04T15:00:01Z","head":"ba7b9314134c4c36783396e3a8fe9218d009cd44","since":"2027-01-04T09:00:01Z","source":"checks"},"repo":"R_1","route":"chat","state":{"waiting":{"again":null,"outstanding":1,"tally":{"base":"main","failed":0,"head":"ba7b9314134c4c36783396e3a8fe9218d009cd44","open":true,"passed":0,"queued":false,"running":1},"was_queued":false}},"summary":"Merge it."}');
INSERT INTO documents VALUES ('projects', 'default', 3, '{"injected":[],"projects":{"37cf43a2-0000-4000-8000-309aa0ba9dad":{"cursor":"5000000002","log":[],"missing":false,"project":{"milestones":[{"goal":"A shopper can pay.","id":"09455b53-0000-4000-8000-80463828af30","name":"Alpha"},{"goal":"","id":"35032df3-0000-4000-8000-ebb0d40fa74b","name":"Beta"}],"name":{"id":"37cf43a2-0000-4000-8000-309aa0ba9dad","name":"Checkout","slug":"309aa0ba9dad","url":"https://linear.app/acme/project/checkout-309aa0ba9dad"}},"reviews":{},"said":[]}}}');
INSERT INTO inbox VALUES ('{"pr":["R_1",12]}', 3);
UPDATE counters SET last = 7 WHERE name = 'records';
UPDATE counters SET last = 1 WHERE name = 'runs';
UPDATE counters SET last = 41 WHERE name = 'claims';
UPDATE counters SET last = 3 WHERE name = 'inbox';
UPDATE counters SET last = 3 WHERE name = 'documents';
