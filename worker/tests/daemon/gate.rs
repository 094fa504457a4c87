//! The public port, as controllers and strangers meet it.

use std::net::TcpListener;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::harness::{BINARY, eventually, flags, identity};

struct Gate {
    identity: String,
    port: u16,
    worker: Child,
}

impl Gate {
    fn open() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (identity, mut expose) = (identity(), Command::new(BINARY));
        let worker = expose.args(["expose", &port.to_string()]).args(flags(&identity)).kill_on_drop(true).spawn();
        Self { identity, port, worker: worker.unwrap() }
    }

    async fn admit(&self, secret: &str) {
        let mut admit = Command::new(BINARY);
        admit.args(["admit", &digest(secret)]).args(flags(&self.identity));
        assert!(admit.status().await.unwrap().success());
    }

    async fn visit(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).await.unwrap()
    }

    /// The status of the answer to a handshake with this `Authorization`.
    async fn knock(&self, authorization: &str) -> String {
        let request = format!(
            "GET / HTTP/1.1\r\nhost: sandbox\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
             sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\
             authorization: {authorization}\r\n\r\n"
        );
        let (mut stream, mut line) = (BufReader::new(self.visit().await), String::new());
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_line(&mut line).await.unwrap();
        line.split(' ').nth(1).unwrap_or_default().to_owned()
    }
}

fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

#[tokio::test]
async fn only_an_admitted_secret_opens_the_gate_and_only_once() {
    let gate = Gate::open();
    gate.admit("first").await;
    gate.admit("second").await;
    for wrong in ["", "Bearer ", "Bearer firs", "first", &format!("Bearer {}", digest("first"))] {
        assert_eq!(gate.knock(wrong).await, "401", "{wrong}");
    }
    assert_eq!(gate.knock("Bearer first").await, "101");
    assert_eq!(gate.knock("Bearer first").await, "401");
    assert_eq!(gate.knock("Bearer second").await, "101");
}

#[tokio::test]
async fn silent_strangers_neither_lock_a_controller_out_nor_keep_the_worker_alive() {
    let mut gate = Gate::open();
    gate.admit("secret").await;
    let mut strangers = Vec::new();
    for _ in 0..500 {
        strangers.push(gate.visit().await);
    }
    assert_eq!(gate.knock("Bearer secret").await, "101");
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", gate.worker.id().unwrap())).map_or(0, Iterator::count);
    assert!(descriptors < 200, "{descriptors} descriptors are open");

    eventually("the idle worker exits", || {
        let _ = std::net::TcpStream::connect(("127.0.0.1", gate.port));
        gate.worker.try_wait().unwrap().is_some_and(|status| status.success())
    })
    .await;
}
