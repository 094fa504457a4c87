//! The `vision`, `image_gen` and `tts` toolsets.

mod image;
mod source;
mod speech;
mod vision;

use posel_web::WebError;
use serde_json::{Value, json};

pub use self::{
    image::ImageGenerate,
    speech::TextToSpeech,
    vision::{VisionAnalyze, analyze},
};
use super::{ToolError, web};
use crate::door::Call;

/// Stores a file with the session, and gives the fields that say where it is and how to get it.
pub async fn keep(call: &Call, extension: &str, bytes: &[u8]) -> Result<Value, ToolError> {
    let session = &call.session;
    let kept = session.controller.files(&session.id).add(extension, bytes).await;
    let (name, path) = kept.map_err(|error| ToolError::failed(format!("the file cannot be stored: {error}")))?;
    let download = format!("posel sessions file {} {name}", session.id);
    Ok(json!({ "success": true, "file_path": path.to_string_lossy(), "download": download }))
}

async fn download(call: &Call, url: &str) -> Result<Vec<u8>, ToolError> {
    let (policy, patience) = (web::policy(&call.session)?, web::patience(&call.session));
    let download =
        async { Ok::<_, WebError>(posel_web::download(&policy, posel_web::parse_url(url)?, patience).await?.bytes) };
    call.unless_cancelled(download).await
}

/// A request that may have been paid for is not sent a second time.
fn refuse_repeat(call: &Call) -> Result<(), ToolError> {
    let unknown = || ToolError::failed("the outcome is unknown: the controller stopped during this call");
    if call.resumed { Err(unknown()) } else { Ok(()) }
}
