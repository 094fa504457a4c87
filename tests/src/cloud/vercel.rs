//! Drives `tests/servers/vercel_emulator`.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::emulator::Emulator;
use super::{Cloud, Fault, can_isolate};
use crate::{Rig, python};

static EMULATOR: LazyLock<Emulator> = LazyLock::new(|| Emulator::start(python::interpreter(), "vercel_emulator"));

pub struct Account {
    pub token: String,
    pub team: String,
    pub project: String,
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
        let [token, team, project] = ["token", "team", "prj"].map(|kind| format!("{kind}_{:016x}", fastrand::u64(..)));
        let account = Arc::new(Self { token, team, project });
        account.accept(&account.token);
        rig.env("VERCEL_API_URL", &EMULATOR.url).env("VERCEL_TEAM_ID", &account.team);
        rig.env("VERCEL_PROJECT_ID", &account.project).env("VERCEL_TOKEN", &account.token);
        rig.plant("VERCEL_TOKEN", &account.token);
        rig.keep(account.clone());
        Some(account)
    }

    pub fn accept(&self, token: &str) {
        self.order(json!({"do": "accept", "token": token}));
    }

    /// The `requests` that made sandboxes, the `names` in use, the count of `snapshots`, and of each `live` one
    /// its `routes`, its `timeout` and the milliseconds `left`.
    pub fn state(&self) -> Value {
        self.order(json!({"do": "tell"}))
    }

    pub fn fault(&self, fault: &str, times: u32) {
        self.order(json!({"do": "fault", "fault": fault, "times": times}));
    }

    /// From now on no deadline is granted that is further ahead than this.
    pub fn limit_deadlines(&self, seconds: u64) {
        self.order(json!({"do": "horizon", "milliseconds": seconds * 1000}));
    }

    fn order(&self, mut order: Value) -> Value {
        (order["team"], order["project"]) = (json!(self.team), json!(self.project));
        EMULATOR.order(&order)
    }
}

impl Cloud for Account {
    fn vendor(&self) -> &'static str {
        "Vercel"
    }

    fn target(&self) -> Value {
        json!({"backend": "vercel_sandbox", "container_memory": 2048})
    }

    fn credential(&self) -> (&'static str, String) {
        ("VERCEL_TOKEN", self.token.clone())
    }

    /// A snapshot is billed too.
    fn live(&self) -> usize {
        let state = self.state();
        state["live"].as_array().unwrap().len() + state["snapshots"].as_u64().unwrap() as usize
    }

    fn created(&self) -> usize {
        self.state()["requests"].as_array().unwrap().len()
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
        self.expire();
    }
}
