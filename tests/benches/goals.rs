//! The ratios that Posel must reach, and whether this run reached them.

use parking_lot::Mutex;

struct Verdict {
    line: String,
    holds: bool,
}

static VERDICTS: Mutex<Vec<Verdict>> = Mutex::new(Vec::new());

pub fn require(what: &str, ratio: f64, least: f64) {
    VERDICTS.lock().push(Verdict { line: format!("{ratio:>7.2}x  goal {least:>6.2}x  {what}"), holds: ratio >= least });
}

/// For a scenario that met a wrong result, or could not run.
pub fn fail(scenario: &str) {
    VERDICTS.lock().push(Verdict { line: format!("`{scenario}` did not finish"), holds: false });
}

/// Prints every verdict, and says whether all goals hold.
pub fn report() -> bool {
    let verdicts = VERDICTS.lock();
    println!();
    for Verdict { line, holds } in verdicts.iter() {
        println!("{:<6} {line}", if *holds { "holds" } else { "MISSED" });
    }
    verdicts.iter().all(|verdict| verdict.holds)
}
