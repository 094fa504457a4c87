//! Commands and tools on a usual input and on one ten times its size, to find what grows faster than its work.
//! Each is timed with the controller built in, and over gRPC through a running `posel serve`.

use std::io::{BufWriter, Write};

use posel_tests::{McpMock, Rig, json};

use crate::{
    goals,
    measure::{Times, shell, time},
};

const SCALES: [usize; 2] = [1, 10];
/// Ten times the input may take this many times as long.
const MOST_GROWTH: f64 = 15.0;
const RUNS: usize = 3;

/// A line of shell with `posel` as `$0`, and text that it must print.
type Case = (&'static str, &'static str);

/// `prepare` makes the input at a scale.
fn compare(input: &str, prepare: impl Fn(&Rig, usize), cases: &[Case]) {
    println!("  {input}; milliseconds at a tenth and in full, built in and then served");
    let [small, large] = SCALES.map(|scale| {
        let rig = Rig::new();
        prepare(&rig, scale);
        let run =
            |(line, shown): &Case| Times::of(RUNS, || time(shell(&rig, line), |out| out.contains(shown))).median();
        let built_in: Vec<_> = cases.iter().map(run).collect();
        let _server = rig.serve();
        built_in.into_iter().zip(cases.iter().map(run)).map(|(built_in, served)| [built_in, served]).collect::<Vec<_>>()
    });
    let mut worst = 0.0_f64;
    for ((line, _), (small, large)) in cases.iter().zip(small.iter().zip(large)) {
        let ms = [small[0], large[0], small[1], large[1]].map(|time| format!("{:>7.0}", time.as_secs_f64() * 1e3));
        println!("  {}  {:.90}", ms.concat(), line.trim_start_matches("$0 "));
        worst = (0..2).map(|way| large[way].div_duration_f64(small[way])).fold(worst, f64::max);
    }
    goals::require(&format!("{input}: the worst growth, against {MOST_GROWTH}x"), MOST_GROWTH / worst, 1.0);
}

fn write_lines(rig: &Rig, name: &str, count: usize, line: impl Fn(usize) -> String) {
    let mut file = BufWriter::new(std::fs::File::create(rig.work().join(name)).unwrap());
    (0..count).for_each(|number| writeln!(file, "{}", line(number)).unwrap());
}

/// Runs `posel` so many times through a controller that is stopped afterwards.
fn repeat(rig: &Rig, times: usize, arguments: &str) {
    let server = rig.serve();
    time(shell(rig, &format!("seq {times} | xargs -P 8 -I N $0 {arguments} >/dev/null")), |_| true);
    server.kill();
}

pub fn inventory() {
    let prepare = |rig: &Rig, scale| {
        let group =
            |number: usize| if number.is_multiple_of(100) { format!("[g{}]\n", number / 100) } else { String::new() };
        write_lines(rig, "hosts.ini", 1000 * scale, |n| {
            format!("{}h{n} role=r{} ansible_host=127.0.0.1", group(n), n % 7)
        });
        rig.config(json!({"inventory": rig.work().join("hosts.ini")}));
    };
    let cases = [
        ("$0 targets", "h999"),
        ("$0 targets --json 'role=r1,&@g5*,!h50*'", "h512"),
        ("$0 exec --on all --dry-run --batch 10% -- true", "batch 10"),
        ("$0 exec --on local -- echo done", "done"),
        ("$0 tools call targets '{}'", "g1"),
    ];
    compare("10,000 targets", prepare, &cases);
}

pub fn history() {
    let cases = [
        ("$0 sessions list", "exec"),
        ("$0 sessions search word7", "word7"),
        ("$0 audit", "word"),
        ("$0 audit --on local --json --since 1h", "word"),
        ("$0 exec -- echo done", "done"),
    ];
    compare("10,000 sessions", |rig, scale| repeat(rig, 1000 * scale, "exec -n -- echo wordN"), &cases);
}

pub fn jobs() {
    let cases = [("$0 jobs list", "sleep"), ("$0 exec -- echo done", "done")];
    compare("1,000 jobs", |rig, scale| repeat(rig, 100 * scale, "exec --background -- sleep 3600"), &cases);
}

pub fn tools() {
    let prepare = |rig: &Rig, scale| {
        let tool = |n| json!({"name": format!("get_thing{n}"), "description": format!("Looks thing{n} up"), "inputSchema": {"type": "object"}});
        McpMock::new(rig, "many").offer((0..500 * scale).map(tool).collect());
        rig.config(json!({"tools": {"tool_search": {"semantic": false}}})).posel(["mcp", "test"]).ok();
    };
    let cases = [
        ("$0 tools list --json", "get_thing499"),
        ("$0 tools search thing42", "get_thing42"),
        ("$0 mcp list", "many"),
        ("$0 exec -- echo done", "done"),
    ];
    compare("5,000 tools", prepare, &cases);
}

pub fn files() {
    let prepare = |rig: &Rig, scale| {
        write_lines(rig, "log", 1_000_000 * scale, |n| format!("{n:>9} {:.<85} end", "GET /health"));
        write_lines(rig, "text", 100_000 * scale, |n| format!("line {n:07} {:.<36}", ""));
    };
    let cases = [
        (r#"$0 tools call read_file '{"path": "log", "offset": -50}'"#, "999999"),
        (r#"$0 tools call search_files '{"path": "log", "pattern": " 777777 "}'"#, "777777"),
        (
            r#"for pair in "line row" "row line"; do set -- $pair; $0 tools call patch "{\"path\": \"text\", \"old_string\": \"$1 0077777\", \"new_string\": \"$2 0077777\"}"; done"#,
            "+line 0077777",
        ),
    ];
    compare("a 1 GB log and a 50 MB file", prepare, &cases);
}
