//! `deploy/Dockerfile` and the Compose file, as they are shipped.

use std::{fs, process::Command, time::Duration};

use posel_tests::{Launch, Output, Rig, docker, eventually, json, repository};

const UP_DEADLINE: Duration = Duration::from_secs(300);

/// Its name is also its image's. Dropping it removes all that it has made.
struct Project {
    name: String,
    images: docker::ServiceImages,
    /// The old builder leaves the first stage behind as an image.
    stage: Option<String>,
}

impl Project {
    fn command(&self, arguments: &[&str]) -> Command {
        let has_plugin = docker::cli(["compose", "version"]).code() == 0;
        let mut command = Command::new(if has_plugin { "docker" } else { "docker-compose" });
        command.args(has_plugin.then_some("compose")).args(["--project-name", &self.name, "--file"]);
        command.arg(repository().join("deploy/compose/compose.yaml")).args(arguments);
        command
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| matches!(&**name, "PATH" | "HOME" | "DOCKER_HOST")));
        command.envs([("POSEL_IMAGE", &*self.name), ("ETCD_IMAGE", self.images.etcd)]);
        command.env("POSTGRES_IMAGE", self.images.postgres);
        command.envs(["POSEL_PORT1", "POSEL_PORT2", "POSEL_PORT3"].map(|port| (port, "0")));
        command
    }

    fn containers(&self, label: &str) -> Vec<String> {
        let filters = [format!("com.docker.compose.project={}", self.name), label.to_owned()];
        let filters = filters.map(|label| format!("--filter=label={label}"));
        docker::cli(["ps", "--quiet", &filters[0], &filters[1]]).ok().stdout.lines().map(String::from).collect()
    }

    #[track_caller]
    fn container(&self, service: &str) -> String {
        self.containers(&format!("com.docker.compose.service={service}")).pop().expect(service)
    }

    #[track_caller]
    fn posel(&self, service: &str, arguments: &[&str]) -> Output {
        docker::cli([&["exec", &self.container(service), "posel"], arguments].concat())
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.command(&["logs", "--no-color", "--tail", "30"]).run().stdout);
        }
        self.command(&["down", "--volumes", "--timeout", "0"]).start().wait_within(UP_DEADLINE);
        docker::cli(["image", "rm", &self.name].into_iter().chain(self.stage.as_deref()));
    }
}

#[test]
fn the_compose_cluster_runs_commands_before_and_after_a_controller_dies() {
    let Some(images) = docker::service_images() else { return };
    let (rig, mut project) =
        (Rig::new(), Project { name: format!("posel-test-{:08x}", fastrand::u32(..)), images, stage: None });
    // Without its symbols it is copied sooner, and it is copied more than once.
    rig.program("strip").arg(rig.binary()).args(["-o", "posel"]).run().ok();
    fs::copy(repository().join("deploy/Dockerfile"), rig.work().join("Dockerfile")).unwrap();
    let mut build = rig.program("docker");
    build.args(["build", "--force-rm", "--no-cache", "--tag", &project.name, "."]);
    for (name, value) in [
        ("BUILD_IMAGE", project.images.base),
        ("BASE_IMAGE", project.images.base),
        ("BINARY", "posel"),
        ("PACKAGES", ""),
    ] {
        build.arg(format!("--build-arg={name}={value}"));
    }
    let steps = build.start().wait_within(UP_DEADLINE).ok().stdout;
    project.stage = steps
        .rsplit_once(" : FROM ")
        .and_then(|(first, _)| Some(first.rsplit_once("---> ")?.1.lines().next()?.to_owned()));

    project.command(&["up", "--detach"]).start().wait_within(UP_DEADLINE).ok();
    eventually("both workers", || {
        project.posel("controller2", &["worker", "list"]).stdout.matches("online").count() == 2
    });
    let published: String =
        project.containers("com.docker.compose.service").iter().map(|id| docker::cli(["port", id]).stdout).collect();
    let addresses: Vec<_> =
        published.lines().map(|line| line.strip_prefix("7443/tcp -> 127.0.0.1:").expect(line)).collect();
    assert_eq!(addresses.len(), 3, "{published}");

    let token = project.posel("controller1", &["token", "create", "ada"]).ok().stdout;
    let urls: Vec<_> = addresses.iter().map(|port| format!("https://127.0.0.1:{port}")).collect();
    rig.env("POSEL_CONTROLLER", urls.join(",")).env("POSEL_TOKEN", token.trim());
    let exec = || {
        let lines = rig
            .posel(["exec", "--on", "all", "--json", "--", "hostname; id -un; getent hosts postgres etcd; true"])
            .lines();
        let mut said: Vec<_> = lines.iter().map(|line| line["stdout"].as_str().unwrap().to_owned()).collect();
        said.sort();
        said
    };
    assert_eq!(exec(), ["worker1\nposel\n", "worker2\nposel\n"]);

    let read = "cat /secrets/cluster.key /secrets/postgres.password";
    let secrets = docker::cli(["exec", &project.container("controller1"), "sh", "-c", read]).ok().stdout;
    let call = json!({"command": read, "on": "local"}).to_string();
    let shown = project.posel("controller1", &["tools", "call", "terminal", &call]).ok().stdout;
    assert!(secrets.lines().count() == 2 && secrets.lines().all(|secret| !shown.contains(secret)), "{shown}");

    let joined = docker::cli(["logs", &project.container("worker1")]).stderr;
    let (holder, _) = joined.rsplit_once("joined https://").unwrap().1.split_once(':').unwrap();
    docker::cli(["kill", &project.container(holder)]).ok();
    eventually("the workers to move", || exec() == ["worker1\nposel\n", "worker2\nposel\n"]);
    assert!(rig.posel(["sessions", "list", "--json"]).ok().json().as_array().unwrap().len() >= 2);
}
