use posel_guard::MaskStream;
use posel_model::Progress;

use crate::{journal::Live, session::Session};

/// Shows the model's words as they come, masked across the pieces.
pub struct Streaming<'a> {
    session: &'a Session,
    text: MaskStream,
    reasoning: MaskStream,
}

impl<'a> Streaming<'a> {
    pub fn new(session: &'a Session) -> Self {
        let [text, reasoning] = [(); 2].map(|()| MaskStream::new(session.masker().clone()));
        Self { session, text, reasoning }
    }

    pub fn show(&mut self, progress: Progress<'_>) {
        let mut masked = Vec::new();
        match progress {
            Progress::Text(text) => {
                self.reasoning.finish(&mut masked);
                self.emit(Live::Reasoning, std::mem::take(&mut masked));
                self.text.push(text.as_bytes(), &mut masked);
                self.emit(Live::Text, masked);
            }
            Progress::Reasoning(text) => {
                self.reasoning.push(text.as_bytes(), &mut masked);
                self.emit(Live::Reasoning, masked);
            }
            Progress::Retrying { notice } => {
                *self = Self::new(self.session);
                self.session.progress(notice);
            }
        }
    }

    pub fn finish(mut self) {
        self.show(Progress::Text(""));
        let mut masked = Vec::new();
        self.text.finish(&mut masked);
        self.emit(Live::Text, masked);
    }

    fn emit(&self, live: fn(String) -> Live, masked: Vec<u8>) {
        if !masked.is_empty() {
            self.session.journal.show(live(String::from_utf8_lossy(&masked).into_owned()));
        }
    }
}
