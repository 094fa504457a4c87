use posel_proto::{CallbackAnswer, CallbackHold, callback_answer::Answer, execute_request::Message};
use tokio::sync::mpsc::UnboundedSender;

/// A tool call from a running script, with the way back to it.
pub struct ScriptCall {
    pub target: String,
    /// The same each time that the worker asks.
    pub number: u64,
    pub text: String,
    pub(super) stream: UnboundedSender<Message>,
}

impl ScriptCall {
    /// Stops the script's clock for this call, or lets it run again.
    pub fn hold(&self, held: bool) {
        drop(self.stream.send(Message::Hold(CallbackHold { id: self.number, held })));
    }

    /// Gives the result, or the reason why no tool was reached. If the link was cut meanwhile, the worker asks again.
    pub fn answer(self, result: Result<String, String>) {
        let answer = Some(result.map_or_else(Answer::Refusal, Answer::Text));
        drop(self.stream.send(Message::Answer(CallbackAnswer { id: self.number, answer })));
    }
}
