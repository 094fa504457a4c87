//! sudo's password: asked of the operator once, kept in memory for the session, and dropped where it is refused.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use posel_inventory::Target;
use posel_proto::Askpass;

use super::{consent::selector, secrets::is_container};
use crate::{
    door::Call,
    fleet::Order,
    journal::{Actor, Prompt, PromptKind},
};

/// sudo gives up after this many tries, without asking again: nothing tells whether the last one was right.
const SUDO_TRIES: u32 = 3;

/// What a session knows of sudo's passwords. It is never stored.
#[derive(Default)]
pub(super) struct Passwords {
    /// The last one typed, which any target that has not refused it may try.
    latest: Option<String>,
    /// The last call whose question went unanswered, and why. Its other targets do not ask again.
    declined: Option<(u64, String)>,
    targets: HashMap<String, Attempts>,
}

#[derive(Default)]
struct Attempts {
    sent: Option<String>,
    refused: HashSet<String>,
    /// The call that `sent` last went to, and how many passwords its sudo has been given.
    call: u64,
    tries: u32,
}

impl Passwords {
    /// The password to try on `target` without asking. `refused` says that it has turned down the last one.
    fn known(&mut self, target: &str, call: u64, refused: bool) -> Option<String> {
        let attempts = self.targets.entry(target.to_owned()).or_default();
        let in_doubt = attempts.tries >= SUDO_TRIES && attempts.call != call;
        if let Some(wrong) = attempts.sent.take_if(|_| refused || in_doubt) {
            self.latest.take_if(|latest| *latest == wrong);
            attempts.refused.insert(wrong);
        }
        if !refused && (attempts.call != call || attempts.tries < SUDO_TRIES) {
            attempts.tries = 0;
        }
        attempts.sent.clone().or_else(|| self.latest.clone().filter(|latest| !attempts.refused.contains(latest)))
    }

    fn sent(&mut self, target: &str, call: u64, password: &str) {
        let attempts = self.targets.entry(target.to_owned()).or_default();
        (attempts.sent, attempts.call, attempts.tries) = (Some(password.to_owned()), call, attempts.tries + 1);
    }
}

/// For how long a job that has just started is followed, in case it asks for sudo's password.
pub fn prompt_window(order: &Order) -> Duration {
    Duration::from_secs(u64::from(order.sudo || order.description.contains("sudo")))
}

/// The password, or the reason why there is none.
pub async fn sudo_password(call: &Call, target: &Target, order: &Order<'_>, ask: &Askpass) -> Result<String, String> {
    if is_container(target) {
        return Err("sudo wants a password, and none is ever sent to a container".to_owned());
    }
    if call.session.is_subagent() {
        return Err("sudo wants a password, and a sub-agent gets none: this needs the main conversation".to_owned());
    }
    // Held while asking, so that one answer serves a whole fan-out.
    let mut passwords = call.session.guard.passwords.lock().await;
    let password = match (passwords.known(&target.name, call.position, ask.refused), &passwords.declined) {
        (Some(password), _) => password,
        (None, Some((declined, reason))) if *declined == call.position => return Err(reason.clone()),
        (None, _) => match ask_operator(call, order, ask.refused.then_some(target)).await {
            Ok(password) => passwords.latest.insert(password).clone(),
            Err(reason) => {
                // Looks ahead of a call all have position zero.
                passwords.declined = (call.position > 0).then(|| (call.position, reason.clone()));
                return Err(reason);
            }
        },
    };
    passwords.sent(&target.name, call.position, &password);
    Ok(password)
}

/// In Posel's words: sudo's own prompt is chosen by the command.
async fn ask_operator(call: &Call, order: &Order<'_>, refused_by: Option<&Target>) -> Result<String, String> {
    if !call.session.is_attended() {
        return Err("sudo wants a password: this needs the main conversation, with an operator attached".to_owned());
    }
    let targets = selector(call.targets.iter().filter(|target| !is_container(target)));
    let retry = refused_by.map(|target| format!("Refused by {}. Try again: ", target.name)).unwrap_or_default();
    let (text, detail) = (format!("{retry}sudo password for {targets}"), order.description.to_owned());
    let answered =
        call.session.ask(Prompt { kind: PromptKind::Secret, text, detail, targets, choices: Vec::new() }).await;
    match answered.by {
        _ if answered.is_yes() && !answered.answer.text.is_empty() => Ok(answered.answer.text),
        Actor::User(_) => Err("the operator gave no sudo password".to_owned()),
        _ => Err(format!("there is no sudo password: {}", answered.answer.text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(passwords: &mut Passwords, target: &str, call: u64, password: &str) {
        passwords.latest = Some(password.to_owned());
        passwords.sent(target, call, password);
    }

    #[test]
    fn a_correction_serves_every_target_that_refused_the_first_try() {
        let mut passwords = Passwords::default();
        typed(&mut passwords, "a", 1, "wrong");
        assert_eq!(passwords.known("b", 1, false).as_deref(), Some("wrong"));
        passwords.sent("b", 1, "wrong");
        assert_eq!(passwords.known("a", 1, true), None);
        typed(&mut passwords, "a", 1, "right");
        assert_eq!(passwords.known("b", 1, true).as_deref(), Some("right"));
    }

    #[test]
    fn a_target_keeps_the_password_that_it_took() {
        let mut passwords = Passwords::default();
        typed(&mut passwords, "a", 1, "one");
        passwords.sent("b", 1, "one");
        assert_eq!(passwords.known("b", 1, true), None);
        typed(&mut passwords, "b", 1, "two");
        assert_eq!(passwords.known("a", 2, false).as_deref(), Some("one"));
    }

    #[test]
    fn the_last_try_is_not_trusted_by_a_later_call() {
        let mut passwords = Passwords::default();
        for (number, password) in ["one", "two", "three"].into_iter().enumerate() {
            assert_eq!(passwords.known("a", 1, number > 0), None);
            typed(&mut passwords, "a", 1, password);
        }
        assert_eq!(passwords.known("a", 1, false).as_deref(), Some("three"));
        assert_eq!(passwords.known("a", 2, false), None);
    }
}
