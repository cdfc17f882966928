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
