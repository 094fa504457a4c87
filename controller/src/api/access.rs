//! Who is calling, and what each role may call. Over TCP, a call that is not listed here is denied to everybody.

use posel_pki::Token;
use posel_store::{SessionRow, TokenRow};
use serde::{Deserialize, Serialize};
use tonic::{Status, body::Body, codegen::http};
use tower::ServiceExt;

use super::Api;
use crate::{
    Controller, RequestError,
    journal::{Grant, Role, now_ms},
};

fn least_role(method: &str) -> Option<Role> {
    Some(match method {
        "Identify" | "Attach" | "ListSessions" | "ListApprovals" | "ListJobs" | "ReadJob" | "ListTargets"
        | "ListTools" | "SearchTools" | "ListWorkers" | "ReadAudit" => Role::Viewer,
        "Run" | "CheckRun" | "OpenChat" | "Exec" | "CallTool" | "SendInput" | "Answer" | "Cancel" | "DeleteSession"
        | "WriteJob" | "KillJob" => Role::Operator,
        "CreateToken" | "ListTokens" | "RevokeToken" | "CreateJoinToken" | "RevokeWorker" | "SwitchTools" => {
            Role::Admin
        }
        "OpenHosted" | "HostedTools" | "CallHosted" | "Confirm" => Role::Operator,
        // They show how the servers are started.
        "ListMcpServers" | "TestMcpServers" | "Diagnose" => Role::Admin,
        "SearchSessions" | "ReadSessionFile" | "ListMemory" | "ListCronJobs" | "ListCronRuns" => Role::Viewer,
        "ChangeMemory" | "CreateCronJob" | "ChangeCronJob" | "RunCronJob" => Role::Operator,
        _ => return None,
    })
}

pub fn is_method(name: &str) -> bool {
    least_role(name).is_some()
}

/// Whoever makes a request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Principal {
    pub name: String,
    pub grant: Grant,
    /// When its token was made and when it expires. The profile's owner, on this machine, has none.
    pub token: Option<(i64, i64)>,
    /// Another controller has passed the request on.
    #[serde(skip)]
    pub forwarded: bool,
}

impl Principal {
    /// Whoever can open the profile's socket can read its files, and so is admin.
    pub fn owner() -> Self {
        let name = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        // Notes and jobs go by this name, so it must be the same where nothing has set those.
        let name = name.or_else(|| uzers::get_current_username()?.into_string().ok());
        let name = name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        Self { name, grant: Grant::admin(), token: None, forwarded: false }
    }

    /// A body that cannot be read grants the least.
    pub fn of(row: TokenRow) -> Self {
        let grant = Grant { issued_ms: Some(row.created_ms), ..serde_json::from_str(&row.body).unwrap_or_default() };
        Self { name: row.name, grant, token: Some((row.created_ms, row.expires_ms)), forwarded: false }
    }

    /// Whether the sessions and jobs of `user` are open to it.
    pub fn sees(&self, user: &str) -> bool {
        self.grant.sees_all() || self.name == user
    }

    /// The only user whose sessions it sees, if it does not see all.
    pub fn only_user(&self) -> Option<&str> {
        (!self.grant.sees_all()).then_some(&self.name)
    }

    pub async fn session(&self, controller: &Controller, prefix: &str) -> Result<SessionRow, RequestError> {
        let row = controller.find_session(prefix).await?;
        self.require(self.sees(&row.user), "use other people's sessions").map(|()| row)
    }

    /// An inventory can name any host, and commands to run on the controller on the way there.
    pub fn check_inventory(&self, sources: &[String]) -> Result<(), RequestError> {
        let trusted = self.grant.is_admin() || (self.grant.local && self.grant.ad_hoc);
        self.require(sources.is_empty() || trusted, "bring its own inventory")
    }

    /// `action` completes "this token may not …".
    pub fn require(&self, allowed: bool, action: &str) -> Result<(), RequestError> {
        allowed.then_some(()).ok_or_else(|| RequestError::Denied(format!("this token may not {action}")))
    }
}

/// Serves a request that came over TCP as its token's holder.
pub async fn serve_remote(controller: Controller, request: http::Request<Body>) -> http::Response<Body> {
    let (head, body) = request.into_parts();
    match authorise(&controller, &head).await {
        Ok(principal) => {
            let Ok(response) =
                Api { controller, principal }.into_service().oneshot(http::Request::from_parts(head, body)).await;
            response
        }
        Err(status) => status.into_http(),
    }
}

async fn authorise(controller: &Controller, head: &http::request::Parts) -> Result<Principal, Status> {
    let header = head.headers.get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token = header.and_then(|header| header.strip_prefix("Bearer ")?.parse::<Token>().ok());
    let token = token.ok_or_else(|| Status::unauthenticated("this controller needs a token: see `posel login`"))?;
    let row =
        controller.store.token(&token.hash()).await.map_err(|_| Status::unavailable("tokens cannot be checked"))?;
    let principal = match row {
        Some(row) if row.expires_ms > now_ms() => Principal::of(row),
        Some(_) => return Err(Status::unauthenticated("the token has expired")),
        None => return Err(Status::unauthenticated("the token is not known, or has been revoked")),
    };
    let method = head.uri.path().strip_prefix("/posel.v1.Controller/").unwrap_or_default();
    match least_role(method) {
        Some(least) if principal.grant.role >= least => Ok(principal),
        Some(Role::Admin) => Err(Status::permission_denied("this token may not do that: it needs the admin role")),
        Some(_) => Err(Status::permission_denied("this token may not do that: a viewer only reads")),
        None => Err(Status::permission_denied("no role may make that call")),
    }
}
