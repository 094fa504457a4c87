use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use posel_inventory::{LOCAL, Target};
use posel_media::Speaker;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    door::Call,
    fleet,
    session::Session,
    snapshot::Snapshot,
    tools::{Action, Builtin, Plan, Tool, ToolError, ToolOutput, web},
};

/// OpenAI's limit.
const MOST_LETTERS: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextToSpeech {
    text: String,
    output_path: Option<String>,
}

impl Builtin for TextToSpeech {
    const NAME: &str = "text_to_speech";
    const TOOLSET: &str = "tts";
    const DESCRIPTION: &str = "Speak text into an audio file.";

    fn needs(snapshot: &Snapshot) -> Option<String> {
        speaker(snapshot).err().map(str::to_owned)
    }
}

fn speaker(snapshot: &Snapshot) -> Result<Speaker, &'static str> {
    Speaker::choose(&snapshot.config().tts, &snapshot.loaded.variables)
}

#[async_trait]
impl Tool for TextToSpeech {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if self.text.trim().is_empty() || self.text.chars().count() > MOST_LETTERS {
            return Err(ToolError::failed(format!("`text` takes 1 to {MOST_LETTERS} characters")));
        }
        web::refuse_secrets(session, &self.text)?;
        let targets = if self.output_path().is_some() { session.select(Some(LOCAL))? } else { Vec::new() };
        let action = match self.copy_path(session, &targets) {
            // Judged as the command that would write there.
            Some(path) => {
                let path = path.to_string_lossy();
                let commands = vec![format!("tee {}", shlex::try_quote(&path).map_err(ToolError::failed)?)];
                Action::Run { commands, workdir: None, sudo: false }
            }
            None => Action::Change(format!("speak: {}", self.text)),
        };
        Ok(Plan { targets, action })
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        super::refuse_repeat(call)?;
        call.session.journal.sync().await?;
        let speaker = speaker(&call.session.snapshot).map_err(ToolError::lacking)?;
        let copy = self.copy_path(&call.session, &call.targets);
        let (formats, wanted) = (speaker.formats(), copy.as_deref().and_then(Path::extension));
        let format = formats.iter().find(|format| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(format)));
        let format =
            format.ok_or_else(|| ToolError::failed(format!("`output_path` must end in .{}", formats.join(", ."))))?;
        let audio = call.unless_cancelled(speaker.speak(&self.text, format)).await?;
        let mut result = super::keep(call, format, &audio).await?;
        if let Some(path) = copy {
            match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(&audio)) {
                Ok(()) => result["file_path"] = path.to_string_lossy().into(),
                Err(error) => {
                    result["success"] = false.into();
                    result["error"] = format!("cannot create {}: {error}", path.display()).into();
                }
            }
        }
        let failed = result["success"] == false;
        Ok(ToolOutput::new(result, failed))
    }
}

impl TextToSpeech {
    fn output_path(&self) -> Option<&str> {
        self.output_path.as_deref().filter(|path| !path.is_empty())
    }

    /// Where on the controller's machine the copy goes.
    fn copy_path(&self, session: &Session, targets: &[Arc<Target>]) -> Option<PathBuf> {
        let directory = fleet::directory(session, targets.first()?, session.journal.view().states.get(LOCAL));
        let directory = posel_config::file::resolve_path(directory, &std::env::home_dir().unwrap_or_default());
        Some(posel_config::file::resolve_path(self.output_path()?, &directory))
    }
}
