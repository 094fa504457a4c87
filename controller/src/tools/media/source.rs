//! An image that a call names: by a URL, inline, or by its path on a target.

use std::{sync::Arc, time::Duration};

use posel_inventory::Target;
use posel_proto::{Process, RETAINED_HEAD_BYTES, RETAINED_TAIL_BYTES, process::Program, work::Kind};

use crate::{
    door::Call,
    fleet::{self, Order},
    session::Session,
    tools::ToolError,
};

/// As much as a worker keeps of a command's output.
const FILE_BYTES: u64 = RETAINED_HEAD_BYTES + RETAINED_TAIL_BYTES;
const READ_TIMEOUT: Duration = Duration::from_secs(120);

pub enum Source<'a> {
    Web(&'a str),
    Inline(&'a str),
    File(&'a str),
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        match text.split_once(':') {
            Some(("data", _)) => Self::Inline(text),
            Some(("file", rest)) => Self::File(rest.strip_prefix("//").unwrap_or(rest)),
            Some((scheme, rest)) if rest.starts_with("//") && !scheme.contains('/') => Self::Web(text),
            _ => Self::File(text),
        }
    }

    pub async fn load(&self, call: &Call) -> Result<Vec<u8>, ToolError> {
        match self {
            Self::Web(url) => super::download(call, url).await,
            Self::Inline(url) => posel_media::from_data_url(url).map_err(ToolError::failed),
            Self::File(path) => read(call, path).await,
        }
    }
}

/// The target that holds a call's files.
pub fn holder(session: &Arc<Session>, on: Option<&str>) -> Result<Vec<Arc<Target>>, ToolError> {
    let targets = Some(session.select(on)?).filter(|targets| targets.len() == 1);
    targets.ok_or_else(|| ToolError::failed("an image comes from one target: name it in `on`"))
}

/// File operations return only text, so a command prints it.
async fn read(call: &Call, path: &str) -> Result<Vec<u8>, ToolError> {
    let (home, rest) = path.strip_prefix("~/").map_or(("", path), |rest| ("~/", rest));
    let quoted = shlex::try_quote(rest).map_err(ToolError::failed)?;
    let command = format!("file={home}{quoted}; test -f \"$file\" && head -c {} <\"$file\"", FILE_BYTES + 1);
    let process = Process { merge_stderr: false, ..Order::process(Program::Command(command), Some(READ_TIMEOUT)) };
    let description = format!("read {path}");
    let order = Order { repeatable: true, ..Order::new(&description, |_| Kind::Process(process.clone())) };
    let looked = fleet::look(&call.session, &call.targets, &order).await?.pop();
    let (report, bytes) = looked.ok_or_else(|| ToolError::failed("this call has no target"))?;
    let problem = match report.stderr.inline().trim() {
        _ if report.stdout.omitted > 0 => &format!("it is larger than {} MiB", FILE_BYTES >> 20),
        _ if report.is_ok() => return Ok(bytes),
        _ if !report.error.is_empty() => &report.error,
        "" => "there is no such file",
        printed => printed,
    };
    Err(ToolError::failed(format!("cannot read {path} on {}: {problem}", report.target)))
}
