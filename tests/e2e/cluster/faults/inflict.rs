//! Breaking a part, and mending it.

use std::thread::{self, ScopedJoinHandle};
use std::time::Duration;

use posel_tests::{Node, Signal, eventually};

use super::plan::{Fault, Kind};
use super::{EACH, Trial, history::now_ms};

impl Trial {
    /// A part has one fault at a time, and one of each sort is left whole. That need not be a quorum of etcd.
    pub fn inflict_all(&self, faults: &[Fault]) {
        thread::scope(|scope| {
            let mut active: Vec<(&Fault, ScopedJoinHandle<()>)> = Vec::new();
            for fault in faults {
                thread::sleep(fault.gap);
                loop {
                    active
                        .extract_if(.., |(_, thread)| thread.is_finished())
                        .for_each(|(_, thread)| thread.join().unwrap());
                    let alike: Vec<_> = active.iter().filter(|(other, _)| other.part == fault.part).collect();
                    if alike.len() < EACH - 1 && alike.iter().all(|(other, _)| other.index != fault.index) {
                        break;
                    }
                    thread::sleep(Duration::from_millis(50));
                }
                active.push((fault, scope.spawn(|| self.inflict(fault))));
            }
        });
        (0..EACH).for_each(|index| self.assert_running(index));
    }

    pub fn inflict(&self, fault: &Fault) {
        let Fault { kind, index, length, .. } = *fault;
        let (node, machine, database) = (self.cluster.node(index), &self.machines[index], &self.cluster.database);
        let member = || self.cluster.etcd.member(index);
        let between = |strike: &dyn Fn(), mend: &dyn Fn()| {
            let began = now_ms();
            strike();
            thread::sleep(length);
            mend();
            println!("{began}..{} {kind:?} {index}", now_ms());
        };
        match kind {
            Kind::KillController => between(&|| self.stop_controller(index, Signal::KILL), &|| supervise(node)),
            Kind::TerminateController => between(&|| self.stop_controller(index, Signal::TERM), &|| supervise(node)),
            Kind::PauseController => between(&|| node.pause(), &|| node.resume()),
            Kind::IsolateController => between(&|| node.isolate(), &|| node.rejoin()),
            Kind::CutControllerFromEtcd => between(&|| node.cut_from_etcd(), &|| node.rejoin()),
            Kind::CutControllerFromDatabase => between(&|| node.cut_from_database(), &|| node.rejoin()),
            Kind::KillWorker => between(&|| machine.crash(), &|| machine.link.launch()),
            Kind::KillWorkerLink => between(&|| machine.kill_link(), &|| machine.link.launch()),
            Kind::PauseWorker => between(&|| machine.signal(Signal::STOP), &|| machine.signal(Signal::CONT)),
            Kind::IsolateWorker => between(&|| machine.isolate(), &|| machine.rejoin()),
            Kind::KillEtcd => between(&|| member().kill(), &|| member().launch()),
            Kind::PauseEtcd => between(&|| member().pause(), &|| member().resume()),
            Kind::IsolateEtcd => between(&|| member().isolate(), &|| member().rejoin()),
            Kind::RestartDatabase => between(&|| database.stop(), &|| database.resume()),
            Kind::CrashDatabase => between(&|| database.crash(), &|| database.resume()),
        }
    }

    fn stop_controller(&self, index: usize, signal: Signal) {
        let node = self.cluster.node(index);
        assert!(node.is_running(), "controller {index} ended by itself");
        if signal == Signal::KILL { node.kill() } else { drop(node.terminate().ok()) }
    }

    fn assert_running(&self, index: usize) {
        assert!(self.cluster.node(index).is_running(), "controller {index} ended by itself");
        self.machines[index].assert_running();
    }
}

/// As systemd would: a controller gives up starting while etcd or the database is away.
fn supervise(node: &Node) {
    eventually("a controller to start", || {
        node.launch();
        node.has_said("listening on https://")
    });
}
