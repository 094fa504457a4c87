mod commands;
mod masking;
mod references;
mod rules;

use posel_guard::Masker;

fn masker(secrets: &[(&str, &str)]) -> Masker {
    Masker::new(secrets.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())), true)
}

/// As `base64` prints long data.
fn wrapped(text: &str, width: usize, line_end: &str) -> String {
    text.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line) + line_end).collect()
}
