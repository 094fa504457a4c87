//! Registry logins, from where `docker login` keeps them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bollard::auth::DockerCredentials;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The name under which Docker Hub's login is kept.
const HUB: &str = "https://index.docker.io/v1/";
/// The user name with which a helper marks its secret as an identity token.
const TOKEN_USER: &str = "<token>";
/// Long enough for somebody to unlock a key chain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, DockerCredentials>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// The login for the registry that holds `image`, if there is one.
pub(super) async fn for_image(image: &str) -> io::Result<Option<DockerCredentials>> {
    let directory = std::env::var_os("DOCKER_CONFIG").filter(|value| !value.is_empty()).map(PathBuf::from);
    let directory = directory.or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(path) = directory.map(|directory| directory.join("config.json")).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text = std::fs::read_to_string(&path)?;
    let config: DockerConfig = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| io::Error::other(format!("{} is not valid at line {}", path.display(), error.line())))?;

    let registry = registry_of(image);
    let login = match config.cred_helpers.get(registry).unwrap_or(&config.creds_store).as_str() {
        "" => config.stored(registry),
        helper => ask(helper, registry).await?.or_else(|| config.stored(registry)),
    };
    Ok(login.map(|login| DockerCredentials { serveraddress: Some(registry.into()), ..login }))
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => HUB,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => HUB,
    }
}

impl DockerConfig {
    fn stored(&self, registry: &str) -> Option<DockerCredentials> {
        let (_, login) = self.auths.iter().find(|(address, _)| host_of(address) == host_of(registry))?;
        let pair = login.auth.as_ref().and_then(|auth| String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok());
        let mut login = DockerCredentials { auth: None, ..login.clone() };
        if let Some((user, password)) = pair.as_deref().and_then(|pair| pair.split_once(':')) {
            (login.username, login.password) = (Some(user.into()), Some(password.into()));
        }
        Some(login)
    }
}

fn host_of(address: &str) -> &str {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    address.split_once('/').map_or(address, |(host, _)| host)
}

async fn ask(helper: &str, registry: &str) -> io::Result<Option<DockerCredentials>> {
    let program = format!("docker-credential-{helper}");
    let mut child = Command::new(&program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A helper that does not read it may still answer.
        let _ = stdin.write_all(registry.as_bytes()).await;
    }
    let output = tokio::time::timeout(HELPER_TIMEOUT, child.wait_with_output()).await??;
    // With no login for the registry, a helper prints a sentence in place of JSON.
    Ok(serde_json::from_slice(&output.stdout).ok().map(|HelperAnswer { username, secret }| match &*username {
        TOKEN_USER => DockerCredentials { identitytoken: Some(secret), ..Default::default() },
        _ => DockerCredentials { username: Some(username), password: Some(secret), ..Default::default() },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_its_own_registry() {
        let config: DockerConfig = serde_json::from_value(serde_json::json!({"auths": {
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:a:b")},
            "https://registry.example:5000": {"auth": BASE64_STANDARD.encode("own:c")},
        }}))
        .unwrap();
        for (image, expected) in [
            ("debian:12", Some("hub a:b")),
            ("someone/tool", Some("hub a:b")),
            ("docker.io/library/debian", Some("hub a:b")),
            ("registry.example:5000/team/tool:1", Some("own c")),
            ("registry.example/team/tool", None),
            ("localhost/tool", None),
        ] {
            let login = config.stored(registry_of(image));
            let login = login.map(|login| format!("{} {}", login.username.unwrap(), login.password.unwrap()));
            assert_eq!(login.as_deref(), expected, "{image}");
        }
    }
}
