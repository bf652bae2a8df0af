CREATE TABLE workon_format (version BIGINT NOT NULL);
INSERT INTO workon_format VALUES (0);

-- The last number that each sequence gave out. Numbers are never reused.
CREATE TABLE counters (name TEXT PRIMARY KEY, last BIGINT NOT NULL);
INSERT INTO counters VALUES ('records', 0), ('runs', 0), ('claims', 0), ('inbox', 0), ('documents', 0);

CREATE TABLE items (id TEXT PRIMARY KEY, building TEXT, body TEXT NOT NULL);
CREATE INDEX items_by_building ON items (building) WHERE building IS NOT NULL;

-- Apart from the items, so that a switch rewrites no large row.
CREATE TABLE controls (item TEXT PRIMARY KEY, revision BIGINT NOT NULL, body TEXT NOT NULL);
CREATE INDEX controls_by_revision ON controls (revision);

CREATE TABLE aliases (alias TEXT PRIMARY KEY, item TEXT NOT NULL);
CREATE INDEX aliases_by_item ON aliases (item);

CREATE TABLE log (
    item TEXT NOT NULL,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (item, seq)
);

CREATE TABLE runs (
    seq BIGINT PRIMARY KEY,
    item TEXT NOT NULL,
    task TEXT NOT NULL,
    ended_ns BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL
);
CREATE INDEX runs_by_time ON runs (ended_ns, seq);
CREATE INDEX runs_by_item ON runs (item, ended_ns, seq);

-- A release deletes its row. `realm`, `pid` and `started` name the process that holds the claim.
CREATE TABLE claims (
    name TEXT PRIMARY KEY,
    epoch BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL,
    realm TEXT NOT NULL,
    pid BIGINT NOT NULL,
    started TEXT NOT NULL
);
CREATE INDEX claims_by_expiry ON claims (expires_ms);

CREATE TABLE named_values (name TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE documents (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    revision BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE INDEX documents_by_revision ON documents (kind, revision);

CREATE TABLE inbox (signal TEXT PRIMARY KEY, revision BIGINT NOT NULL);
CREATE INDEX inbox_by_revision ON inbox (revision);
