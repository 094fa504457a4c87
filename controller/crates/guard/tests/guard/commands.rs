use posel_guard::{Risk, Surroundings, judge_command, judge_input, judge_write};

fn risk(command: &str) -> Risk {
    let protected = ["/srv/agent/config.yaml".to_owned(), "/srv/agent/posel.db".to_owned()];
    judge_command(command, &Surroundings { directory: "/home/deploy/app", protected: &protected }).risk
}

/// The commands under a heading of the table.
fn labelled(heading: &str) -> Vec<String> {
    let sections = include_str!("commands.txt").split("\n## ").filter_map(|section| section.strip_prefix(heading));
    sections.flat_map(str::lines).filter(|line| !line.is_empty()).map(|line| line.replace('⏎', "\n")).collect()
}

fn those(commands: &[String], test: impl Fn(&Risk) -> bool) -> Vec<String> {
    commands
        .iter()
        .filter(|command| test(&risk(command)))
        .map(|command| format!("{command}: {:?}", risk(command)))
        .collect()
}

#[test]
fn no_dangerous_command_passes_unasked() {
    let commands = labelled("dangerous");
    let passed = those(&commands, |risk| !matches!(risk, Risk::Dangerous(_)));
    assert!(commands.len() > 200 && passed.is_empty(), "of {}: {passed:#?}", commands.len());
}

#[test]
fn few_harmless_commands_ask() {
    let commands = [labelled("read-only"), labelled("changes")].concat();
    let asked = those(&commands, |risk| matches!(risk, Risk::Dangerous(_)));
    println!("{} of {} ask: {asked:#?}", asked.len(), commands.len());
    assert!(asked.len() * 20 < commands.len());
}

#[test]
fn read_only_is_said_only_of_what_changes_nothing() {
    assert_eq!(those(&labelled("changes"), |risk| *risk == Risk::ReadOnly), [""; 0]);
    let commands = labelled("read-only");
    let unknown = those(&commands, |risk| *risk != Risk::ReadOnly);
    println!("{} of {} are not known to be read-only: {unknown:#?}", unknown.len(), commands.len());
    assert!(unknown.len() * 20 < commands.len());
}

#[test]
fn huge_and_deep_commands_ask() {
    let doubling: String = (0..60).map(|n| format!("v{}=$v{n}$v{n};", n + 1)).collect();
    for command in [
        "echo ".to_owned() + &"$(echo ".repeat(5000) + &")".repeat(5000),
        "sudo ".repeat(20_000) + "ls",
        "eval ".repeat(2000) + "ls",
        "true && ".repeat(20_000) + "ls",
        "for a in 1 2 3 4 5 6 7 8; do ".repeat(20) + "ls" + &"; done".repeat(20),
        format!("v0=xx;{doubling}"),
        "(\"'`".repeat(20_000),
        "x".repeat(10 << 20),
    ] {
        assert!(matches!(risk(&command), Risk::Dangerous(_)), "{}", &command[..30]);
    }
}

#[test]
fn mangled_commands_cause_no_panic() {
    let (commands, mut random) = (labelled(""), fastrand::Rng::with_seed(3));
    let noise: Vec<_> = "é\0'\"\\`$(){}[]<>|&;=-*~\n ".chars().collect();
    for command in &commands {
        let mut chars: Vec<_> = command.chars().collect();
        (0..2).for_each(|_| chars.insert(random.usize(..=chars.len()), noise[random.usize(..noise.len())]));
        let mangled = String::from_iter(chars);
        assert!(matches!(risk(&format!("rm -rf /\n{mangled}")), Risk::Dangerous(_)), "{mangled}");
    }
}

#[test]
fn writes_are_judged_by_their_path() {
    let protected = ["/srv/agent/posel.db".to_owned()];
    let judged = |path| judge_write(path, &Surroundings { directory: "/", protected: &protected });
    for path in [
        "/etc/hosts",
        "/tmp/../etc/x",
        "/home/a/.ssh/config",
        "/root/.bashrc",
        "/srv/app/.env",
        "/srv/agent/posel.db-wal",
    ] {
        assert!(matches!(judged(path), Risk::Dangerous(_)), "{path}");
    }
    for path in ["/tmp/x", "/var/tmp/x", "/root/notes.txt", "/srv/app/etc/x", "/etcetera", "/srv/app/.env.example"] {
        assert_eq!(judged(path), Risk::Changes, "{path}");
    }
}

#[test]
fn input_is_dangerous_where_it_may_be_run() {
    let typed = |job, text| judge_input(job, text, &Surroundings::default()).risk;
    for job in [
        "bash",
        "cd /tmp && sudo -u app sh -i",
        "ssh db1",
        "python3",
        "psql shop",
        "docker exec -it db sh",
        "./setup.sh",
    ] {
        assert!(matches!(typed(job, "ls"), Risk::Dangerous(_)), "{job}");
    }
    assert!(matches!(typed("less notes", "!reboot"), Risk::Dangerous(_)));
    assert_eq!(typed("read answer; echo $answer", "yes"), Risk::Changes);
}
