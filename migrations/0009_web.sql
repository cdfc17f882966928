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
