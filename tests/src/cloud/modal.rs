//! Drives `tests/servers/modal_emulator`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::emulator::Emulator;
use super::{Cloud, Fault, can_isolate};
use crate::{Rig, python_tool};

/// The interpreter that has Modal's SDK.
pub fn python() -> PathBuf {
    python_tool(&["modal==1.7.1"]).join("python")
}

static EMULATOR: LazyLock<Emulator> = LazyLock::new(|| Emulator::start(&python(), "modal_emulator"));

pub struct Account {
    pub token_id: String,
    pub token_secret: String,
    pub url: String,
}

pub fn start(rig: &Rig) -> Option<Arc<dyn Cloud>> {
    Account::open(rig).map(|account| account as _)
}

impl Account {
    /// Gives the rig its credentials, as variables.
    pub fn open(rig: &Rig) -> Option<Arc<Self>> {
        if !can_isolate() {
            return None;
        }
        let [token_id, token_secret] = ["ak", "as"].map(|kind| format!("{kind}-{:016x}", fastrand::u64(..)));
        let account = Arc::new(Self { token_id, token_secret, url: EMULATOR.url.clone() });
        account.order(json!({"do": "open", "secret": account.token_secret}));
        rig.env("MODAL_SERVER_URL", &account.url).env("MODAL_TOKEN_ID", &account.token_id);
        rig.env("MODAL_TOKEN_SECRET", &account.token_secret).plant("MODAL_TOKEN_SECRET", &account.token_secret);
        rig.keep(account.clone());
        Some(account)
    }

    pub fn order(&self, mut order: Value) -> Value {
        order["account"] = json!(self.token_id);
        EMULATOR.order(&order)
    }

    /// Its `definitions`, `images` and `apps`, and the `headers` of the last call.
    pub fn state(&self) -> Value {
        self.order(json!({"do": "tell"}))
    }

    pub fn fault(&self, fault: &str, times: u32) {
        self.order(json!({"do": "fault", "fault": fault, "times": times}));
    }
}

impl Cloud for Account {
    fn vendor(&self) -> &'static str {
        "Modal"
    }

    fn target(&self) -> Value {
        json!({"backend": "modal", "modal_image": "debian:12"})
    }

    fn credential(&self) -> (&'static str, String) {
        ("MODAL_TOKEN_SECRET", self.token_secret.clone())
    }

    fn live(&self) -> usize {
        serde_json::from_value(self.state()["live"].take()).unwrap()
    }

    fn created(&self) -> usize {
        self.state()["definitions"].as_array().unwrap().len()
    }

    fn cut_streams(&self) {
        self.order(json!({"do": "cut"}));
    }

    fn stall(&self) {
        self.order(json!({"do": "stall"}));
    }

    fn expire(&self) {
        self.order(json!({"do": "expire"}));
    }

    fn fail_create(&self, fault: Fault) {
        match fault {
            Fault::Quota => self.fault("quota", 1),
            Fault::Throttle(times) => self.fault("throttle", times),
            Fault::Image => self.fault("image", 1),
            Fault::LostAnswer => self.fault("lost_answer", 1),
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.order(json!({"do": "close"}));
    }
}
