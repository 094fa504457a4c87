//! The machine's Docker engine, seen through the `docker` command. Tests touch only what their rig has made.

mod images;
mod registry;
mod services;

use std::path::{Path, PathBuf};
use std::process::Command;

use posel_config::Profile;
use posel_store::Store;
use serde_json::{Value, json};

pub use self::images::{busybox, debian};
pub use self::registry::Registry;
pub use self::services::{ServiceImages, service_images};
use crate::{Launch, Output, Rig};

/// On the containers that [`start`] makes. Its value is the rig's profile.
const RIG_LABEL: &str = "posel-test.rig";

/// Runs `docker`.
#[track_caller]
pub fn cli<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Output {
    Command::new("docker").args(arguments).run()
}

/// A rig that removes its containers and volumes when it is dropped.
pub fn rig() -> Rig {
    let rig = Rig::new();
    rig.keep(Cleanup(rig.profile()));
    rig
}

/// A rig whose default target is a Debian container.
pub fn default_target() -> Option<Rig> {
    let image = debian()?;
    let rig = rig();
    rig.config(json!({"terminal": {"backend": "docker", "docker_image": image}}));
    Some(rig)
}

/// Starts a container that is not Posel's, as `docker run ARGUMENTS`, and gives its id. It goes with a [`rig`].
#[track_caller]
pub fn start<'a>(rig: &Rig, arguments: impl IntoIterator<Item = &'a str>) -> String {
    let label = format!("{RIG_LABEL}={}", rig.profile().display());
    let mut run = Command::new("docker");
    run.args(["run", "--detach", "--pull=never", "--label", &label]).args(arguments).run().ok().stdout.trim().into()
}

/// The ids of the containers that Posel has made for this rig, in any state.
pub fn containers(rig: &Rig) -> Vec<String> {
    store_label(&rig.profile()).map_or(Vec::new(), |label| labelled(&["ps", "--all"], &label))
}

/// `LABEL=VALUE`, as on everything that Posel makes for a profile.
pub fn store_label(profile: &Path) -> Option<String> {
    let database = Some(Profile::at(profile).database_path()).filter(|path| path.exists())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let store = Store::open(&database).await.ok()?;
        store.close().await;
        Some(format!("posel.store={}", store.id()))
    })
}

#[track_caller]
pub fn inspect(container: &str) -> Value {
    cli(["container", "inspect", container]).ok().json()[0].take()
}

fn labelled(list: &[&str], label: &str) -> Vec<String> {
    let filter = format!("--filter=label={label}");
    cli([list, &["--quiet", &filter]].concat()).stdout.lines().map(String::from).collect()
}

struct Cleanup(PathBuf);

impl Drop for Cleanup {
    fn drop(&mut self) {
        for label in store_label(&self.0).into_iter().chain([format!("{RIG_LABEL}={}", self.0.display())]) {
            for container in labelled(&["ps", "--all"], &label) {
                cli(["rm", "--force", "--volumes", &container]);
            }
            for volume in labelled(&["volume", "ls"], &label) {
                // It is in use until the engine has finished removing its container.
                crate::wait::poll(crate::DEADLINE, || (cli(["volume", "rm", "-f", &volume]).code() == 0).then_some(()));
            }
        }
    }
}
