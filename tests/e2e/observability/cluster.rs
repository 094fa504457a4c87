//! A trace and the metrics across the controllers of a cluster.

use posel_tests::{Cluster, Launch, Rig, Step, eventually};

use super::{
    collector::{Collector, Span},
    server::{scrape, total},
    traces::names,
};

#[test]
fn a_trace_follows_a_call_that_is_passed_on_and_a_session_that_is_taken_over() {
    let rig = Rig::new();
    let collector = Collector::of(&rig);
    rig.env("POSEL_METRICS", "127.0.0.1:0");
    let cluster = Cluster::builder().rig(rig).controllers(2).start();
    let (rig, first, second) = (&cluster.rig, cluster.node(0), cluster.node(1));
    let wait = format!("cd {}; touch began; until [ -e go ]; do sleep 0.1; done", rig.work().display());
    rig.model().script_by_turn([Step::run(&wait), Step::say("done")]);
    let session = first.posel(["run", "--yes", "--detach", "wait"]).ok().stdout.trim().to_owned();
    eventually("the command", || rig.exists("began"));

    let watcher = second.command(["sessions", "attach", "--json", &session]).start();
    watcher.wait_for("touch began");
    first.terminate().ok();
    rig.write("go", "");
    watcher.wait().ok();

    let attach = "posel.v1.Controller/Attach";
    eventually("a call within a call", || {
        let calls = collector.named(attach);
        let instance = |call: &Span| call.resource["service.instance.id"].clone();
        calls
            .iter()
            .any(|inner| calls.iter().any(|outer| inner.parent == outer.id && instance(inner) != instance(outer)))
    });
    eventually("both runs", || collector.named("invoke_agent posel").len() == 2);
    let path = collector.path_to("invoke_agent posel");
    assert_eq!(names(&path), ["posel run", "posel.v1.Controller/Run", "invoke_agent posel"]);
    let runs = collector.named("invoke_agent posel");
    assert!(runs.iter().all(|run| (&run.trace, &run.parent) == (&path[1].trace, &path[1].id)));
    assert_eq!(runs.iter().filter(|run| run.attributes["posel.outcome"] == "completed").count(), 1);
    assert_eq!(runs.iter().filter(|run| run.attributes["posel.outcome"] == "interrupted").count(), 1);
    assert_eq!(total(&scrape(&second.log()), "posel_takeovers_total", &[]), 1.0);
}
