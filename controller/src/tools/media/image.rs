use std::sync::Arc;

use async_trait::async_trait;
use posel_media::{Api, Generated, Shape};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    door::Call,
    session::Session,
    snapshot::Snapshot,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, web},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ImageGenerate {
    prompt: String,
    aspect_ratio: Option<AspectRatio>,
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
    const DESCRIPTION: &str = "Draw an image into a file.";

    fn needs(snapshot: &Snapshot) -> Option<String> {
        api(snapshot).err().map(str::to_owned)
    }
}

fn api(snapshot: &Snapshot) -> Result<Api, &'static str> {
    let api = Api::for_images(&snapshot.config().image_gen.openai, &snapshot.loaded.variables);
    api.ok_or("OPENAI_API_KEY or image_gen.openai.base_url")
}

#[async_trait]
impl Tool for ImageGenerate {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.prompt.trim().is_empty() {
            return Err(ToolError::failed("`prompt` is empty"));
        }
        web::refuse_secrets(session, &self.prompt)?;
        Ok(Plan { targets: Vec::new(), action: Action::Change(format!("generate an image: {}", self.prompt)) })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        super::refuse_repeat(call)?;
        let shape = match self.aspect_ratio {
            None | Some(AspectRatio::Landscape) => Shape::Landscape,
            Some(AspectRatio::Square) => Shape::Square,
            Some(AspectRatio::Portrait) => Shape::Portrait,
        };
        let api = api(&call.session.snapshot).map_err(ToolError::lacking)?;
        let image = match call.unless_cancelled(api.image(&self.prompt, shape)).await? {
            Generated::Bytes(image) => image,
            Generated::At(url) => super::download(call, &url).await?,
        };
        let mut result = super::keep(call, posel_media::extension(&image).map_err(ToolError::failed)?, &image).await?;
        result["image"] = result["file_path"].clone();
        Ok(ToolOutput::new(result, false))
    }
}
