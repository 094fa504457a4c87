//! Making, listing and revoking the tokens of remote clients.

use posel_inventory::Selector;
use posel_pki::Token;
use posel_proto::{self as proto, Done};
use posel_store::TokenRow;
use serde_json::json;

use super::{Principal, given};
use crate::{
    Controller, RequestError,
    join::Roster,
    journal::{Grant, Role, now_ms},
    tools::Toolbox,
};

const MAX_SECONDS: u64 = 366 * 24 * 60 * 60;
const MAX_NAME_BYTES: usize = 64;

pub async fn create(
    controller: &Controller,
    principal: Principal,
    request: proto::CreateTokenRequest,
) -> Result<proto::AccessToken, RequestError> {
    let invalid = |why: &str| RequestError::Invalid(why.to_owned());
    let (name, grant) = (request.name, Grant::from(request.grant.unwrap_or_default()));
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c)) {
        return Err(invalid("a token's name has up to 64 letters, digits and the signs . _ - @"));
    }
    if ["model", "posel"].contains(&name.as_str()) {
        return Err(invalid("the audit trail uses that name for something else"));
    }
    if !(1..=MAX_SECONDS).contains(&request.lifetime_seconds) {
        return Err(invalid("a token lasts between a second and a year"));
    }
    if grant.role != Role::Operator && grant != (Grant { role: grant.role, ..Grant::default() }) {
        return Err(invalid("only an operator's token takes limits and grants"));
    }
    grant.on.as_deref().map(str::parse::<Selector>).transpose()?;
    Toolbox::check_names(controller.snapshot()?.config(), grant.toolsets.as_deref().unwrap_or_default())?;

    let token = Token::generate(Roster(controller).authority().await?.pin())?;
    let created_ms = now_ms();
    let expires_ms = created_ms.saturating_add_unsigned(request.lifetime_seconds * 1000);
    let row = TokenRow { name, hash: token.hash(), body: json!(grant).to_string(), created_ms, expires_ms };
    if !controller.store.add_token(&row).await? {
        return Err(invalid(&format!("{0} has a token already: `posel token revoke {0}` first", row.name)));
    }
    controller.audit(&principal.name, "token create", &format!("{} {}", row.name, row.body), Vec::new()).await?;
    Ok(proto::AccessToken { token: token.expose(), ..Principal::of(row).into() })
}

pub async fn list(
    controller: &Controller,
    _: Principal,
    _: proto::ListTokensRequest,
) -> Result<proto::ListTokensResponse, RequestError> {
    let rows = controller.store.tokens().await?;
    let tokens = rows.into_iter().map(|row| Principal::of(row).into()).collect();
    Ok(proto::ListTokensResponse { tokens, join_tokens: Roster(controller).tokens().await? })
}

/// What the holder has running is cancelled too.
pub async fn revoke(
    controller: &Controller,
    principal: Principal,
    request: proto::RevokeTokenRequest,
) -> Result<Done, RequestError> {
    if !controller.store.remove_token(&request.name).await? && !Roster(controller).revoke_token(&request.name).await? {
        return Err(RequestError::NotFound(format!("`{}` has no token", request.name)));
    }
    let cancelled = super::sessions::cancel_all(controller, &principal, &request.name).await;
    controller.audit(&principal.name, "token revoke", &request.name, Vec::new()).await?;
    cancelled?;
    Ok(Done {})
}

pub async fn identify(
    _: &Controller,
    principal: Principal,
    _: proto::IdentifyRequest,
) -> Result<proto::AccessToken, RequestError> {
    Ok(principal.into())
}

impl From<Principal> for proto::AccessToken {
    fn from(Principal { name, grant, token, .. }: Principal) -> Self {
        let role = match grant.role {
            Role::Viewer => proto::Role::Viewer,
            Role::Operator => proto::Role::Operator,
            Role::Admin => proto::Role::Admin,
        };
        let grant = proto::Grant {
            role: role.into(),
            on: grant.on.unwrap_or_default(),
            toolsets: grant.toolsets.unwrap_or_default(),
            ssh_user: grant.ssh_user.unwrap_or_default(),
            allow: grant.allow,
            deny: grant.deny,
            no_yes: grant.no_yes,
            no_self_approval: grant.no_self_approval,
            local: grant.local,
            ad_hoc: grant.ad_hoc,
            all_sessions: grant.all_sessions,
        };
        let (created_ms, expires_ms) = token.unwrap_or_default();
        Self { name, grant: Some(grant), created_ms, expires_ms, token: String::new() }
    }
}

impl From<proto::Grant> for Grant {
    fn from(grant: proto::Grant) -> Self {
        Self {
            role: match grant.role() {
                proto::Role::Viewer => Role::Viewer,
                proto::Role::Operator => Role::Operator,
                proto::Role::Admin => Role::Admin,
            },
            on: given(grant.on),
            toolsets: given(grant.toolsets),
            ssh_user: given(grant.ssh_user),
            allow: grant.allow,
            deny: grant.deny,
            no_yes: grant.no_yes,
            no_self_approval: grant.no_self_approval,
            local: grant.local,
            ad_hoc: grant.ad_hoc,
            all_sessions: grant.all_sessions,
            issued_ms: None,
        }
    }
}
