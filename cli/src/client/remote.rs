//! A controller on another machine, or a cluster: its addresses, the token for it, and the authority that it must show.

use std::{fs, io::Write, path::PathBuf, sync::Arc};

use posel_config::{Profile, file};
use posel_pki::{Addresses, Pin, Protocol, Token};
use serde_json::{Value, json};
use tonic::codegen::http;

use super::{Client, client_over, route::Route};
use crate::error::{Error, Result};

pub const TOKEN_VARIABLE: &str = "POSEL_TOKEN";
const AUTHORITY_VARIABLE: &str = "POSEL_CA";

pub struct Remote {
    pub address: Addresses,
    pub token: Token,
}

impl Remote {
    /// The controller at `url`, with the token from the environment or else from a login to it.
    pub fn at(url: &str, profile: &Profile) -> Result<Self> {
        let address: Addresses = url.parse().map_err(Error::usage)?;
        let token = match variable(TOKEN_VARIABLE) {
            Some(token) => Some(token.parse().map_err(|error| Error::Usage(format!("{TOKEN_VARIABLE}: {error}")))?),
            None => Self::saved(profile)?.filter(|saved| saved.address.overlaps(&address)).map(|saved| saved.token),
        };
        let missing =
            || Error::Usage(format!("{address} needs a token: set {TOKEN_VARIABLE}, or run `posel login {address}`"));
        Ok(Self { token: token.ok_or_else(missing)?, address })
    }

    /// The controller that the profile is logged in to.
    pub fn saved(profile: &Profile) -> Result<Option<Self>> {
        let path = login_path(profile);
        let text = file::read_optional(&path, 1).map_err(Error::usage)?;
        if text.is_empty() {
            return Ok(None);
        }
        let saved: Value = serde_json::from_str(&text).unwrap_or_default();
        let read = || {
            Some(Self {
                address: saved["address"].as_str()?.parse().ok()?,
                token: saved["token"].as_str()?.parse().ok()?,
            })
        };
        read().map(Some).ok_or_else(|| Error::Usage(format!("{} is damaged: run `posel login` again", path.display())))
    }

    pub fn save(&self, profile: &Profile) -> Result<()> {
        let write = || {
            // A temporary file is its owner's alone from the start.
            let mut file = tempfile::NamedTempFile::new_in(profile.dir())?;
            writeln!(file, "{}", json!({ "address": self.address.to_string(), "token": self.token.expose() }))?;
            file.persist(login_path(profile)).map(drop).map_err(|error| error.error)
        };
        write().map_err(Error::io("save the login"))
    }

    pub fn forget(profile: &Profile) -> Result<()> {
        match fs::remove_file(login_path(profile)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::io("remove the login")(error)),
            _ => Ok(()),
        }
    }

    pub async fn connect(&self) -> Result<Client> {
        let tls = posel_pki::client_config(self.pin()?, Protocol::Grpc).map_err(Error::usage)?;
        let mut bearer =
            http::HeaderValue::try_from(format!("Bearer {}", self.token.expose())).map_err(Error::usage)?;
        bearer.set_sensitive(true);
        let route = Arc::new(Route::new(self.address.clone(), tls, bearer));
        route.channel(false).await.map_err(Error::Usage)?;
        Ok(client_over(tower::service_fn(move |request| route.clone().send(request))))
    }

    /// A token names its authority, so `POSEL_CA` is for those who want to name it themselves.
    fn pin(&self) -> Result<Pin> {
        let Some(authority) = variable(AUTHORITY_VARIABLE) else { return Ok(self.token.pin()) };
        let pem = match authority.contains("-----BEGIN") {
            true => authority,
            false => file::read_text(authority.as_ref(), 1)
                .map_err(|error| Error::Usage(format!("{AUTHORITY_VARIABLE}: {error}")))?,
        };
        Pin::of_pem(&pem).map_err(|error| Error::Usage(format!("{AUTHORITY_VARIABLE}: {error}")))
    }
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn login_path(profile: &Profile) -> PathBuf {
    profile.dir().join("login.json")
}
