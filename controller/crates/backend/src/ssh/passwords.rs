//! Logging in with passwords and keyboard-interactive challenges.
//!
//! A typed password goes only to the hosts that its prompt named. It is kept in memory for each of them, so that a
//! cut link comes back without a question, until that host refuses it.

use std::sync::Arc;

use parking_lot::Mutex;
use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge, Prompt};

use super::host::Host;
use super::login::{Login, LoginError, answer};
use super::questions::Gathering;
use super::slots::Slots;
use crate::bootstrap::printable;

const DEFAULT_PROMPTS: u32 = 3;
const REFUSED: &str = "the password was refused";
/// More rounds than any login needs: a server must not keep a connection asking for ever.
const MAX_CHALLENGES: usize = 16;

#[derive(Default)]
pub(super) struct Passwords {
    by_host: Slots<Arc<Host>, Mutex<Memory>>,
    wanted: Gathering<Typed>,
}

#[derive(Default)]
struct Memory {
    typed: Option<String>,
    configured_was_refused: bool,
}

#[derive(Clone)]
enum Typed {
    Password(String),
    AskEachHost,
    Nothing,
}

impl Passwords {
    /// Makes sure that the password which was last sent to a host is not sent again.
    pub fn forget(&self, host: &Arc<Host>) {
        *self.by_host.get(host.clone()).lock() = Memory { typed: None, configured_was_refused: true };
    }

    fn remembered(&self, host: &Arc<Host>) -> Option<String> {
        let memory = self.by_host.get(host.clone());
        let memory = memory.lock();
        memory.typed.clone().or_else(|| host.password.clone().filter(|_| !memory.configured_was_refused))
    }
}

impl Login<'_> {
    pub async fn offer_passwords(&mut self) -> Result<bool, LoginError> {
        for _ in 0..self.tries() {
            if !self.progress.wants(MethodKind::Password) {
                break;
            }
            let Some(password) = self.password().await? else { break };
            let reply = answer(self.host, self.handle.authenticate_password(&self.host.user, password)).await?;
            if self.accepted(reply)? {
                return Ok(true);
            }
            self.password_refused();
        }
        Ok(false)
    }

    pub async fn answer_challenges(&mut self) -> Result<bool, LoginError> {
        for _ in 0..self.tries() {
            if !self.progress.wants(MethodKind::KeyboardInteractive) || !self.may_have_password() {
                break;
            }
            let (host, mut was_asked) = (self.host, false);
            let mut reply = answer(host, self.handle.authenticate_keyboard_interactive_start(&host.user, None)).await?;
            for _ in 0..MAX_CHALLENGES {
                let Challenge::InfoRequest { name, instructions, prompts } = &reply else { break };
                let mut responses = Vec::new();
                for prompt in prompts {
                    responses.push(self.respond(&format!("{name}\n{instructions}"), prompt).await?);
                    was_asked = true;
                }
                reply = answer(host, self.handle.authenticate_keyboard_interactive_respond(responses)).await?;
            }
            let outcome = match reply {
                Challenge::Success => AuthResult::Success,
                Challenge::Failure { remaining_methods, partial_success } => {
                    AuthResult::Failure { remaining_methods, partial_success }
                }
                Challenge::InfoRequest { .. } => return Err(self.denial("the server's questions do not end").into()),
            };
            if self.accepted(outcome)? {
                return Ok(true);
            }
            if !was_asked {
                break;
            }
            self.password_refused();
        }
        Ok(false)
    }

    /// A challenge cannot be left unanswered, so having no answer ends the login.
    async fn respond(&mut self, preface: &str, prompt: &Prompt) -> Result<String, LoginError> {
        let question = printable(&format!("{preface}\n{}", prompt.prompt.trim_end_matches([':', ' '])));
        let response = if asks_for_password(prompt) {
            self.password().await?
        } else if self.can_ask() {
            self.progress.prompted = true;
            self.operator.secret(&format!("{}@{} asks: {question}", self.host.user, self.host.alias)).await
        } else {
            None
        };
        response.ok_or_else(|| self.denial(&format!("no answer to {question:?}")).into())
    }

    /// None if there is nobody to ask. An operator who declines ends the login.
    async fn password(&mut self) -> Result<Option<String>, LoginError> {
        if !self.may_have_password() {
            return Ok(None);
        }
        self.progress.sent_password = true;
        if let Some(password) = self.passwords.remembered(self.host) {
            return Ok(Some(password));
        }
        self.progress.prompted = true;
        let (operator, user, alias) = (self.operator, &self.host.user, &self.host.alias);
        let preface = if self.progress.notes.iter().any(|note| note == REFUSED) { "Refused. " } else { "" };
        let ask = |hosts: Vec<String>| async move {
            let question = match hosts.as_slice() {
                [host] => format!("{preface}Password for {user}@{host}"),
                hosts => format!(
                    "{preface}Password for {user} on all of {} ({} hosts; leave it empty to be asked for each)",
                    hosts.join(", "),
                    hosts.len()
                ),
            };
            match operator.secret(&question).await {
                Some(password) if password.is_empty() && hosts.len() > 1 => Typed::AskEachHost,
                Some(password) => Typed::Password(password),
                None => Typed::Nothing,
            }
        };
        let subject = if self.host.port == 22 { alias.clone() } else { format!("{alias}:{}", self.host.port) };
        let mut typed = self.passwords.wanted.join(operator, user, subject.clone(), self.expected, ask).await;
        if matches!(typed, Typed::AskEachHost) {
            typed = ask(vec![subject]).await;
        }
        let Typed::Password(password) = typed else { return Err(self.denial("no password was given").into()) };
        self.passwords.by_host.get(self.host.clone()).lock().typed = Some(password.clone());
        Ok(Some(password))
    }

    fn may_have_password(&mut self) -> bool {
        let may = self.can_ask() || self.passwords.remembered(self.host).is_some();
        if !may {
            self.note_once("nobody can be asked for a password");
        }
        may
    }

    fn password_refused(&mut self) {
        self.passwords.forget(self.host);
        self.note_once(REFUSED);
    }

    fn note_once(&mut self, note: &str) {
        if !self.progress.notes.iter().any(|noted| noted == note) {
            self.progress.notes.push(note.to_owned());
        }
    }

    fn tries(&self) -> u32 {
        self.host.options.number("numberofpasswordprompts").unwrap_or(DEFAULT_PROMPTS)
    }
}

/// Whether a challenge is for the account's password, and not for a new one or a one-time code.
fn asks_for_password(prompt: &Prompt) -> bool {
    let text = prompt.prompt.trim().to_lowercase();
    !prompt.echo && (text == "password:" || text.starts_with("password for ") || text.ends_with("'s password:"))
}
