//! The web and media tools, against loopback servers.

mod extract;
mod media;
mod search;

use posel_tests::{Rig, WebServer, json};

/// From Debian's libtasn1-doc.
const MANUAL: &str = "/usr/share/gtk-doc/html/libtasn1/libtasn1-libtasn1.html";
const MANUAL_PDF: &str = "/usr/share/doc/libtasn1-doc/libtasn1.pdf";

/// A rig that may reach the server.
fn site() -> (Rig, WebServer) {
    let rig = Rig::new();
    rig.config(json!({"security": {"allow_private_urls": ["127.0.0.1"]}}));
    (rig, WebServer::start())
}

/// What a Python expression gives, as bytes.
fn python(expression: &str) -> Vec<u8> {
    let script = format!("import gzip, struct, sys, zlib; sys.stdout.buffer.write({expression})");
    let output = std::process::Command::new("python3").args(["-c", &script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}
