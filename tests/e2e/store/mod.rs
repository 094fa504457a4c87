//! The store's own tests. They are here because they need a PostgreSQL.

mod journal;
mod postgres;
mod races;
mod search;

use posel_store::{DatabaseUrl, Lease, SessionRow, Store, Write};
use posel_tests::Postgres;
use tempfile::TempDir;

/// Runs each of these functions on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn sqlite() {
                super::$name(&crate::store::Place::File(tempfile::tempdir().unwrap())).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$name(&crate::store::Place::Server(Box::new(posel_tests::Postgres::start()))).await;
            }
        }
    )*};
}
use on_both;

enum Place {
    File(TempDir),
    Server(Box<Postgres>),
}

impl Place {
    /// Each store that is opened is like another controller's.
    async fn open(&self) -> Store {
        match self {
            Self::File(directory) => Store::open(&directory.path().join("a b?c#%.db")).await.unwrap(),
            Self::Server(server) => connect(&server.url()).await,
        }
    }
}

async fn connect(url: &str) -> Store {
    Store::connect(&url.parse::<DatabaseUrl>().unwrap()).await.unwrap()
}

fn row(id: &str) -> SessionRow {
    SessionRow {
        id: id.into(),
        kind: if id.contains('.') { SessionRow::SUBAGENT } else { "agent" }.into(),
        title: "it's a title".into(),
        user: "ops".into(),
        holder: "first".into(),
        status: SessionRow::RUNNING.into(),
        created_ms: 1_800_000_000_000,
        updated_ms: 1_800_000_000_000,
    }
}

/// A new session with one event.
async fn session(store: &Store, id: &str) -> Lease {
    let lease = Lease::first(id.into());
    store.append(&lease, 1, vec![Write::Session(row(id)), event(1)]).await.unwrap();
    lease
}

fn event(position: u64) -> Write {
    Write::Event { position, body: format!("event {position}") }
}
