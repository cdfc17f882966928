CREATE TABLE memory_changes (
    id         INTEGER PRIMARY KEY,
    file       TEXT NOT NULL,
    old_text   TEXT NOT NULL,
    new_text   TEXT NOT NULL,
    origin     TEXT NOT NULL,
    origin_id  INTEGER,
    run_id     INTEGER, -- NULL if the owner made it themselves
    created_at INTEGER NOT NULL
) STRICT;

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
