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
CREATE INDEX model_calls_by_origin ON model_calls (origin, origin_id) WHERE origin_id IS NOT NULL;

-- Each card that offered to raise a day's cap. The card itself says whether the owner did.
CREATE TABLE cap_cards (
    card_id INTEGER PRIMARY KEY REFERENCES cards,
    cap     TEXT NOT NULL,
    day     INTEGER NOT NULL -- its start
) STRICT;

-- The part of a Session's requests that is not its transcript.
CREATE TABLE contexts (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    version    INTEGER NOT NULL, -- counts changes, so that a copy in memory is known to be out of date
    head       TEXT NOT NULL
) STRICT;
