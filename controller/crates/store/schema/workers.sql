-- One row, made when it is first needed.
CREATE TABLE authority (
    id          BIGINT PRIMARY KEY,
    certificate TEXT NOT NULL,
    private_key TEXT NOT NULL
);

CREATE TABLE join_tokens (
    hash       TEXT PRIMARY KEY,
    -- The names and labels that it allows.
    body       TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL
);

CREATE TABLE workers (
    name        TEXT PRIMARY KEY,
    -- Of its public key.
    fingerprint TEXT NOT NULL,
    labels      TEXT NOT NULL,
    joined_ms   BIGINT NOT NULL,
    -- Zero unless it has been revoked. The row stays, so that earlier tokens cannot bring the name back.
    revoked_ms  BIGINT NOT NULL
);

-- The worker on which a person last ran something, for each container or sandbox that sessions share.
CREATE TABLE visits (
    user_name   TEXT NOT NULL,
    target      TEXT NOT NULL,
    incarnation TEXT NOT NULL,
    PRIMARY KEY (user_name, target)
);
