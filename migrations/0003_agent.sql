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
CREATE INDEX runs_by_route ON runs (session_id, route); -- the newest Run in the app may lie years back

-- The part of a Session's requests that is not its transcript.
CREATE TABLE contexts (
    session_id INTEGER PRIMARY KEY REFERENCES sessions,
    version    INTEGER NOT NULL, -- counts changes, so that a copy in memory is known to be out of date
    head       TEXT NOT NULL
) STRICT;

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

-- Calls of the Bot's that are going on without it.
CREATE TABLE background_calls (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id        INTEGER NOT NULL REFERENCES runs,
    tool          TEXT NOT NULL,
    gated_call_id INTEGER REFERENCES gated_calls
) STRICT;

CREATE TABLE model_calls (
    id          INTEGER PRIMARY KEY,
    session_id  INTEGER NOT NULL, -- not a reference: what was spent stays spent when a Session is deleted
    run_id      INTEGER, -- NULL for a compaction between Runs
    origin      TEXT NOT NULL,
    origin_id   INTEGER,
    attended    INTEGER NOT NULL,
    purpose     TEXT NOT NULL,
    model       TEXT NOT NULL,
    started_at  INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    dollars     REAL -- NULL where the price is unknown
) STRICT;

CREATE INDEX model_calls_by_time ON model_calls (started_at);
CREATE INDEX model_calls_by_run ON model_calls (session_id, run_id);
CREATE INDEX compactions ON model_calls (session_id, started_at) WHERE purpose = 'compaction';

-- For the metrics, which are asked for too often to add up years of calls.
CREATE TABLE model_totals (
    model       TEXT PRIMARY KEY,
    calls       INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    dollars     REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER total_model_call AFTER INSERT ON model_calls
BEGIN
    INSERT INTO model_totals
    VALUES (new.model, 1, new.input, new.cache_read, new.cache_write, new.output, coalesce(new.dollars, 0))
    ON CONFLICT (model) DO UPDATE SET
        calls = calls + 1, input = input + excluded.input, cache_read = cache_read + excluded.cache_read,
        cache_write = cache_write + excluded.cache_write, output = output + excluded.output,
        dollars = dollars + excluded.dollars;
END;

-- Each card that offered to raise a day's cap. The card itself says whether the owner did.
CREATE TABLE cap_cards (
    card_id INTEGER PRIMARY KEY REFERENCES cards,
    cap     TEXT NOT NULL,
    day     INTEGER NOT NULL -- its start
) STRICT;
