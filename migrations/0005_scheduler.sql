CREATE TABLE schedules (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    spec        TEXT NOT NULL,
    state       TEXT NOT NULL,
    next_run_at INTEGER, -- NULL unless it is active
    failures    INTEGER NOT NULL DEFAULT 0, -- in a row
    seen        TEXT, -- the result of its check that the next is compared with
    created_at  INTEGER NOT NULL
) STRICT;

CREATE INDEX schedules_due ON schedules (next_run_at) WHERE next_run_at IS NOT NULL;
CREATE INDEX schedules_by_state ON schedules (state);

CREATE TABLE firings (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    schedule_id INTEGER NOT NULL REFERENCES schedules,
    due_at      INTEGER, -- NULL if it was asked for
    fired_at    INTEGER NOT NULL,
    missed      INTEGER NOT NULL,
    skipped     INTEGER NOT NULL DEFAULT 0,
    state       TEXT NOT NULL,
    trouble     TEXT,
    found       TEXT, -- a changed result, which becomes `seen` once the Bot has dealt with it
    input_id    INTEGER,
    runs        TEXT NOT NULL DEFAULT '[]',
    UNIQUE (schedule_id, due_at)
) STRICT;

CREATE INDEX firings_by_schedule ON firings (schedule_id, id);
CREATE INDEX firings_to_check ON firings (id) WHERE state IN ('queued', 'checking');

CREATE TABLE owner_zone (
    configured TEXT NOT NULL,
    chosen     TEXT -- in conversation
) STRICT;

INSERT INTO owner_zone (configured) VALUES ('UTC');
