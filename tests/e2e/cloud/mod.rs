//! Cloud sandboxes. What is not named after a vendor runs against the emulator of each.

mod breaks;
mod life;
mod modal;

use posel_tests::cloud::Cloud;
use posel_tests::{Rig, eventually, json};

/// Short enough to wait for, and long enough to span two commands on a loaded machine.
fn shorten_lifetime(rig: &Rig) {
    rig.config(json!({"terminal": {"lifetime_seconds": 8}}));
}

#[track_caller]
fn nothing_is_left(cloud: &dyn Cloud) {
    eventually("the last sandbox to end by itself", || cloud.live() == 0);
}
