//! Turning a large page of real documentation into Markdown.

use posel_tests::{Rig, WebServer, json};

use crate::measure::{Times, time};

/// From Debian's libtasn1-doc.
const MANUAL: &str = "/usr/share/gtk-doc/html/libtasn1/libtasn1-libtasn1.html";

pub fn extract() {
    let (rig, server) = (Rig::new(), WebServer::start());
    rig.config(json!({"security": {"allow_private_urls": true}}));
    let manual = std::fs::read_to_string(MANUAL).unwrap();
    let page = manual.repeat((1_usize << 20).div_ceil(manual.len()));
    println!("  {} bytes over loopback; each time includes starting `posel`", page.len());
    let arguments = json!({"urls": [server.page("/", "text/html", page)]}).to_string();
    let extract =
        || time(rig.command(["tools", "call", "web_extract", &arguments]), |result| result.contains("next_offset"));
    Times::of(20, extract).print("posel");
}
