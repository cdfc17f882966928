CREATE TABLE messages (
    id          INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    key         TEXT UNIQUE,
    fingerprint TEXT,
    run_id      INTEGER,
    route       TEXT NOT NULL,
    text        TEXT NOT NULL,
    buttons     TEXT NOT NULL,
    pressed     INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX messages_by_run ON messages (run_id) WHERE run_id IS NOT NULL;

CREATE TABLE deliveries (
    id          INTEGER PRIMARY KEY,
    message_id  INTEGER NOT NULL REFERENCES messages,
    position    INTEGER NOT NULL,
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    thread      TEXT,
    part        TEXT, -- NULL until the channel has split the message
    state       TEXT NOT NULL,
    attempts    INTEGER NOT NULL DEFAULT 0,
    not_before  INTEGER NOT NULL DEFAULT 0,
    platform_id TEXT, -- the receipt
    trouble     TEXT,
    UNIQUE (message_id, position)
) STRICT;

CREATE INDEX deliveries_pending ON deliveries (channel, chat, message_id, position) WHERE state IN ('queued', 'sending');
CREATE INDEX deliveries_undelivered ON deliveries (state) WHERE state != 'delivered';
