//! A PDF's text, read in a process of its own: a malformed file can make the parser panic, loop, overflow its
//! stack or fill the memory.

use std::{
    io::{self, Read, Write},
    panic::{self, AssertUnwindSafe},
    process::{ExitCode, Stdio},
    time::Duration,
};

use pdf_extract::{Document, PlainTextOutput};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};
use unicode_normalization::UnicodeNormalization;

use crate::{WebError, fetch::MAX_BYTES, within};

/// A program that extracts pages must run [`serve`] when this is its argument.
pub const ARGUMENT: &str = "--read-pdf";
const MEMORY_BYTES: u64 = 1 << 30;
/// It ends a reader whose controller was killed.
const CPU_SECONDS: u64 = 300;

pub(crate) async fn text(pdf: &[u8], limit: Duration) -> Result<String, WebError> {
    let failed = |error: io::Error| WebError::Pdf(format!("its reader did not run: {error}"));
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    command.arg(ARGUMENT).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut reader = command.kill_on_drop(true).spawn().map_err(failed)?;
    let output = within(limit, async {
        if let Some(mut stdin) = reader.stdin.take() {
            stdin.write_all(pdf).await.map_err(failed)?;
        }
        reader.wait_with_output().await.map_err(failed)
    });
    let output = output.await?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    match output.status.code() {
        Some(0) => Ok(text),
        Some(1) => Err(WebError::Pdf(text)),
        _ => Err(WebError::Pdf("it is malformed, or needs too much memory".to_owned())),
    }
}

/// Reads a PDF from stdin, and prints its text or what is wrong with it.
pub fn serve() -> ExitCode {
    for (resource, most) in [(Resource::Data, MEMORY_BYTES), (Resource::Cpu, CPU_SECONDS), (Resource::Core, 0)] {
        // This fails where the limit is lower already.
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let (status, text) = match read() {
        Ok(text) => (ExitCode::SUCCESS, text),
        Err(problem) => (ExitCode::FAILURE, problem.to_string()),
    };
    io::stdout().write_all(text.as_bytes()).map_or(ExitCode::FAILURE, |()| status)
}

fn read() -> Result<String, Box<dyn std::error::Error>> {
    let mut pdf = Vec::new();
    io::stdin().read_to_end(&mut pdf)?;
    let document = Document::load_mem(&pdf)?;
    if document.is_encrypted() {
        return Err("it needs a password".into());
    }
    let (mut text, mut any) = (String::new(), false);
    for number in document.get_pages().into_keys() {
        let page = page(&document, number);
        any |= page.as_ref().is_some_and(|page| !page.is_empty());
        text += &format!("[page {number}]\n{}\n\n", page.as_deref().unwrap_or("[this page cannot be read]"));
        if text.len() > MAX_BYTES {
            return Err(WebError::TooLarge(MAX_BYTES).into());
        }
    }
    if any { Ok(text) } else { Err("it has no readable text, and may be a scan".into()) }
}

/// One odd font should not cost the other pages.
fn page(document: &Document, number: u32) -> Option<String> {
    let mut raw = String::new();
    let write = || pdf_extract::output_doc_page(document, &mut PlainTextOutput::new(&mut raw), number);
    panic::catch_unwind(AssertUnwindSafe(write)).ok()?.ok()?;
    let mut text = String::with_capacity(raw.len());
    for letter in raw.trim().chars() {
        match letter {
            // Ligatures would hide words from a search.
            '\u{fb00}'..='\u{fb06}' => text.extend(letter.nfkc()),
            _ if letter.is_control() && letter != '\n' => {}
            _ => text.push(letter),
        }
    }
    Some(text)
}
