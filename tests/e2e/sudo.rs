//! Real sudo with a real password, on SSH hosts that are containers which the test makes.

use posel_tests::{Rig, SshLab, Step, Terminal, assert_contains, docker, eventually, json};

use crate::{chat, subagents};

const PASSWORD: &str = "horse 'battery' $taple";
const PROMPT: &str = "sudo password for";

/// `ann` needs her password, and `free` none. sudo's own words are Czech.
const SET_UP: &str = r#"
    mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key <<< y
    for user in ann free; do
        useradd -m -s /bin/bash -p '*' $user; install -D -m 644 <(echo "$1") /home/$user/.ssh/authorized_keys
    done
    echo "ann:$2" | chpasswd -c SHA256
    echo 'export LANGUAGE=cs LANG=C.UTF-8' >> /etc/profile
    sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth
    printf '%s\n' 'ann ALL=(ALL) ALL' 'free ALL=(ALL) NOPASSWD: ALL' 'Defaults timestamp_timeout=0, !fqdn' \
        'Defaults passprompt="Heslo: ", badpass_message="Zkuste to znovu.", logfile=/var/log/sudo' > /etc/sudoers
    echo set-up-done; exec sleep infinity"#;

/// A host that is `web1` to `web3` for ann, and `free`. The default target is `web1`.
fn host() -> Option<(Rig, String)> {
    let (image, rig) = (docker::debian()?, docker::rig());
    let id = {
        let lab = SshLab::new(&rig)?;
        let posel = format!("--volume={}:/usr/local/bin/posel:ro", rig.binary().display());
        let arguments =
            ["--init", "--network=none", "--hostname=localhost", &posel, image, "bash", "-c", SET_UP, "set-up"];
        let id = docker::start(&rig, arguments.into_iter().chain([lab.public_key("id").as_str(), PASSWORD]));
        let route = format!("StrictHostKeyChecking accept-new\nProxyCommand docker exec -i {id} /usr/sbin/sshd -i");
        lab.configure(&format!("Host web?\nUser ann\n{route}\nHost free\nUser free\n{route}"));
        id
    };
    eventually("the host's start", || docker::cli(["logs", &id]).stdout.contains("set-up-done"));
    let ssh = json!({"backend": "ssh"});
    rig.config(json!({"terminal": {"backend": "ssh", "ssh_host": "web1"}, "targets": {"web[1-3]": ssh, "free": ssh}}));
    Some((rig, id))
}

/// Answers the terminal's `number`th prompt.
#[track_caller]
fn enter(terminal: &mut Terminal, number: usize, password: &str) {
    terminal.wait_until("a password prompt", |screen| screen.matches(PROMPT).count() == number);
    terminal.send(&format!("{password}\r"));
}

#[track_caller]
fn ends_well(mut terminal: Terminal, prompts: usize) -> String {
    assert_eq!(terminal.wait(), 0, "{}", terminal.screen());
    assert_eq!(terminal.transcript().matches(PROMPT).count(), prompts, "{}", terminal.screen());
    assert!(!terminal.transcript().contains("horse"));
    terminal.screen()
}

#[test]
fn only_a_sudo_that_needs_a_password_prompts() {
    let Some((rig, _)) = host() else { return };
    for command in ["/usr/bin/sudo id", "env A=1 sudo id"] {
        let mut terminal = rig.terminal(["exec", "--on", "web1", "--", command]);
        enter(&mut terminal, 1, PASSWORD);
        let screen = ends_well(terminal, 1);
        ["sudo password for web1", command, "uid=0(root)"].iter().for_each(|part| assert_contains(&screen, part));
    }
    ends_well(rig.terminal(["exec", "--on", "web1", "--", "echo sudo > notes.txt; grep sudo notes.txt"]), 0);
    ends_well(rig.terminal(["exec", "--on", "web1", "--", "! sudo -n true"]), 0);
    assert_contains(ends_well(rig.terminal(["exec", "--on", "free", "--", "sudo id"]), 0), "uid=0(root)");

    rig.posel(["exec", "--on", "web1", "--", "sudo id"]).exits(1).says("this needs the main conversation");
    assert_contains(&rig.agent([Step::run("sudo id")])[0]["output"], "this needs the main conversation");
}

#[test]
fn a_wrong_password_is_dropped_and_the_right_one_serves_a_whole_fan_out() {
    let Some((rig, id)) = host() else { return };
    let mut terminal = rig.terminal(["exec", "--on", "web*", "--", "sudo true && sudo true"]);
    enter(&mut terminal, 1, "wrong horse");
    assert_contains(terminal.screen(), "sudo password for web[1-3]");
    enter(&mut terminal, 2, PASSWORD);
    ends_well(terminal, 2);
    let log = docker::cli(["exec", &id, "cat", "/var/log/sudo"]).ok().stdout;
    assert_eq!((log.matches("COMMAND=").count(), log.contains("incorrect")), (6, false), "{log}");

    let mut terminal = rig.terminal(["exec", "--on", "web*", "--", "sudo true"]);
    enter(&mut terminal, 1, "");
    assert_eq!((terminal.wait(), terminal.transcript().matches(PROMPT).count()), (1, 1), "{}", terminal.screen());
}

#[test]
fn the_password_reaches_sudo_and_nothing_else() {
    let Some((rig, _)) = host() else { return };
    rig.plant("the sudo password", PASSWORD);
    let everything = "sudo sh -c 'cat /proc/[2-9]*/cmdline /proc/[2-9]*/environ' 2>&1 | grep -ac 'hors[e]'";
    let model = rig.script([
        Step::run("printf data | sudo tee f > /dev/null"),
        Step::run("sudo tee g > /dev/null <<EOF\nmore\nEOF"),
        Step::run("sudo true; cat"),
        Step::run("cat f g"),
        Step::run(everything),
        Step::call(
            "patch",
            json!({"path": "/etc/profile", "old_string": "LANGUAGE=cs", "new_string": "LANGUAGE=sk", "sudo": true}),
        ),
        Step::call("terminal", json!({"command": "sudo id", "pty": true, "timeout": 20})),
        Step::say("done"),
    ]);
    let mut terminal = rig.terminal(["run", "--yes", "do it"]);
    enter(&mut terminal, 1, PASSWORD);
    ends_well(terminal, 1);
    let results = model.last().results();
    let outputs: Vec<_> =
        results[2..5].iter().map(|result| result["output"].as_str().unwrap_or_default().trim()).collect();
    assert_eq!(outputs, ["", "datamore", "0"]);
    assert_contains(&results[5]["diff"], "+export LANGUAGE=sk");
    assert_contains(&results[6]["output"], "uid=0(root)");
}

#[test]
fn a_background_job_and_the_sudo_flag_use_the_same_prompt() {
    let Some((rig, id)) = host() else { return };
    let wait = Step::with(|request| {
        Step::call("process", json!({"action": "wait", "session_id": request.last_result()["session_id"]}))
    });
    let start = Step::call("terminal", json!({"command": "sleep 1.5; sudo id", "background": true}));
    let model = rig.script([start, wait, Step::say("done")]);
    let file = rig.write("motd", "hello\n");
    let runs: [&[&str]; 3] = [
        &["run", "--yes", "do it"],
        &["cp", "--sudo", file.to_str().unwrap(), "web1:/root/motd"],
        &["exec", "--on", "web1", "--sudo", "--", "echo again >> /root/motd"],
    ];
    for arguments in runs {
        let mut terminal = rig.terminal(arguments);
        enter(&mut terminal, 1, PASSWORD);
        ends_well(terminal, 1);
    }
    assert_contains(&model.last().last_result()["output"], "uid=0(root)");
    assert_eq!(docker::cli(["exec", &id, "cat", "/root/motd"]).ok().stdout, "hello\nagain\n");
}

#[test]
fn on_the_controller_s_own_machine_too_only_a_password_is_a_reason_to_ask() {
    let Some((_rig, id)) = host() else { return };
    let as_user = |user| docker::cli(["exec", &id, "runuser", "-u", user, "--", "posel", "exec", "--", "sudo id"]);
    assert_contains(&as_user("free").ok().stdout, "uid=0(root)");
    as_user("ann").exits(1).says("this needs the main conversation");
}

#[test]
fn no_password_is_asked_for_a_container() {
    let Some((rig, id)) = host() else { return };
    rig.config(json!({"targets": {"box": {"backend": "docker", "docker_container": id, "docker_user": "ann"}}}));
    let screen = ends_well(rig.terminal(["exec", "--on", "box", "--", "! sudo true"]), 0);
    assert_contains(screen, "none is ever sent to a container");
}

#[test]
fn a_sub_agent_never_gets_its_parent_s_password() {
    let Some((rig, _)) = host() else { return };
    let root = vec![Step::run("sudo id"), subagents::tasks(&["child"])];
    subagents::cast(&rig, [("root", root), ("child", vec![Step::run("sudo id")])]);
    let mut terminal = rig.terminal(["run", "--yes", "root"]);
    enter(&mut terminal, 1, PASSWORD);
    ends_well(terminal, 1);
    assert_contains(&subagents::results_of(&rig, "root")[0], "uid=0");
    let result = &subagents::results_of(&rig, "child")[0];
    assert_contains(result, "this needs the main conversation");
    assert!(!result.to_string().contains("uid=0"));
}

#[test]
fn a_chat_asks_once_for_all_its_turns_and_keeps_the_password_to_itself() {
    let Some((rig, _)) = host() else { return };
    let _controller = rig.serve();
    let model = rig.script([Step::run("sudo id"), Step::say("First."), Step::run("sudo id"), Step::say("Second.")]);
    let mut terminal = chat::open(&rig, &["--yes"]);
    terminal.send("one\r");
    enter(&mut terminal, 1, PASSWORD);
    terminal.wait_for("First.");
    chat::say(&mut terminal, "two", "Second.");
    assert_contains(&model.last().last_result()["output"], "uid=0(root)");

    model.script([Step::run("sudo id"), Step::say("Third.")]);
    rig.posel(["run", "--continue", "--yes", "three"]).ok();
    assert_contains(&model.last().last_result()["output"], "this needs the main conversation");
    terminal.send("/quit\r");
    ends_well(terminal, 1);
}

#[test]
fn a_scheduled_run_is_never_asked_for_a_password() {
    let Some((rig, _)) = host() else { return };
    let model = rig.script([Step::run("sudo id"), Step::say("done")]);
    rig.posel(["cron", "add", "job", "every 52w", "--yes", "do it"]).ok();
    ends_well(rig.terminal(["cron", "run", "job"]), 0);
    assert_contains(model.last().last_result(), "this needs the main conversation");
}
