//! Links to a real local worker.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use posel_backend::{Dial, Link, Links, Operator, Settings};
use posel_config::TargetConfig;
use posel_proto::{DescribeRequest, RetireRequest};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

struct Nobody;

#[async_trait]
impl Operator for Nobody {
    fn attended(&self) -> bool {
        false
    }

    async fn confirm(&self, _question: &str, _detail: &str) -> bool {
        false
    }

    async fn secret(&self, _question: &str) -> Option<String> {
        None
    }

    fn progress(&self, _text: &str) {}
}

fn links(cache: &TempDir) -> Links {
    let store_id = cache.path().display().to_string();
    Links::new(Settings { store_id, cache_directory: cache.path().into(), ..Settings::default() })
}

fn dial(name: &str, lifetime_seconds: u64) -> Dial {
    let settings = Arc::new(TargetConfig { lifetime_seconds, ..TargetConfig::default() });
    Dial { name: name.into(), settings, owner: None, machine: None, provision: true, operator: Arc::new(Nobody) }
}

fn kill(link: &Link) {
    kill_process(Pid::from_raw(link.info().pid.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
}

async fn eventually(mut condition: impl FnMut() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
}

#[tokio::test]
async fn callers_share_one_connection_and_names_share_no_worker() {
    let cache = TempDir::new().unwrap();
    let (links, target) = (links(&cache), dial("one", 30));
    let shared = futures::future::try_join_all((0..20).map(|_| links.get(&target))).await.unwrap();
    let other = links.get(&dial("two", 30)).await.unwrap();
    assert_ne!(other.info().incarnation, shared[0].info().incarnation);
    kill(&other);
    // A worker with a second connection would refuse.
    assert!(shared[19].client().retire(RetireRequest {}).await.unwrap().into_inner().retiring);
}

#[tokio::test]
async fn a_running_worker_is_reached_without_its_binary() {
    let cache = TempDir::new().unwrap();
    let first = links(&cache).get(&dial("local", 30)).await.unwrap();
    let binary = cache.path().join(format!("workers/posel-worker-{}", first.info().build));
    std::fs::remove_file(&binary).unwrap();
    let second = links(&cache).get(&dial("local", 30)).await.unwrap();
    kill(&first);
    assert_eq!(second.info().incarnation, first.info().incarnation);
    assert!(!binary.exists());
}

#[tokio::test]
async fn a_dead_link_stays_dead_and_is_replaced() {
    let cache = TempDir::new().unwrap();
    let (links, target) = (links(&cache), dial("local", 30));
    let first = links.get(&target).await.unwrap();
    kill(&first);
    eventually(|| first.is_closed()).await;
    let second = links.get(&target).await.unwrap();
    assert!(first.client().describe(DescribeRequest {}).await.is_err());
    kill(&second);
    assert_ne!(second.info().incarnation, first.info().incarnation);
}

#[tokio::test]
async fn a_worker_exits_once_its_link_is_no_longer_held() {
    let cache = TempDir::new().unwrap();
    let (links, target) = (links(&cache), dial("local", 2));
    let link = links.get(&target).await.unwrap();
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(links.get(&target).await.unwrap().info().incarnation, link.info().incarnation);
    let program = format!("/proc/{}/exe", link.info().pid);
    assert!(Path::new(&program).exists());
    drop(link);
    eventually(|| !Path::new(&program).exists()).await;
}

#[tokio::test]
async fn a_worker_of_another_build_is_replaced_once_it_is_idle() {
    let cache = TempDir::new().unwrap();
    let target = dial("local", 30);
    let first = links(&cache).get(&target).await.unwrap();
    kill(&first);
    eventually(|| first.is_closed()).await;
    let (build, workers) = (&first.info().build, cache.path().join("workers"));
    let mut names = std::fs::read_dir(&workers).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let identity = names.find_map(|name| name.strip_suffix(".address").map(String::from)).unwrap();
    let mut start = std::process::Command::new(workers.join(format!("posel-worker-{build}")));
    start.args(["start", "--identity", &identity, "--build", "01d", "--idle", "30"]);
    assert!(start.output().unwrap().status.success());

    let lookup = links(&cache).get(&Dial { provision: false, ..target.clone() }).await.unwrap();
    assert_eq!(links(&cache).get(&target).await.unwrap().info().build, "01d");
    drop(lookup);
    // The worker learns a moment later that the other links have closed.
    let replace = async {
        loop {
            let link = links(&cache).get(&target).await.unwrap();
            if &link.info().build == build {
                break link;
            }
        }
    };
    kill(&tokio::time::timeout(Duration::from_secs(20), replace).await.unwrap());
}
