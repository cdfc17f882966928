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
