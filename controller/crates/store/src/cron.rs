//! Scheduled jobs and their runs. Every change names the revision that it was made to, so of two controllers
//! that claim one slot only the first succeeds.

use sqlx::{Row, any::AnyRow};

use crate::{
    Store, StoreError,
    statement::{Statement, sql},
};

pub struct CronJobRow {
    pub id: String,
    pub user: String,
    pub name: String,
    /// Zero for one that is not stored yet.
    pub revision: i64,
    /// Zero if no slot is coming.
    pub due_ms: i64,
    pub body: String,
}

pub struct CronRunRow {
    pub job: String,
    pub number: i64,
    pub revision: i64,
    /// Something is still to be done about it.
    pub open: bool,
    pub body: String,
}

impl CronJobRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        let (id, user, name) = (row.try_get("id")?, row.try_get("user_name")?, row.try_get("name")?);
        let (revision, due_ms, body) = (row.try_get("revision")?, row.try_get("due_ms")?, row.try_get("body")?);
        Ok(Self { id, user, name, revision, due_ms, body })
    }
}

impl CronRunRow {
    fn read(row: AnyRow) -> sqlx::Result<Self> {
        let (job, number, revision) = (row.try_get("job")?, row.try_get("number")?, row.try_get("revision")?);
        Ok(Self { job, number, revision, open: row.try_get::<i64, _>("open")? == 1, body: row.try_get("body")? })
    }

    fn bound_to(&self, text: &'static str) -> Statement<'_> {
        sql(text).bind(&self.job).bind(self.number).bind(self.revision).bind(i64::from(self.open)).bind(&self.body)
    }
}

impl Store {
    /// All jobs, or those with this id or name.
    pub async fn cron_jobs(&self, named: Option<&str>) -> Result<Vec<CronJobRow>, StoreError> {
        let select = sql("SELECT * FROM cron_jobs WHERE $1 IN ('', id, name) ORDER BY name, user_name");
        self.all(select.bind(named.unwrap_or_default()), CronJobRow::read).await
    }

    pub async fn due_cron_jobs(&self, now_ms: i64) -> Result<Vec<CronJobRow>, StoreError> {
        let select = sql("SELECT * FROM cron_jobs WHERE due_ms BETWEEN 1 AND $1 ORDER BY due_ms");
        self.all(select.bind(now_ms), CronJobRow::read).await
    }

    /// Writes a job together with new runs of it. Says no if it has changed since it was read, or its name is taken.
    pub async fn write_cron_job(&self, job: &CronJobRow, runs: &[CronRunRow]) -> Result<bool, StoreError> {
        let write = sql(match job.revision {
            0 => {
                "INSERT INTO cron_jobs (id, user_name, name, revision, due_ms, body) VALUES ($1, $2, $3, $4 + 1, $5, $6)"
            }
            _ => {
                "UPDATE cron_jobs SET user_name = $2, name = $3, revision = $4 + 1, due_ms = $5, body = $6
                 WHERE id = $1 AND revision = $4"
            }
        });
        let write =
            &write.bind(&job.id).bind(&job.user).bind(&job.name).bind(job.revision).bind(job.due_ms).bind(&job.body);
        let written = self.write(|mut transaction| {
            Box::pin(async move {
                if !write.run(&mut transaction).await? {
                    return Ok(false);
                }
                for run in runs {
                    let insert =
                        "INSERT INTO cron_runs (job, number, revision, open, body) VALUES ($1, $2, $3, $4, $5)";
                    run.bound_to(insert).run(&mut transaction).await?;
                }
                Ok(true)
            })
        });
        match written.await {
            // Only the constraint sees a name that another transaction is taking at this moment.
            Err(StoreError::Sql(sqlx::Error::Database(error))) if error.is_unique_violation() && runs.is_empty() => {
                Ok(false)
            }
            written => written,
        }
    }

    /// With its runs.
    pub async fn remove_cron_job(&self, id: &str) -> Result<(), StoreError> {
        self.change(sql("DELETE FROM cron_jobs WHERE id = $1").bind(id)).await.map(drop)
    }

    /// Says no if it has changed since it was read, or is gone.
    pub async fn write_cron_run(&self, run: &CronRunRow) -> Result<bool, StoreError> {
        let update = "UPDATE cron_runs SET revision = $3 + 1, open = $4, body = $5
                      WHERE job = $1 AND number = $2 AND revision = $3";
        self.change(run.bound_to(update)).await
    }

    /// Of every job, oldest first.
    pub async fn open_cron_runs(&self) -> Result<Vec<CronRunRow>, StoreError> {
        self.all(sql("SELECT * FROM cron_runs WHERE open = 1 ORDER BY job, number"), CronRunRow::read).await
    }

    /// The last runs with a number below `before`, newest first.
    pub async fn cron_runs(&self, job: &str, before: i64, count: u32) -> Result<Vec<CronRunRow>, StoreError> {
        let select = sql("SELECT * FROM cron_runs WHERE job = $1 AND number < $2 ORDER BY number DESC LIMIT $3");
        self.all(select.bind(job).bind(before).bind(count), CronRunRow::read).await
    }
}
