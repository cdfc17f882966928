-- Times are milliseconds since the Unix epoch. Routes and bodies are JSON.

CREATE TABLE sessions (
    id                INTEGER PRIMARY KEY AUTOINCREMENT,
    kind              TEXT NOT NULL,
    parent_session_id INTEGER REFERENCES sessions,
    title             TEXT NOT NULL,
    created_at        INTEGER NOT NULL
) STRICT;

INSERT INTO sessions (id, kind, title, created_at) VALUES (1, 'bot', 'Bot', unixepoch() * 1000);

CREATE TABLE inputs (
    id         INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL REFERENCES sessions,
    origin     TEXT NOT NULL,
    origin_id  INTEGER,
    source_key TEXT UNIQUE,
    route      TEXT,
    wakes      INTEGER NOT NULL,
    body       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    held_until INTEGER, -- while its files are on their way
    run_id     INTEGER -- the Run that took it; NULL while it waits
) STRICT;

CREATE INDEX inputs_by_run ON inputs (run_id, session_id);
CREATE INDEX inputs_from_owner ON inputs (session_id, id) WHERE origin = 'owner';
CREATE INDEX inputs_held ON inputs (id) WHERE held_until IS NOT NULL;

-- What the owner writes after a held input, in the same chat, waits behind it.
CREATE VIEW waiting_inputs AS
SELECT * FROM inputs i WHERE run_id IS NULL AND NOT (origin = 'owner' AND EXISTS (
    SELECT 1 FROM inputs held INDEXED BY inputs_held
    WHERE held.held_until IS NOT NULL AND held.id <= i.id AND held.route = i.route));

CREATE TABLE entries (
    id         INTEGER PRIMARY KEY,
    session_id INTEGER NOT NULL REFERENCES sessions,
    run_id     INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    entry      TEXT NOT NULL
) STRICT;

CREATE INDEX entries_by_session ON entries (session_id, id);
CREATE INDEX entries_by_run ON entries (run_id);

-- Only an index: a row's id is its entry's.
CREATE VIRTUAL TABLE history USING fts5 (words, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2');

CREATE TABLE history_progress (last_entry INTEGER NOT NULL) STRICT;

INSERT INTO history_progress VALUES (0);

-- The ids of the newest entries are used again once those are deleted.
CREATE TRIGGER entry_leaves_history AFTER DELETE ON entries
BEGIN
    DELETE FROM history WHERE rowid = old.id;
    UPDATE history_progress SET last_entry = min(last_entry, (SELECT coalesce(max(id), 0) FROM entries));
END;
