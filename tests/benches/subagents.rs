//! A sub-agent on each of many hosts.

use posel_tests::{Rig, SshLab, Step, json};

use crate::measure::{Times, time};

const HOSTS: usize = 100;
const STEPS: usize = 5;

pub fn on_each_host() {
    let rig = Rig::new();
    let lab = SshLab::new(&rig).unwrap();
    let _server = lab.server("web").hosts(HOSTS).start();
    rig.model().lenient().respond(|request| match (request.user_texts()[0].as_str(), request.turn()) {
        ("survey", 0) => Step::call("delegate_task", json!({"goal": "look", "for_each": "all"})),
        ("survey", _) => Step::say(&request.last_result().to_string()),
        (_, ..STEPS) => Step::run("uname"),
        _ => Step::say(&format!(
            "{} answers",
            request.results().iter().filter(|result| result["output"] == "Linux\n").count()
        )),
    });
    let _serve = rig.serve();
    let expected = format!(r#""count":{HOSTS},"status":"completed","summary":"{STEPS} answers""#);
    let survey = || time(rig.command(["run", "--on", "web*", "survey"]), |output| output.contains(&expected));
    Times::of(5, survey).print("posel: 100 sub-agents on 100 SSH hosts, 5 steps each, warm");
}
