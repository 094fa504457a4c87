//! A private registry on loopback with one busybox image, for the engine to pull from.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::cli;
use super::images::BUSYBOX_RECIPE;

const MANIFEST_TYPE: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// Dropping it removes the pulled image from the engine.
pub struct Registry {
    pub address: String,
    /// With no tag.
    pub image: String,
}

impl Registry {
    /// `user:password` in Base64, as Docker's configuration and HTTP both have it.
    pub const LOGIN: &str = "dXNlcjpwYXNzd29yZA==";

    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let files = files();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = answer(&stream, &files);
            }
        });
        Self { image: format!("{address}/private"), address }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        cli(["image", "rm", "--force", &self.image]);
    }
}

/// By path.
fn files() -> HashMap<String, Vec<u8>> {
    let root = tempfile::tempdir().unwrap();
    let script = format!("{BUSYBOX_RECIPE}\ntar -c bin");
    let layer = Command::new("sh").args(["-ec", &script]).current_dir(root.path()).output().unwrap().stdout;
    let digest = |bytes: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
    let architecture = cli(["version", "--format={{.Server.Arch}}"]).ok().stdout;
    let rootfs = json!({"type": "layers", "diff_ids": [digest(&layer)]});
    let config =
        json!({"architecture": architecture.trim(), "os": "linux", "config": {}, "rootfs": rootfs}).to_string();
    let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "size": bytes.len(), "digest": digest(bytes)});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe("application/vnd.docker.container.image.v1+json", config.as_bytes()),
        "layers": [describe("application/vnd.docker.image.rootfs.diff.tar.gzip", &layer)],
    });
    let manifest = manifest.to_string().into_bytes();
    HashMap::from([
        ("/v2/".into(), Vec::new()),
        ("/v2/private/manifests/latest".into(), manifest.clone()),
        (format!("/v2/private/manifests/{}", digest(&manifest)), manifest),
        (format!("/v2/private/blobs/{}", digest(config.as_bytes())), config.into_bytes()),
        (format!("/v2/private/blobs/{}", digest(&layer)), layer),
    ])
}

fn answer(mut stream: &TcpStream, files: &HashMap<String, Vec<u8>>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    // The engine tries TLS first.
    if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Ok(());
    }
    let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let request: Vec<&str> = head[0].split(' ').collect();
    let (status, body) = match files.get(request[1]) {
        _ if !head.iter().any(|line| line.ends_with(Registry::LOGIN)) => ("401 Unauthorized", &[][..]),
        Some(body) => ("200 OK", &body[..]),
        None => ("404 Not Found", &[][..]),
    };
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nWWW-Authenticate: Basic realm=\"test\"\r\n")?;
    write!(stream, "Content-Type: {MANIFEST_TYPE}\r\nContent-Length: {}\r\n\r\n", body.len())?;
    stream.write_all(if request[0] == "HEAD" { &[] } else { body })
}
