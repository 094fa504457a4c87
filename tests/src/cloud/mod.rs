//! Emulators of the cloud vendors. Their sandboxes are real processes, kept apart by `tests/servers/sandbox.sh`.

mod emulator;
pub mod modal;
pub mod vercel;

use std::process::Command;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::{Rig, repository, skip};

/// One rig's account with a vendor. The rig has its credentials, and ends what is left in it.
pub trait Cloud: Send + Sync {
    /// As messages name it.
    fn vendor(&self) -> &'static str;

    /// The settings of a target there.
    fn target(&self) -> Value;

    /// The variable that holds the secret credential, and its value.
    fn credential(&self) -> (&'static str, String);

    /// How many sandboxes are being billed.
    fn live(&self) -> usize;

    /// How many there have ever been.
    fn created(&self) -> usize;

    /// Breaks the connections that are open now.
    fn cut_streams(&self);

    /// From now on nothing passes to or from a sandbox, and no connection closes.
    fn stall(&self);

    /// Ends the sandboxes as their hard limit would.
    fn expire(&self);

    /// Makes the next attempt to get a sandbox go wrong.
    fn fail_create(&self, fault: Fault);
}

pub enum Fault {
    Quota,
    /// So many requests are told to come back in a moment.
    Throttle(u32),
    Image,
    /// The sandbox is made, and the connection breaks before the answer.
    LostAnswer,
}

/// Opens an account for a rig. `None`, after a `skip`, where this machine cannot have it.
pub type Start = fn(&Rig) -> Option<Arc<dyn Cloud>>;

/// A rig whose default target is a sandbox.
pub fn default_target(start: Start) -> Option<Rig> {
    Some(rig(start)?.0)
}

/// The same, with its account.
pub fn rig(start: Start) -> Option<(Rig, Arc<dyn Cloud>)> {
    let rig = Rig::new();
    let cloud = start(&rig)?;
    rig.config(json!({"terminal": cloud.target()}));
    Some((rig, cloud))
}

/// False, after a `skip`, where an emulator could not keep its sandboxes apart.
pub fn can_isolate() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let mut probe = Command::new(repository().join("tests/servers/sandbox.sh"));
        probe.args(["boot", "--own-network", "probe", "true"]).output().is_ok_and(|output| output.status.success())
    });
    if !*CAN {
        skip("emulated sandboxes need root, namespaces and overlayfs");
    }
    *CAN
}

/// Makes a test per vendor out of each named `fn(&Rig, &dyn Cloud)`. The rig's default target is a sandbox.
#[macro_export]
macro_rules! cloud_tests {
    ($($body:ident),+ $(,)?) => {$(
        mod $body {
            $crate::cloud_tests!(@test $body, modal, $crate::cloud::modal::start);
            $crate::cloud_tests!(@test $body, vercel, $crate::cloud::vercel::start);
        }
    )+};
    (@test $body:ident, $vendor:ident, $start:expr) => {
        #[test]
        fn $vendor() {
            $crate::cloud::rig($start).iter().for_each(|(rig, cloud)| super::$body(rig, &**cloud));
        }
    };
}
