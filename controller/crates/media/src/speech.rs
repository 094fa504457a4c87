//! Who speaks: a server, or a program on the controller's machine.

use std::{
    ffi::OsString,
    io::{self, Seek, Write},
    path::PathBuf,
};

use posel_config::{TtsConfig, Variables};
use tokio::process::Command;

use crate::{Api, MediaError, api::PATIENCE};

/// The rest of the environment may hold keys.
const INHERITED: [&str; 7] = ["PATH", "HOME", "TMPDIR", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "ESPEAK_DATA_PATH"];

pub enum Speaker {
    Api(Api),
    /// It reads the text on stdin, and writes WAV to the file that is added to its arguments.
    Program {
        path: PathBuf,
        arguments: Vec<OsString>,
    },
}

impl Speaker {
    /// The error is what is lacking, to follow "needs".
    pub fn choose(config: &TtsConfig, variables: &Variables) -> Result<Self, &'static str> {
        let api = || Api::for_speech(&config.openai, variables).map(Self::Api);
        let piper = || {
            let voice = config.piper.voice.clone().filter(|voice| voice.is_file())?;
            Self::program("piper", vec!["--model".into(), voice.into(), "--output_file".into()])
        };
        let espeak = || {
            let voice = config.espeak.voice.as_deref().unwrap_or("en");
            Self::program("espeak-ng", ["--stdin", "-b", "1", "-v", voice, "-w"].map(OsString::from).into())
        };
        match config.provider.as_deref().unwrap_or_default() {
            // OpenAI is retiring its own speech API, and its key is usually there for chat.
            "" => (api().filter(|speaker| !matches!(speaker, Self::Api(api) if api.is_openai())))
                .or_else(piper)
                .or_else(espeak)
                .or_else(api)
                .ok_or("OPENAI_API_KEY, Piper or espeak-ng"),
            "openai" => api().ok_or("OPENAI_API_KEY or tts.openai.base_url"),
            "piper" => piper().ok_or("piper on PATH and a voice's file in tts.piper.voice"),
            "espeak" | "espeak-ng" => espeak().ok_or("espeak-ng on PATH"),
            // Hermes's free default, which must not turn into a service that is paid for.
            "edge" => piper().or_else(espeak).ok_or("Piper or espeak-ng"),
            _ => Err("tts.provider to be openai, piper or espeak"),
        }
    }

    fn program(name: &str, arguments: Vec<OsString>) -> Option<Self> {
        let directories = std::env::var_os("PATH")?;
        let mut paths = std::env::split_paths(&directories).map(|directory| directory.join(name));
        Some(Self::Program { path: paths.find(|path| path.is_absolute() && path.is_file())?, arguments })
    }

    /// The formats that it can give, the usual one first.
    pub fn formats(&self) -> &'static [&'static str] {
        match self {
            Self::Api(_) => &["mp3", "wav", "opus", "aac", "flac"],
            Self::Program { .. } => &["wav"],
        }
    }

    pub async fn speak(&self, text: &str, format: &str) -> Result<Vec<u8>, MediaError> {
        match self {
            Self::Api(api) => api.speech(text, format).await,
            Self::Program { path, arguments } => run(Command::new(path).args(arguments), text).await.map_err(|error| {
                MediaError::Program { program: path.display().to_string(), problem: error.to_string() }
            }),
        }
    }
}

async fn run(command: &mut Command, text: &str) -> io::Result<Vec<u8>> {
    let (mut input, audio) = (tempfile::tempfile()?, tempfile::NamedTempFile::new()?);
    // Piper writes its file anew for each line.
    writeln!(input, "{}", text.replace(char::is_control, " "))?;
    input.rewind()?;
    command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    let output = command.arg(audio.path()).stdin(input).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, output).await??;
    let audio = tokio::fs::read(audio.path()).await?;
    if output.status.success() && audio.starts_with(b"RIFF") {
        return Ok(audio);
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("it wrote no audio")))
}
