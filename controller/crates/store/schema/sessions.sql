CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    title      TEXT NOT NULL,
    user_name  TEXT NOT NULL,
    -- Raised by whoever takes the session. Appends that carry an older one are refused.
    epoch      BIGINT NOT NULL,
    -- The controller process that took it last.
    holder     TEXT NOT NULL,
    status     TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    updated_ms BIGINT NOT NULL,
    -- The position up to which search knows it, and whether that is all since it last ended.
    indexed_to BIGINT NOT NULL DEFAULT 0,
    settled    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX sessions_by_activity ON sessions (updated_ms);

CREATE TABLE events (
    session  TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (session, position)
);

-- Output that is too long for its event, in parts, stored once however many targets gave it.
CREATE TABLE outputs (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    digest  TEXT NOT NULL,
    part    BIGINT NOT NULL,
    data    BYTES NOT NULL,
    PRIMARY KEY (session, digest, part)
);

CREATE TABLE jobs (
    id         TEXT NOT NULL,
    target     TEXT NOT NULL,
    session    TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    started_ms BIGINT NOT NULL,
    -- Zero until its end is known.
    ended_ms   BIGINT NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (id, target)
);
CREATE INDEX jobs_by_session ON jobs (session);
