-- The conversation that an ACP agent keeps for a worker, so that a later Run can resume it.
CREATE TABLE acp_sessions (
    worker_id INTEGER PRIMARY KEY REFERENCES workers,
    session   TEXT NOT NULL,
    dollars   REAL NOT NULL -- the running total that the agent last gave
) STRICT;
