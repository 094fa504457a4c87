//! Speed of masking and of judging commands: `cargo bench -p posel-guard`.

use std::{hint::black_box, sync::Arc, time::Instant};

use posel_guard::{MaskStream, Masker, Surroundings, judge_command};

const SIZE: usize = 32 << 20;

/// The median of five runs, in seconds.
fn time(mut work: impl FnMut()) -> f64 {
    let mut times = [(); 5].map(|()| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    });
    times.sort_by(f64::total_cmp);
    times[2]
}

fn random_text(random: &mut fastrand::Rng, length: usize) -> String {
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn lines(mut line: impl FnMut(usize) -> String) -> Vec<u8> {
    (0..).flat_map(|number| line(number).into_bytes()).take(SIZE).collect()
}

fn main() {
    let mut random = fastrand::Rng::with_seed(1);
    let secrets: Vec<_> = (0..100).map(|n| (format!("SECRET_{n}"), random_text(&mut random, 12 + n % 40))).collect();
    let log = lines(|n| {
        let token = if n % 1000 == 0 { &secrets[n / 1000 % 100].1 } else { "none" };
        let (id, took) = (random.u64(..), random.u32(..900));
        format!(
            "2026-03-01T10:00:{:02}Z INFO GET https://shop.example.org/api/orders/{id:x} 200 {took}ms key={token}\n",
            n % 60
        )
    });
    let inputs = [
        ("log, a secret every 1,000 lines", log),
        ("source code", lines(|_| include_str!("../src/judge/syntax.rs").to_owned())),
        ("base64", lines(|_| random_text(&mut random, 76) + "\n")),
        ("hostile: near misses only", lines(|n| format!("{} eyJ-sk-://a:", &secrets[n % 100].1[..11]))),
    ];

    let masker = Arc::new(Masker::new(secrets.clone(), true));
    for (name, input) in &inputs {
        let seconds = time(|| {
            let (mut stream, mut out) = (MaskStream::new(masker.clone()), Vec::new());
            for chunk in input.chunks(64 << 10) {
                out.clear();
                stream.push(chunk, black_box(&mut out));
            }
            stream.finish(&mut out);
        });
        println!("masking with 100 secrets, {name}: {:.0} MB/s", SIZE as f64 / 1e6 / seconds);
    }
    for count in [1, 100] {
        let seconds = time(|| drop(black_box(Masker::new(secrets[..count].to_vec(), true).mask("first use"))));
        println!("first use of a masker with {count} secrets: {:.0} µs", seconds * 1e6);
    }
    for command in
        ["uptime", "sudo journalctl -u nginx --since today | grep -c error", "cd /srv/app && git pull && make"]
    {
        let seconds =
            time(|| (0..1000).for_each(|_| drop(black_box(judge_command(command, &Surroundings::default())))));
        println!("judging `{command}`: {:.0} µs", seconds * 1e3);
    }
}
