//! Starting the worker on the controller's own machine.

use posel_tests::{Launch, Rig, skip};

#[test]
fn the_worker_runs_from_elsewhere_when_the_cache_will_not_do() {
    for options in ["noexec", "size=4k", "ro"] {
        let rig = Rig::new();
        if rig.program("unshare").args(["--map-root-user", "--mount", "true"]).run().code() != 0 {
            return skip("no mount namespaces");
        }
        let script = r#"mkdir "$POSEL_HOME/cache" && mount -t tmpfs -o "$1" tmpfs "$POSEL_HOME/cache" &&
            "$0" exec -- 'readlink /proc/$PPID/exe'"#;
        let mut unshare = rig.program("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(rig.binary()).arg(options);
        unshare.run().ok().prints(&format!("{}/tmp/posel-0/posel-worker-", rig.root().display()));
    }
}
