//! Cloud sandboxes. What is not named after a vendor runs against the emulator of each.

mod breaks;
mod life;
mod modal;
mod vercel;

use posel_tests::cloud::Cloud;
use posel_tests::{Launch, Rig, Value, eventually, json};

/// Short enough to wait for, and long enough to span two commands on a loaded machine.
fn shorten_lifetime(rig: &Rig) {
    rig.config(json!({"terminal": {"lifetime_seconds": 8}}));
}

#[track_caller]
fn nothing_is_left(cloud: &dyn Cloud) {
    eventually("the last sandbox to end by itself", || cloud.live() == 0);
}

/// What the tests with a real account do.
fn round_trip_and_end(rig: &Rig, target: Value) {
    rig.config(json!({"terminal": target}));
    rig.config(json!({"terminal": {"lifetime_seconds": 20, "max_lifetime_seconds": 300, "sandbox_network": false}}));
    let data: Vec<u8> = (0..3_000_000).map(|_| fastrand::u8(b' '..b'~')).collect();
    rig.command(["exec", "--", "cat > data"]).run_with(data.clone()).ok();
    assert!(rig.sh("cat data").as_bytes() == data, "the data came back changed");
    let live = || rig.posel(["targets", "terminal", "--json"]).ok().json()[0]["live"].take();
    assert_eq!(live(), true);
    eventually("the sandbox to end by itself", || live() == false);
}
