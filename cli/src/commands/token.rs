use std::time::Duration;

use posel_proto::{
    AccessToken, CreateJoinTokenRequest, CreateTokenRequest, Grant, JoinToken, ListTokensRequest, RevokeTokenRequest,
    Role,
};
use serde_json::{Value, json};

use super::worker::label;
use crate::client::Context;
use crate::error::{Result, SUCCESS};
use crate::render::json::optional;
use crate::render::screen::{self, STDOUT};
use crate::render::table::{Format, Table};

const EXAMPLES: &str = "\
Examples:
  posel token create alice --role operator --on env=staging
  posel token create ci --on @web --allow 'systemctl restart nginx' --no-yes --expires 90d
  posel token create --worker 'edge-*' --label env=prod --label 'site={brno,praha}' --expires 7d";

const CLIENT_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
const JOIN_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Print a new token; only its hash is kept
    Create(Box<Create>),
    /// List the tokens of people, programs and machines
    #[command(visible_alias = "ls")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// End a token, and cancel what its holder has running
    Revoke { name: String },
}

#[derive(clap::Args)]
struct Create {
    /// Whose it is, as the audit trail will say
    #[arg(required_unless_present = "workers")]
    name: Option<String>,
    /// How long it can be used, such as 30m, 12h or 7d [default: 30d, and 1h with --worker]
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    expires: Option<Duration>,
    #[command(flatten)]
    limits: Limits,
    /// For `posel worker join`, under this name or one that matches this glob; repeatable
    #[arg(long = "worker", value_name = "NAME", conflicts_with_all = ["name", "Limits"], help_heading = "For machines")]
    workers: Vec<String>,
    /// A label that those machines get or, if its value is a glob, may choose; repeatable
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label, conflicts_with = "name", help_heading = "For machines")]
    labels: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For people and programs")]
struct Limits {
    /// A viewer reads, an operator runs things, an admin also manages tokens [default: operator]
    #[arg(long, value_parser = ["viewer", "operator", "admin"])]
    role: Option<String>,
    /// Only these targets
    #[arg(long, value_name = "SELECTOR")]
    on: Option<String>,
    /// Only these toolsets; `exec` needs terminal, and `cp` needs file
    #[arg(short, long, value_delimiter = ',')]
    toolsets: Vec<String>,
    /// Only SSH targets, and as this user
    #[arg(long, value_name = "USER")]
    ssh_user: Option<String>,
    /// Only commands that match such a glob; repeatable
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// No command that matches this glob; repeatable
    #[arg(long, value_name = "PATTERN")]
    deny: Vec<String>,
    /// Refuse `run --yes` and `run --allow`
    #[arg(long)]
    no_yes: bool,
    /// What needs approval needs somebody else's; implies --no-yes
    #[arg(long)]
    no_self_approval: bool,
    /// Open the controller's own machine, which is as good as admin
    #[arg(long)]
    local: bool,
    /// Open targets that are not in the inventory
    #[arg(long)]
    ad_hoc: bool,
    /// Open other people's sessions, jobs and approvals
    #[arg(long)]
    all_sessions: bool,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let mut client = context.client().await?;
        match self.verb {
            Verb::Create(create) => {
                let Create { name, expires, limits, workers: names, labels } = *create;
                let token = if let Some(name) = name {
                    let (grant, lifetime_seconds) = (Some(limits.into()), expires.unwrap_or(CLIENT_LIFETIME).as_secs());
                    client.create_token(CreateTokenRequest { name, grant, lifetime_seconds }).await?.into_inner().token
                } else {
                    let (labels, lifetime_seconds) =
                        (labels.into_iter().collect(), expires.unwrap_or(JOIN_LIFETIME).as_secs());
                    client
                        .create_join_token(CreateJoinTokenRequest { names, labels, lifetime_seconds })
                        .await?
                        .into_inner()
                        .token
                };
                STDOUT.line(&token)?;
            }
            Verb::List { format } => {
                let listed = client.list_tokens(ListTokensRequest {}).await?.into_inner();
                let rows: Vec<_> = listed
                    .tokens
                    .iter()
                    .map(Row::of_client)
                    .chain(listed.join_tokens.iter().map(Row::of_join))
                    .collect();
                format.list(&rows, as_json, table)?;
            }
            Verb::Revoke { name } => {
                client.revoke_token(RevokeTokenRequest { name: name.clone() }).await?;
                screen::note(&format!("posel: revoked the token of {name}"));
            }
        }
        Ok(SUCCESS)
    }
}

impl From<Limits> for Grant {
    fn from(limits: Limits) -> Self {
        let role = limits.role.and_then(|role| Role::from_str_name(&format!("ROLE_{}", role.to_uppercase())));
        Self {
            role: role.unwrap_or(Role::Operator).into(),
            on: limits.on.unwrap_or_default(),
            toolsets: limits.toolsets,
            ssh_user: limits.ssh_user.unwrap_or_default(),
            allow: limits.allow,
            deny: limits.deny,
            no_yes: limits.no_yes,
            no_self_approval: limits.no_self_approval,
            local: limits.local,
            ad_hoc: limits.ad_hoc,
            all_sessions: limits.all_sessions,
        }
    }
}

pub(super) fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let in_unit = |(unit, seconds): (char, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds);
    let seconds = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(in_unit);
    seconds.map(Duration::from_secs).ok_or("write a time such as 90s, 30m, 12h or 7d")
}

pub(super) fn role(token: &AccessToken) -> String {
    token.grant.clone().unwrap_or_default().role().as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

pub(super) fn expiry(token: &AccessToken) -> String {
    moment(token.expires_ms)
}

fn moment(ms: i64) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(ms).unwrap_or_default())
}

/// A token of either kind, as it is listed.
struct Row {
    name: String,
    role: String,
    expires: String,
    limits: Value,
}

impl Row {
    fn of_client(token: &AccessToken) -> Self {
        Self { name: token.name.clone(), role: role(token), expires: expiry(token), limits: limits(token) }
    }

    fn of_join(token: &JoinToken) -> Self {
        let labels: Vec<_> = token.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let limits = json!({"names": token.names, "labels": labels});
        Self { name: token.name.clone(), role: "worker".to_owned(), expires: moment(token.expires_ms), limits }
    }
}

fn limits(token: &AccessToken) -> Value {
    let grant = token.grant.clone().unwrap_or_default();
    json!({
        "on": optional(&grant.on),
        "toolsets": grant.toolsets,
        "ssh_user": optional(&grant.ssh_user),
        "allow": grant.allow,
        "deny": grant.deny,
        "no_yes": grant.no_yes,
        "no_self_approval": grant.no_self_approval,
        "local": grant.local,
        "ad_hoc": grant.ad_hoc,
        "all_sessions": grant.all_sessions,
    })
}

fn as_json(token: &Row) -> Value {
    json!({"name": token.name, "role": token.role, "expires": token.expires, "limits": token.limits})
}

fn table(tokens: &[Row]) -> Table {
    let mut table = Table::new(&["NAME", "ROLE", "EXPIRES", "LIMITS"], "No tokens.");
    for token in tokens {
        let set = token.limits.as_object().into_iter().flatten().filter_map(|(name, value)| match value {
            Value::Bool(true) => Some(name.clone()),
            Value::String(_) => Some(format!("{name}={value}")),
            Value::Array(items) if !items.is_empty() => Some(format!("{name}={value}")),
            _ => None,
        });
        table.row(&[&token.name, &token.role, &token.expires, &set.collect::<Vec<_>>().join(" ")]);
    }
    table
}
