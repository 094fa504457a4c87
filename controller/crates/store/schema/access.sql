CREATE TABLE tokens (
    name       TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    -- Its role and limits.
    body       TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL
);

-- A row for each call. It refers to no other table, so deleting a session leaves it.
CREATE TABLE audit (
    time_ms   BIGINT NOT NULL,
    session   TEXT NOT NULL,
    position  BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    body      TEXT NOT NULL,
    -- Empty until the call has ended.
    results   TEXT NOT NULL,
    PRIMARY KEY (time_ms, session, position)
);
