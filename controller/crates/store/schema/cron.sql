CREATE TABLE cron_jobs (
    id        TEXT PRIMARY KEY,
    user_name TEXT NOT NULL,
    name      TEXT NOT NULL,
    -- Raised by every change. One that was made to an older revision is refused.
    revision  BIGINT NOT NULL,
    -- Its next slot; zero while it is paused, and once it has no more.
    due_ms    BIGINT NOT NULL,
    body      TEXT NOT NULL,
    UNIQUE (user_name, name)
);

CREATE TABLE cron_runs (
    job      TEXT NOT NULL REFERENCES cron_jobs ON DELETE CASCADE,
    number   BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    -- One until it has ended and its webhook has been dealt with.
    open     BIGINT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (job, number)
);
CREATE INDEX cron_runs_open ON cron_runs (job, number) WHERE open = 1;
