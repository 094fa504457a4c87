use serde::{Deserialize, Serialize};

/// A controller process. Those of other releases read this too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// `MACHINE#RANDOM`. It lasts as long as the process, however often the lease is lost.
    pub id: String,
    /// Where its peers reach it.
    pub address: String,
    pub version: String,
    /// It is handing its sessions over, and takes on no more.
    #[serde(default)]
    pub leaving: bool,
    #[serde(default)]
    pub without_database: bool,
}

impl Member {
    /// For this process.
    pub fn new(machine: &str, address: String) -> Self {
        let (id, version) = (format!("{machine}#{:016x}", fastrand::u64(..)), env!("CARGO_PKG_VERSION").to_owned());
        Self { id, address, version, leaving: false, without_database: false }
    }

    /// Whether it can take work on.
    pub fn is_fit(&self) -> bool {
        !self.leaving && !self.without_database
    }

    /// An id that no member has, for what a controller on `machine` has given up.
    pub fn nobody_on(machine: &str) -> String {
        format!("{machine}#")
    }

    pub(crate) fn is_nobody(id: &str) -> bool {
        id.ends_with('#')
    }

    /// None if it is not a member's id.
    pub fn machine_of(id: &str) -> Option<&str> {
        id.rsplit_once('#').map(|(machine, _)| machine)
    }

    pub fn machine(&self) -> &str {
        Self::machine_of(&self.id).unwrap_or_default()
    }
}
