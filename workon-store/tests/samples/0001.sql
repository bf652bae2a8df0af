-- What a store of format 1 may hold. Every later format must still read it.
INSERT INTO items VALUES ('eng-1', 'R_1', '@ITEM@');
INSERT INTO controls VALUES ('eng-1', 7, '{"owner":"ana","stopped":"by hand","resumes":2,"adoptions":1,"may_fix":true}');
INSERT INTO aliases VALUES ('ticket:ENG-1', 'eng-1');
INSERT INTO log VALUES ('eng-1', 1, '{"at":"2027-01-04T09:15:00Z","kind":"INFO","ticketUrl":null,"prUrl":null,"ticketRole":"in-review","prState":"draft","message":"opened"}');
INSERT INTO runs VALUES (1, 'eng-1', '"fix-ci"', 1799054100000000000, 0.25, 1000, 50);
INSERT INTO claims VALUES ('eng-1', 41, 0, 'elsewhere', 1, '1');
INSERT INTO named_values VALUES ('greeting', 'hello');
INSERT INTO documents VALUES ('note', 'a', 1, 'hello');
INSERT INTO inbox VALUES ('{"pr":["R_1",12]}', 3);
UPDATE counters SET last = 7 WHERE name = 'records';
UPDATE counters SET last = 1 WHERE name = 'runs';
UPDATE counters SET last = 41 WHERE name = 'claims';
UPDATE counters SET last = 3 WHERE name = 'inbox';
UPDATE counters SET last = 1 WHERE name = 'documents';
