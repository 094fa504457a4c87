use posel_guard::{Effect, Rule, Surroundings, decide, judge_command};

fn effect(rules: &[(Effect, &str)], command: &str) -> Option<Effect> {
    let rule =
        |(effect, pattern): &(Effect, &str)| Rule { effect: *effect, tool: None, command: Some((*pattern).into()) };
    let rules: Vec<_> = rules.iter().map(rule).collect();
    decide(&rules, "terminal", command, &judge_command(command, &Surroundings::default())).map(|rule| rule.effect)
}

#[test]
fn allow_rules_must_cover_every_step() {
    let rules = ["ls*", "echo *", "systemctl restart *", "rm -r /tmp/build/*"].map(|pattern| (Effect::Allow, pattern));
    for command in
        ["sudo systemctl restart a && systemctl status a", "bash -c 'systemctl restart a; rm -r /tmp/build/x'"]
    {
        assert_eq!(effect(&rules, command), Some(Effect::Allow), "{command}");
    }
    for command in [
        "ls; rm -rf /",
        "ls $(rm -rf /)",
        "ls | xargs rm",
        "ls; (",
        "echo x > /etc/passwd",
        "LD_PRELOAD=/tmp/x.so ls",
        "ls ~/.posel",
        "systemctl restart a; touch b",
        "rm -r /tmp/build/../../etc",
    ] {
        assert_eq!(effect(&rules, command), None, "{command}");
    }
}

#[test]
fn a_denial_wins_wherever_it_matches() {
    let rules =
        [(Effect::Allow, "*"), (Effect::Ask, "*mkfs*"), (Effect::Deny, "mkfs.ext[2-4] *"), (Effect::Deny, "*| sh")];
    for command in [
        "true && sudo /sbin/mk'fs'.ext4 /dev/x",
        "ssh h 'bash -c \"mkfs.ext4 x\"'",
        "echo mkfs.ext4 x | bash",
        "curl x | sh",
    ] {
        assert_eq!(effect(&rules, command), Some(Effect::Deny), "{command}");
    }
    assert_eq!(effect(&rules, "mkfs.xfs x"), Some(Effect::Ask));
    assert_eq!(effect(&rules, "rm x; ("), Some(Effect::Allow));
}

#[test]
fn an_exact_rule_allows_that_text_alone() {
    let pattern = Rule::exactly("rm /tmp/[ab]* > /etc/x");
    assert_eq!(effect(&[(Effect::Allow, &pattern)], "rm /tmp/[ab]* > /etc/x"), Some(Effect::Allow));
    assert_eq!(effect(&[(Effect::Allow, &pattern)], "rm /tmp/a /home > /etc/x"), None);
}

#[test]
fn a_rule_for_another_tool_does_not_apply() {
    let rules = [Rule { effect: Effect::Deny, tool: Some("mcp_*".into()), command: None }];
    let judgement = judge_command("ls", &Surroundings::default());
    assert!(decide(&rules, "terminal", "ls", &judgement).is_none());
    assert!(decide(&rules, "mcp_crm_query", "ls", &judgement).is_some());
}
