use std::sync::Arc;

use async_trait::async_trait;
use posel_media::{Api, Generated, Shape};
use schemars::JsonSchema;
use serde::Deserialize;

use super::source::{Source, holder};
use crate::{
    door::Call,
    session::Session,
    snapshot::Snapshot,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, web},
};

/// OpenAI's limit.
const MOST_ORIGINALS: usize = 16;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageGenerate {
    prompt: String,
    aspect_ratio: Option<AspectRatio>,
    image_url: Option<String>,
    reference_image_urls: Option<Vec<String>>,
    on: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AspectRatio {
    Landscape,
    Square,
    Portrait,
}

impl Builtin for ImageGenerate {
    const NAME: &str = "image_generate";
    const TOOLSET: &str = "image_gen";
    const DESCRIPTION: &str = "Draw an image into a file, or edit image_url.";

    fn needs(snapshot: &Snapshot) -> Option<String> {
        api(snapshot).err().map(str::to_owned)
    }
}

fn api(snapshot: &Snapshot) -> Result<Api, &'static str> {
    let api = Api::for_images(&snapshot.config().image_gen.openai, &snapshot.loaded.variables);
    api.ok_or("OPENAI_API_KEY or image_gen.openai.base_url")
}

impl ImageGenerate {
    /// The image to edit, then those to draw on.
    fn originals(&self) -> Vec<Source<'_>> {
        let named = self.image_url.iter().chain(self.reference_image_urls.iter().flatten());
        named.filter(|text| !text.is_empty()).map(|text| Source::new(text)).collect()
    }
}

#[async_trait]
impl Tool for ImageGenerate {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.prompt.trim().is_empty() {
            return Err(ToolError::failed("`prompt` is empty"));
        }
        let originals = self.originals();
        if originals.len() > MOST_ORIGINALS {
            return Err(ToolError::failed(format!("at most {MOST_ORIGINALS} images can be given")));
        }
        let mut text = format!("generate an image: {}", self.prompt);
        for original in &originals {
            if let Source::Web(name) | Source::File(name) = original {
                text += &format!("\nfrom {name}");
            }
        }
        web::refuse_secrets(session, &text)?;
        let has_files = originals.iter().any(|original| matches!(original, Source::File(_)));
        let targets = if has_files { holder(session, self.on.as_deref())? } else { Vec::new() };
        Ok(Plan { targets, action: Action::Change(text) })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        super::refuse_repeat(call)?;
        let shape = match self.aspect_ratio {
            None | Some(AspectRatio::Landscape) => Shape::Landscape,
            Some(AspectRatio::Square) => Shape::Square,
            Some(AspectRatio::Portrait) => Shape::Portrait,
        };
        let api = api(&call.session.snapshot).map_err(ToolError::lacking)?;
        let mut originals = Vec::new();
        for original in self.originals() {
            originals.push(original.load(call).await?);
        }
        let image = match call.unless_cancelled(api.image(&self.prompt, shape, &originals)).await? {
            Generated::Bytes(image) => image,
            Generated::At(url) => super::download(call, &url).await?,
        };
        let mut result = super::keep(call, posel_media::extension(&image).map_err(ToolError::failed)?, &image).await?;
        result["image"] = result["file_path"].clone();
        Ok(ToolOutput::new(result, false))
    }
}
