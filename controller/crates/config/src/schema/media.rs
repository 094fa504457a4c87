use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageGenConfig {
    pub openai: MediaApiConfig,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TtsConfig {
    /// `openai`, `piper` or `espeak`. Without one, the first of them that is set up.
    pub provider: Option<String>,
    pub openai: MediaApiConfig,
    pub piper: PiperConfig,
    pub espeak: EspeakConfig,
}

/// A server that speaks OpenAI's API for images or speech.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MediaApiConfig {
    /// The API's address, in place of OpenAI's.
    pub base_url: Option<String>,
    /// Its key, usually as `${NAME}`.
    pub api_key: Option<String>,
    /// The model's name.
    pub model: Option<String>,
    /// For speech.
    pub voice: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PiperConfig {
    /// A voice's `.onnx` file.
    pub voice: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EspeakConfig {
    /// As `espeak-ng -v`.
    pub voice: Option<String>,
}
