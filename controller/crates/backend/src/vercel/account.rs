//! Whose sandboxes they are: the credentials, from where Vercel's own tools keep them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use posel_config::Variables;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::ConnectError;

const API_URL: &str = "https://vercel.com/api";
const MAX_FILE_MIB: u64 = 1;

/// It has no `Debug`, which would show the token.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    pub api: Url,
    pub token: String,
    /// The variable or file that the token came from.
    pub source: String,
    pub team: String,
    pub project: String,
}

/// `.vercel/project.json`, as `vercel link` writes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    org_id: String,
    project_id: String,
}

/// `auth.json`, as `vercel login` writes it.
#[derive(Deserialize)]
struct Login {
    token: Option<String>,
}

#[derive(Deserialize)]
struct Claims {
    owner_id: String,
    project_id: String,
    exp: Option<u64>,
}

impl Account {
    pub fn load(variables: &Variables) -> Result<Self, ConnectError> {
        Self::from(&|name| filled(variables, name)).map_err(ConnectError::Refused)
    }

    fn from(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (source, token, claimed) = match (variable("VERCEL_OIDC_TOKEN"), variable("VERCEL_TOKEN")) {
            (Some(token), _) => ("VERCEL_OIDC_TOKEN".to_owned(), token.clone(), Some(claimed_project(&token)?)),
            (None, Some(token)) => ("VERCEL_TOKEN".to_owned(), token, None),
            (None, None) => logged_in(variable).map(|(path, token)| (path.display().to_string(), token, None))?,
        };
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("the Vercel token in {source} holds a space or a character that no token has"));
        }
        let team = variable("VERCEL_TEAM_ID").or_else(|| variable("VERCEL_ORG_ID"));
        // One half from a variable and the other from a file might name a project that nobody meant.
        let project = match (team, variable("VERCEL_PROJECT_ID"), claimed) {
            (Some(org_id), Some(project_id), _) => Project { org_id, project_id },
            (.., Some(claimed)) => claimed,
            (Some(_), None, _) => return Err("Vercel needs VERCEL_PROJECT_ID beside the team's id".into()),
            (None, Some(_), _) => return Err("Vercel needs VERCEL_TEAM_ID beside VERCEL_PROJECT_ID".into()),
            (None, None, _) => linked_project()?,
        };
        let api = Url::parse(variable("VERCEL_API_URL").as_deref().unwrap_or(API_URL)).ok().filter(is_private);
        let api = api.ok_or("VERCEL_API_URL must be an https: address, or an http: one on this machine")?;
        Ok(Self { api, token, source, team: project.org_id, project: project.project_id })
    }
}

/// The token that `vercel login` has stored, so that it can be masked.
pub fn stored_secret(variables: &Variables) -> Option<(String, String)> {
    Some(("VERCEL_TOKEN".to_owned(), logged_in(&|name| filled(variables, name)).ok()?.1))
}

fn filled(variables: &Variables, name: &str) -> Option<String> {
    variables.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Whether a secret may be sent there.
pub(super) fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && posel_http::is_loopback(url))
}

fn claimed_project(token: &str) -> Result<Project, String> {
    let payload = token.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
    let claims = payload.and_then(|payload| serde_json::from_slice::<Claims>(&payload).ok());
    let claims =
        claims.ok_or("VERCEL_OIDC_TOKEN is not an OIDC token of Vercel's; an access token goes in VERCEL_TOKEN")?;
    if claims.exp.is_some_and(|expiry| expiry < SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()) {
        return Err("Vercel's token in VERCEL_OIDC_TOKEN has expired: get a new one with `vercel env pull`".into());
    }
    Ok(Project { org_id: claims.owner_id, project_id: claims.project_id })
}

fn logged_in(variable: &dyn Fn(&str) -> Option<String>) -> Result<(PathBuf, String), String> {
    let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let data = variable("XDG_DATA_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)));
    let directory =
        variable("VERCEL_AUTH_CONFIG_DIR").map(PathBuf::from).or(data.map(|data| data.join("com.vercel.cli")));
    if let Some(path) = directory.map(|directory| directory.join("auth.json")).filter(|path| path.exists())
        && let Some(token) = read::<Login>(&path, "`token`")?.token.filter(|token| !token.trim().is_empty())
    {
        return Ok((path, token.trim().to_owned()));
    }
    Err("there are no Vercel credentials: set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or \
         VERCEL_OIDC_TOKEN, or run `vercel login` and `vercel link`"
        .into())
}

fn linked_project() -> Result<Project, String> {
    let here = std::env::current_dir().unwrap_or_default();
    let path = here.ancestors().map(|directory| directory.join(".vercel/project.json")).find(|path| path.exists());
    let path =
        path.ok_or("no Vercel project is chosen: set VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or run `vercel link`")?;
    read(&path, "`orgId` and `projectId`")
}

fn read<T: DeserializeOwned>(path: &Path, fields: &str) -> Result<T, String> {
    let text = posel_config::file::read_text(path, MAX_FILE_MIB);
    let text = text.map_err(|error| format!("cannot read Vercel's settings: {error}"))?;
    serde_json::from_str(&text).map_err(|error| match error.is_data() {
        // The parser's own message might quote the token.
        true => format!("{}, line {}: Vercel's file must be an object with {fields}", path.display(), error.line()),
        false => format!("Vercel's file {} is not JSON: {error}", path.display()),
    })
}
