-- URLs that stood in a search hit or a fetched page.
CREATE TABLE seen_urls (
    id  INTEGER PRIMARY KEY,
    url TEXT NOT NULL UNIQUE
) STRICT;

-- Each MCP server's tools as last listed, so that a search starts nothing.
CREATE TABLE mcp_lists (
    server    TEXT PRIMARY KEY,
    identity  TEXT NOT NULL, -- a digest of the settings that they were listed with
    tools     TEXT NOT NULL,
    listed_at INTEGER NOT NULL
) STRICT;

CREATE TABLE mcp_logins (
    server      TEXT PRIMARY KEY,
    url         TEXT NOT NULL,
    client      TEXT NOT NULL,
    credentials TEXT NOT NULL
) STRICT;

-- A browser is the owner's while its card is open.
CREATE TABLE hand_offs (
    server  TEXT PRIMARY KEY,
    card_id INTEGER NOT NULL REFERENCES cards
) STRICT;
