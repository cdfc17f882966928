CREATE TABLE paired_owners (
    channel   TEXT PRIMARY KEY,
    user_id   TEXT NOT NULL,
    paired_at INTEGER NOT NULL
) STRICT;

-- The private chat with the owner, on a platform whose history must be read for what was missed.
CREATE TABLE owner_chats (
    channel TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    chat    TEXT NOT NULL,
    cursor  INTEGER NOT NULL -- nothing up to this place in the chat has been missed
) STRICT;

-- A row exists only while connecting fails.
CREATE TABLE reconnects (
    channel     TEXT PRIMARY KEY,
    credentials TEXT NOT NULL, -- a digest: new ones are tried at once
    failures    INTEGER NOT NULL,
    not_before  INTEGER NOT NULL,
    needs_login INTEGER NOT NULL,
    detail      TEXT NOT NULL
) STRICT;

-- The files of held inputs. An input's rows go when it is released.
CREATE TABLE downloads (
    id       INTEGER PRIMARY KEY,
    input_id INTEGER NOT NULL REFERENCES inputs,
    album    TEXT,
    file     TEXT NOT NULL,
    starts   INTEGER NOT NULL DEFAULT 0,
    done     INTEGER NOT NULL DEFAULT 0
) STRICT;
