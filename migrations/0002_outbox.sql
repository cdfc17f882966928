CREATE TABLE messages (
    id          INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    key         TEXT UNIQUE,
    fingerprint TEXT,
    run_id      INTEGER,
    route       TEXT NOT NULL,
    text        TEXT NOT NULL,
    attachments TEXT NOT NULL,
    card_id     INTEGER REFERENCES cards,
    created_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX messages_by_run ON messages (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX messages_by_card ON messages (card_id) WHERE card_id IS NOT NULL;

CREATE TABLE deliveries (
    id             INTEGER PRIMARY KEY,
    message_id     INTEGER NOT NULL REFERENCES messages,
    position       INTEGER NOT NULL,
    channel        TEXT NOT NULL,
    chat           TEXT NOT NULL,
    thread         TEXT,
    part           TEXT, -- NULL until the channel has split the message
    state          TEXT NOT NULL,
    attempts       INTEGER NOT NULL DEFAULT 0,
    not_before     INTEGER NOT NULL DEFAULT 0,
    platform_id    TEXT, -- this and the next two are the receipt
    platform_order INTEGER,
    shown_at       INTEGER,
    trouble        TEXT,
    redraws        INTEGER NOT NULL DEFAULT 0,
    UNIQUE (message_id, position)
) STRICT;

CREATE INDEX deliveries_pending ON deliveries (channel, chat, message_id, position) WHERE state IN ('queued', 'sending');
CREATE INDEX deliveries_undelivered ON deliveries (state) WHERE state != 'delivered';
CREATE INDEX deliveries_in_order ON deliveries (channel, chat, platform_order) WHERE platform_order IS NOT NULL;
CREATE INDEX deliveries_by_receipt ON deliveries (channel, chat, platform_id) WHERE platform_id IS NOT NULL;
CREATE INDEX deliveries_to_redraw ON deliveries (state) WHERE redraws > 0;

CREATE VIEW parts AS
SELECT *, position = (SELECT max(position) FROM deliveries WHERE message_id = d.message_id) AS is_last FROM deliveries d;

CREATE TABLE cards (
    id          INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    code        TEXT NOT NULL,
    message_id  INTEGER NOT NULL REFERENCES messages,
    route       TEXT NOT NULL,
    choices     TEXT NOT NULL,
    session_id  INTEGER REFERENCES sessions,
    edits       INTEGER REFERENCES cards,
    expires_at  INTEGER,
    state       TEXT NOT NULL,
    answer      TEXT,
    answered_on TEXT,
    outcome     TEXT
) STRICT;

CREATE INDEX cards_open ON cards (expires_at) WHERE state = 'open';
CREATE INDEX cards_by_code ON cards (code);

CREATE TABLE sign_ins (
    card_id INTEGER PRIMARY KEY REFERENCES cards,
    server  TEXT NOT NULL,
    state   TEXT NOT NULL UNIQUE,
    pending TEXT,
    reply   TEXT
) STRICT;
