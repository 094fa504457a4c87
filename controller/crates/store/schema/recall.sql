CREATE TABLE notebooks (
    user_name TEXT NOT NULL,
    target    TEXT NOT NULL,
    revision  BIGINT NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (user_name, target)
);

-- The calls that have changed a notebook, so that a resumed one does not do so again.
CREATE TABLE notebook_calls (
    session  TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    PRIMARY KEY (session, position)
);

-- The events that search knows. Their words are in an index of the database's own kind.
CREATE TABLE messages (
    id        INTEGER PRIMARY KEY,
    session   TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position  BIGINT NOT NULL,
    user_name TEXT NOT NULL,
    role      TEXT NOT NULL,
    time_ms   BIGINT NOT NULL,
    UNIQUE (session, position)
);
CREATE INDEX sessions_to_index ON sessions (created_ms)
    WHERE settled = 0 AND kind IN ('agent', 'cron', 'exec');
