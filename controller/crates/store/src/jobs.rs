use sqlx::{Row, any::AnyRow};

use crate::{
    OutputRow, Store, StoreError, after_prefix,
    sessions::descendants,
    statement::{Statement, sql},
};

/// A job on one target.
#[derive(Debug, Clone, PartialEq)]
pub struct JobRow {
    pub id: String,
    pub target: String,
    pub session: String,
    pub started_ms: i64,
    /// Zero until its end is known.
    pub ended_ms: i64,
    pub body: String,
}

#[derive(Debug, Clone, Copy)]
pub enum JobFilter<'a> {
    IdPrefix(&'a str),
    On {
        id: &'a str,
        target: &'a str,
    },
    /// With those of its sub-agents.
    Session(&'a str),
    /// Those that have not ended, or did after this time.
    AliveSince(i64),
}

impl JobRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            target: row.try_get("target")?,
            session: row.try_get("session")?,
            started_ms: row.try_get("started_ms")?,
            ended_ms: row.try_get("ended_ms")?,
            body: row.try_get("body")?,
        })
    }

    /// The first end to be recorded stands: whoever comes second finds only a tombstone on the worker.
    pub(crate) fn upsert(&self) -> Statement<'_> {
        sql("INSERT INTO jobs (id, target, session, started_ms, ended_ms, body) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (id, target) DO UPDATE SET ended_ms = $5, body = $6 WHERE jobs.ended_ms = 0")
        .bind(&self.id)
        .bind(&self.target)
        .bind(&self.session)
        .bind(self.started_ms)
        .bind(self.ended_ms)
        .bind(&self.body)
    }
}

impl Store {
    /// Oldest first.
    pub async fn jobs(&self, filter: JobFilter<'_>) -> Result<Vec<JobRow>, StoreError> {
        let query = match filter {
            JobFilter::IdPrefix(prefix) => {
                sql("SELECT * FROM jobs WHERE id >= $1 AND id < $2").bind(prefix).bind(after_prefix(prefix))
            }
            JobFilter::On { id, target } => {
                sql("SELECT * FROM jobs WHERE id = $1 AND target = $2").bind(id).bind(target)
            }
            JobFilter::Session(session) => {
                let [from, to] = descendants(session);
                let query = sql("SELECT * FROM jobs WHERE session = $1 OR (session > $2 AND session < $3)");
                query.bind(session).bind(from).bind(to)
            }
            JobFilter::AliveSince(ms) => sql("SELECT * FROM jobs WHERE ended_ms = 0 OR ended_ms > $1").bind(ms),
        };
        let mut rows = self.all(query, JobRow::read).await?;
        rows.sort_by(|a, b| (a.started_ms, &a.id, &a.target).cmp(&(b.started_ms, &b.id, &b.target)));
        Ok(rows)
    }

    /// Records a job's end with its output. It needs no lease, since jobs outlive their session's run.
    pub async fn end_job(&self, job: &JobRow, output: Option<&OutputRow>) -> Result<(), StoreError> {
        self.write(|mut transaction| {
            Box::pin(async move {
                job.upsert().run(&mut transaction).await?;
                if let Some(output) = output {
                    output.insert(&job.session, &mut transaction).await?;
                }
                Ok(())
            })
        })
        .await
    }
}
