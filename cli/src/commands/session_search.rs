//! `posel sessions search`.

use posel_proto::{SearchHit, SearchOrder, SearchSessionsRequest};
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::Result;
use crate::render::table::{Format, Table};
use crate::render::{screen, text};

#[derive(clap::Args)]
pub struct Args {
    /// Words that a message must hold; also "a phrase", prefix* and OR
    #[arg(required = true, allow_negative_numbers = true)]
    query: Vec<String>,
    /// At most this many sessions
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100))]
    limit: u32,
    /// Only these messages, with commas
    #[arg(long, value_delimiter = ',', value_parser = ["user", "assistant", "tool"])]
    role: Vec<String>,
    #[arg(long, value_enum, default_value_t = Sort::Best)]
    sort: Sort,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sort {
    Best,
    Newest,
    Oldest,
}

impl Args {
    pub async fn run(self, client: &mut Client) -> Result<()> {
        let order = match self.sort {
            Sort::Best => SearchOrder::Best,
            Sort::Newest => SearchOrder::Newest,
            Sort::Oldest => SearchOrder::Oldest,
        };
        let (query, limit, roles) = (self.query.join(" "), self.limit, self.role);
        let found = client
            .search_sessions(SearchSessionsRequest { query, limit, roles, order: order.into() })
            .await?
            .into_inner();
        if found.partial {
            screen::note("No message has all the words; these have some.");
        }
        self.format.list(&found.hits, as_json, table)
    }
}

fn as_json(hit: &SearchHit) -> Value {
    let SearchHit { session, title, position, role, time_ms, snippet } = hit;
    json!({ "id": session, "title": title, "position": position, "role": role, "time_ms": time_ms, "snippet": snippet })
}

fn table(hits: &[SearchHit]) -> Table {
    let mut table = Table::new(&["ID", "WHEN", "ROLE", "MATCH"], "Nothing was found.").uncut();
    hits.iter().for_each(|hit| table.row(&[&hit.session, &text::ago(hit.time_ms), &hit.role, &hit.snippet]));
    table
}
