CREATE TABLE host_identity (id TEXT NOT NULL) STRICT;

INSERT INTO host_identity VALUES (lower(hex(randomblob(8))));

CREATE TABLE devices (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    name          TEXT NOT NULL,
    token_sha256  TEXT NOT NULL UNIQUE,
    pass_sha256   TEXT NOT NULL UNIQUE, -- a second token, which only fetches a file whose hash is known
    created_at    INTEGER NOT NULL,
    last_seen_at  INTEGER NOT NULL
) STRICT;

CREATE TABLE sign_in_links (
    code_sha256 TEXT PRIMARY KEY,
    made_by     INTEGER REFERENCES devices ON DELETE CASCADE,
    expires_at  INTEGER NOT NULL
) STRICT;

-- The conversation: what the owner wrote and what was said to them, in the order of their commits.
CREATE TABLE lines (
    position   INTEGER PRIMARY KEY AUTOINCREMENT,
    input_id   INTEGER REFERENCES inputs ON DELETE CASCADE,
    message_id INTEGER REFERENCES messages ON DELETE CASCADE
) STRICT;

CREATE INDEX lines_by_input ON lines (input_id) WHERE input_id IS NOT NULL;
CREATE INDEX lines_by_message ON lines (message_id) WHERE message_id IS NOT NULL;

CREATE TRIGGER line_for_input AFTER INSERT ON inputs WHEN new.origin = 'owner' AND new.session_id = 1
BEGIN
    INSERT INTO lines (input_id) VALUES (new.id);
END;

CREATE TRIGGER line_for_message AFTER INSERT ON messages
BEGIN
    INSERT INTO lines (message_id) VALUES (new.id);
END;

-- For the execution view.
CREATE INDEX entries_of_run ON entries (run_id);
CREATE INDEX compactions ON model_calls (session_id, started_at) WHERE purpose = 'compaction';

-- The event stream asks for the newest Run in the app, which may lie years back.
CREATE INDEX runs_by_route ON runs (session_id, route);

-- For the metrics, which are asked for too often to add up years of calls.
CREATE TABLE model_totals (
    model       TEXT PRIMARY KEY,
    calls       INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    dollars     REAL NOT NULL
) STRICT;

CREATE TRIGGER total_model_call AFTER INSERT ON model_calls BEGIN
    INSERT INTO model_totals
    VALUES (new.model, 1, new.input, new.cache_read, new.cache_write, new.output, coalesce(new.dollars, 0))
    ON CONFLICT (model) DO UPDATE SET
        calls = calls + 1, input = input + excluded.input, cache_read = cache_read + excluded.cache_read,
        cache_write = cache_write + excluded.cache_write, output = output + excluded.output,
        dollars = dollars + excluded.dollars;
END;
