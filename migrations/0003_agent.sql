CREATE TABLE runs (
    id         INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL REFERENCES sessions,
    origin     TEXT NOT NULL,
    origin_id  INTEGER,
    route      TEXT NOT NULL,
    progress   TEXT NOT NULL,
    live       INTEGER NOT NULL DEFAULT 1, -- still set at start-up: the Run died with the Host
    deaths     INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    outcome    TEXT
) STRICT;

CREATE UNIQUE INDEX runs_open ON runs (session_id) WHERE outcome IS NULL;
CREATE INDEX runs_by_session ON runs (session_id, id);

CREATE TABLE gated_calls (
    id         INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL REFERENCES sessions,
    run_id     INTEGER NOT NULL REFERENCES runs,
    origin     TEXT NOT NULL,
    asker      TEXT,
    tool       TEXT NOT NULL,
    arguments  TEXT NOT NULL,
    proposal   TEXT NOT NULL,
    card_id    INTEGER UNIQUE REFERENCES cards,
    decided_by TEXT, -- the rule or grant, where there is no card
    claimed    INTEGER NOT NULL DEFAULT 0, -- a Run has taken the card's answer
    outcome    TEXT,
    created_at INTEGER NOT NULL
) STRICT;

CREATE INDEX gated_calls_by_session ON gated_calls (session_id, id);

CREATE TABLE grants (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    holder     TEXT NOT NULL,
    permission TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (holder, permission)
) STRICT;
