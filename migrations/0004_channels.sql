CREATE TABLE paired_owners (
    channel   TEXT PRIMARY KEY,
    user_id   TEXT NOT NULL,
    paired_at INTEGER NOT NULL
) STRICT;
