CREATE TABLE workers (
    id             INTEGER PRIMARY KEY REFERENCES sessions,
    brief          TEXT NOT NULL,
    profile_name   TEXT NOT NULL,
    profile        TEXT NOT NULL, -- as it stood when the worker was made
    tools          TEXT NOT NULL,
    verify         TEXT,
    continued_from INTEGER REFERENCES workers,
    state          TEXT NOT NULL,
    route          TEXT NOT NULL,
    site           TEXT,          -- NULL for the workspace
    instructions   TEXT,          -- NULL until its folder has been prepared
    ending         TEXT,          -- set while a report is owed
    gatherings     INTEGER NOT NULL DEFAULT 0,
    closing        TEXT,
    reworks        INTEGER NOT NULL DEFAULT 0,
    heard          INTEGER NOT NULL DEFAULT 0,
    archived       INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX workers_by_state ON workers (state);
CREATE INDEX workers_continuing ON workers (continued_from) WHERE continued_from IS NOT NULL;
CREATE INDEX workers_listed ON workers (archived, state IN ('idle', 'closed'), id DESC);
CREATE INDEX workers_with_sites ON workers (id) WHERE site IS NOT NULL;

CREATE VIEW worker_sessions AS
SELECT workers.*, parent_session_id, title, created_at FROM workers JOIN sessions USING (id) WHERE state != 'deleted';

CREATE TABLE reports (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    worker_id  INTEGER NOT NULL REFERENCES workers,
    ending     TEXT NOT NULL,
    evidence   TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

CREATE INDEX reports_by_worker ON reports (worker_id, id);

-- The conversation that an ACP agent keeps for a worker, so that a later Run can resume it.
CREATE TABLE acp_sessions (
    worker_id INTEGER PRIMARY KEY REFERENCES workers,
    session   TEXT NOT NULL,
    dollars   REAL NOT NULL -- the running total that the agent last gave
) STRICT;
