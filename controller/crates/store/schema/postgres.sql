-- The index has no positions, which PostgreSQL keeps only for a text's start, and only the start of a long word.
-- It finds candidates, and phrases are then looked for in `words`.
CREATE TABLE message_words (
    rowid BIGINT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    words TEXT NOT NULL,
    terms TSVECTOR GENERATED ALWAYS AS (array_to_tsvector(string_to_array(words, ' ')::varchar(64)[]::text[])) STORED
);
CREATE INDEX message_words_by_term ON message_words USING gin (terms);

CREATE INDEX sessions_running ON sessions (holder) WHERE status = 'running';

-- The number of each writer's last transaction, by which it learns the fate of a commit that got no answer.
CREATE TABLE writers (
    id           BIGINT PRIMARY KEY,
    transactions BIGINT NOT NULL,
    seen         TIMESTAMPTZ NOT NULL DEFAULT now()
);

-- One row: what a profile has in `posel.key`, encrypted with the cluster's key.
CREATE TABLE sealing_key (
    id     BIGINT PRIMARY KEY,
    sealed TEXT NOT NULL
);

-- The digest of the history that this database began as, if it did.
CREATE TABLE imports (
    digest TEXT NOT NULL
);
