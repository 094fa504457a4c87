use std::time::Duration;

use posel_inventory::Target;
use posel_proto::Askpass;

use crate::{
    door::Call,
    fleet::{self, Order},
    journal::{Prompt, PromptKind},
};

/// For how long a job that has just started is followed, in case it asks for sudo's password.
pub fn prompt_window(order: &Order) -> Duration {
    Duration::from_secs(u64::from(order.sudo || order.description.contains("sudo")))
}

/// The password, or the reason why there is none.
pub async fn sudo_password(call: &Call, target: &Target, order: &Order<'_>, ask: &Askpass) -> Result<String, String> {
    if fleet::is_disposable(target) {
        return Err("a sudo password is never sent to a container".to_owned());
    }
    let mut cached = call.session.guard.sudo_password.lock().await;
    if let Some(password) = cached.as_ref().filter(|_| !ask.refused) {
        return Ok(password.clone());
    }
    let (text, detail) = (ask.prompt.clone(), order.description.to_owned());
    let prompt = Prompt { kind: PromptKind::Secret, text, detail, targets: target.name.clone(), choices: Vec::new() };
    let answered = call.session.ask(prompt).await;
    *cached = answered.is_yes().then_some(answered.answer.text);
    cached.clone().ok_or_else(|| "sudo wants a password: this needs the main conversation".to_owned())
}
