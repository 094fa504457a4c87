//! OpenAI's API for images and speech, which other servers speak too.

use std::time::Duration;

use posel_config::{MediaApiConfig, Variables};
use posel_web::WebError;
use serde_json::{Value, json};
use url::Url;

use crate::{MediaError, form::Form, picture};

/// A key for speech alone.
pub const VOICE_KEY: &str = "VOICE_TOOLS_OPENAI_KEY";
const OPENAI: &str = "https://api.openai.com/v1";
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);

pub struct Api {
    base: String,
    key: Option<String>,
    model: Option<String>,
    voice: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Landscape,
    Square,
    Portrait,
}

pub enum Generated {
    Bytes(Vec<u8>),
    /// The server chose this address, so it is no more trusted than a model's.
    At(String),
}

impl Api {
    pub fn for_images(config: &MediaApiConfig, variables: &Variables) -> Option<Self> {
        Self::new(config, variables, &["OPENAI_API_KEY"])
    }

    pub(crate) fn for_speech(config: &MediaApiConfig, variables: &Variables) -> Option<Self> {
        Self::new(config, variables, &[VOICE_KEY, "OPENAI_API_KEY"])
    }

    /// A server that the file names gets only the key that the file gives it.
    fn new(config: &MediaApiConfig, variables: &Variables, keys: &[&str]) -> Option<Self> {
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let (key, variable) = (given(config.api_key.clone()), |name: &&str| given(variables.get(name)));
        let (base, key) = match given(config.base_url.clone()) {
            Some(base) if base.trim_end_matches('/') != OPENAI => (base, key),
            named => {
                let base = named.or_else(|| variable(&"OPENAI_BASE_URL")).unwrap_or_else(|| OPENAI.to_owned());
                (base, Some(key.or_else(|| keys.iter().find_map(variable))?))
            }
        };
        Some(Self { base, key, model: given(config.model.clone()), voice: given(config.voice.clone()) })
    }

    pub(crate) fn is_openai(&self) -> bool {
        self.base.trim_end_matches('/') == OPENAI
    }

    /// With `originals`, it is an edit of the first.
    pub async fn image(&self, prompt: &str, shape: Shape, originals: &[Vec<u8>]) -> Result<Generated, MediaError> {
        let model = self.model.as_deref().unwrap_or("gpt-image-2.6-flare");
        let size = match (model, shape) {
            ("dall-e-2", _) | (_, Shape::Square) => "1024x1024",
            ("dall-e-3", Shape::Landscape) => "1792x1024",
            ("dall-e-3", Shape::Portrait) => "1024x1792",
            (_, Shape::Landscape) => "1536x1024",
            (_, Shape::Portrait) => "1024x1536",
        };
        let answer = if originals.is_empty() {
            self.post("images/generations", as_json(&json!({"model": model, "prompt": prompt, "size": size, "n": 1})))
        } else {
            let mut form = Form::new();
            [("model", model), ("prompt", prompt), ("size", size)]
                .iter()
                .for_each(|(name, text)| form.text(name, text));
            let name = if originals.len() == 1 { "image" } else { "image[]" };
            for (place, original) in originals.iter().enumerate() {
                let file_name = format!("{place}.{}", picture::extension(original)?);
                form.file(name, &file_name, picture::format(original)?.to_mime_type(), original);
            }
            self.post("images/edits", form.finish())
        };
        let answer: Value = serde_json::from_slice(&answer.await?).unwrap_or_default();
        match (answer["data"][0]["b64_json"].as_str(), answer["data"][0]["url"].as_str()) {
            (Some(base64), _) => picture::from_base64(base64).map(Generated::Bytes),
            (_, Some(url)) if url.starts_with("data:") => picture::from_data_url(url).map(Generated::Bytes),
            (_, Some(url)) => Ok(Generated::At(url.to_owned())),
            _ => Err(self.failure("sent no image".to_owned())),
        }
    }

    pub(crate) async fn speech(&self, text: &str, format: &str) -> Result<Vec<u8>, MediaError> {
        let model = self.model.as_deref().unwrap_or("gpt-4o-mini-tts");
        let voice = self.voice.as_deref().unwrap_or("alloy");
        let request = json!({"model": model, "input": text, "voice": voice, "response_format": format});
        let audio = self.post("audio/speech", as_json(&request)).await?;
        // No format of audio starts as JSON or HTML does.
        if matches!(audio.first(), None | Some(b'{' | b'<')) {
            Err(self.failure("sent no audio".to_owned()))
        } else {
            Ok(audio)
        }
    }

    async fn post(&self, path: &str, (content_type, body): (String, Vec<u8>)) -> Result<Vec<u8>, MediaError> {
        let answer = posel_web::within::<_, WebError>(PATIENCE, async {
            let url = Url::parse(&format!("{}/{path}", self.base.trim_end_matches('/')))?;
            let mut request =
                posel_http::client_for(&url).build()?.post(url).header("content-type", content_type).body(body);
            if let Some(key) = &self.key {
                request = request.bearer_auth(key);
            }
            let response = request.send().await?;
            Ok((response.status(), posel_web::body(response).await?))
        });
        let (status, bytes) = answer.await.map_err(|error| self.failure(format!("gave no answer: {error}")))?;
        if status.is_success() {
            return Ok(bytes);
        }
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let reason = answer["error"]["message"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        Err(self.failure(format!("answered {status}{reason}")))
    }

    fn failure(&self, problem: String) -> MediaError {
        let host = Url::parse(&self.base).ok().and_then(|url| url.host_str().map(str::to_owned));
        MediaError::Api { server: host.unwrap_or_else(|| "the server".to_owned()), problem }
    }
}

fn as_json(value: &Value) -> (String, Vec<u8>) {
    ("application/json".to_owned(), value.to_string().into_bytes())
}
