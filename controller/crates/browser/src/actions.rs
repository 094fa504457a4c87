//! What an agent does in its context.

use std::{str::FromStr, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::{Context, Error, Key, Observation, activity::describe, cdp::text, frames::Frame, observation::Show};

/// An element of a snapshot, such as `@e5`.
#[derive(Clone, Copy)]
pub struct Reference(u64);

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.trim().trim_start_matches('@').trim_start_matches('e').parse();
        number
            .map(Self)
            .map_err(|_| Error::Refused(format!("{text:?} is not a reference from a snapshot, such as @e5")))
    }
}

/// Every other scheme reads from the browser's own machine, or runs code.
pub fn web_address(text: &str) -> Result<Url, Error> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(Error::Refused(format!("only http:// and https:// addresses can be opened, and {text:?} is neither")))
        }
        Err(error) => Err(Error::Refused(format!("{text:?} is not an address: {error}"))),
    }
}

impl Context {
    pub async fn navigate(&mut self, address: &str) -> Result<Observation, Error> {
        let url = web_address(address)?;
        self.close_dialog(false, None).await?;
        if self.tab(|tab| tab.crashed || tab.stuck).unwrap_or(true) {
            self.close_tab();
            self.open_tab().await?;
        }
        self.begin()?;
        let loaded = self.command("Page.navigate", json!({"url": url})).await.and_then(|answer| self.loaded(&answer));
        self.after(loaded, Show::Page).await
    }

    fn loaded(&self, answer: &Value) -> Result<(), Error> {
        let why = match text(&answer["errorText"]) {
            _ if answer["isDownload"] == true => "it is a download, and those are denied".to_owned(),
            // An error page without a body: its status is reported.
            "" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE" => return Ok(()),
            code @ ("net::ERR_SOCKS_CONNECTION_FAILED" | "net::ERR_PROXY_CONNECTION_FAILED") => {
                self.activity.update(|state| state.connection_failure.take()).unwrap_or_else(|| {
                    format!("{code}; a browser on another machine works only with `security.allow_private_urls: true`")
                })
            }
            code => code.to_owned(),
        };
        self.activity.update(|state| state.notes.clear());
        Err(Error::Load(why))
    }

    /// From the first page of a tab that a page opened, it goes back to the tab before.
    pub async fn back(&mut self) -> Result<Observation, Error> {
        self.close_dialog(false, None).await?;
        self.begin()?;
        let history = self.command("Page.getNavigationHistory", json!({})).await?;
        let earlier = history["currentIndex"].as_u64().and_then(|index| usize::try_from(index).ok()?.checked_sub(1));
        let moved = match earlier.map(|index| &history["entries"][index]) {
            Some(entry) if web_address(text(&entry["url"])).is_ok() => {
                self.command("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await.map(drop)
            }
            _ if self.activity.0.borrow().tabs.len() > 1 => {
                self.close_tab();
                Ok(())
            }
            _ => Err(Error::Refused("there is no earlier page".to_owned())),
        };
        self.after(moved, Show::Page).await
    }

    pub async fn click(&mut self, Reference(element): Reference) -> Result<Observation, Error> {
        self.begin()?;
        let frame = self.home(element)?;
        let (mut x, mut y): (f64, f64) = self.script_for(element, &frame, "aim", json!([element])).await?;
        for (outer, entrance) in frame.surroundings() {
            (x, y) = self.script_for(element, outer, "aimThrough", json!([element, entrance, x, y])).await?;
        }
        let clicked = async {
            self.command("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})).await?;
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
                self.command("Input.dispatchMouseEvent", event).await?;
            }
            let mut hit = Ok(());
            // Every guard is taken down, whatever the others say.
            for frame in frame.surroundings().map(|(outer, _)| outer).chain([&frame]) {
                hit = hit.and(despite_leaving(self.script_in(frame, "confirmHit", json!([])).await));
            }
            hit
        };
        let clicked = despite_leaving(clicked.await);
        self.after(clicked, Show::Changes).await
    }

    fn home(&self, element: u64) -> Result<Arc<Frame>, Error> {
        self.seen.homes.get(&element).map_or_else(|| self.main_frame(), |frame| Ok(frame.clone()))
    }

    /// A step before anything is done to `element`, whose frame may have gone.
    async fn script_for<T: DeserializeOwned>(
        &self,
        element: u64,
        frame: &Frame,
        function: &str,
        arguments: Value,
    ) -> Result<T, Error> {
        let stale = || Error::Refused(format!("@e{element} is stale: its frame is gone; take a new browser_snapshot"));
        if !self.tab(|tab| tab.has(&frame.session))? {
            return Err(stale());
        }
        let outcome = self.script_in(frame, function, arguments).await;
        outcome.map_err(|error| if matches!(error, Error::Protocol(_)) { stale() } else { error })
    }

    /// Replaces what a field holds, or chooses from a list.
    pub async fn fill(&mut self, Reference(element): Reference, text: &str) -> Result<Observation, Error> {
        self.enter(element, json!([element, text])).await
    }

    /// Types only if the page is still of `origin`, and keeps the field's content out of snapshots and pictures.
    pub async fn fill_secret(
        &mut self,
        Reference(element): Reference,
        secret: &str,
        origin: &str,
    ) -> Result<Observation, Error> {
        self.holds_secret = true;
        self.enter(element, json!([element, secret, origin])).await
    }

    async fn enter(&mut self, element: u64, arguments: Value) -> Result<Observation, Error> {
        self.begin()?;
        let entered = self.script_for(element, &*self.home(element)?, "fill", arguments).await;
        self.after(entered, Show::Changes).await
    }

    pub async fn press(&mut self, key: &Key) -> Result<Observation, Error> {
        self.begin()?;
        let pressed = async {
            for event in key.events() {
                self.command("Input.dispatchKeyEvent", event).await?;
            }
            Ok(())
        };
        let pressed = despite_leaving(pressed.await);
        self.after(pressed, Show::Changes).await
    }

    /// Down by so many windows, or up if it is negative.
    pub async fn scroll(&mut self, windows: f64) -> Result<Observation, Error> {
        self.begin()?;
        let scrolled = self.script("scroll", json!([windows])).await;
        self.after(scrolled, Show::Changes).await
    }

    pub fn dialog(&self) -> Option<crate::Dialog> {
        self.activity.0.borrow().dialog.clone()
    }

    pub async fn answer(&mut self, accept: bool, text: Option<&str>) -> Result<Observation, Error> {
        if !self.close_dialog(accept, text).await? {
            return Err(Error::Refused("no dialog is open".to_owned()));
        }
        self.after(Ok(()), Show::Changes).await
    }

    /// Says whether there was one.
    async fn close_dialog(&self, accept: bool, text: Option<&str>) -> Result<bool, Error> {
        let Some(dialog) = self.activity.update(|state| state.dialog.take()) else { return Ok(false) };
        let answer = json!({"accept": accept, "promptText": text.unwrap_or(&dialog.default_answer)});
        self.in_time(self.connection().call(Some(&dialog.session), "Page.handleJavaScriptDialog", answer)).await?;
        Ok(true)
    }

    /// The latest messages and errors.
    pub fn console(&self, clear: bool) -> Vec<String> {
        self.activity
            .update(|state| if clear { std::mem::take(&mut state.console) } else { state.console.clone() })
            .into()
    }

    /// Runs JavaScript among the page's own.
    pub async fn evaluate(&self, expression: &str) -> Result<Value, Error> {
        let result = self.evaluation(&self.main_frame()?.session, json!({"expression": expression})).await?;
        Ok(result.get("value").cloned().unwrap_or_else(|| describe(&result).into()))
    }

    /// Whom an element's document belongs to, as `https://example.com`.
    pub async fn origin(&self, Reference(element): Reference) -> Result<String, Error> {
        self.script_for(element, &*self.home(element)?, "originOf", json!([element])).await
    }

    /// All the text that a picture of the page could show.
    pub async fn text(&self) -> Result<String, Error> {
        Ok(self.script_everywhere("text", json!([])).await?.iter().map(text).collect::<Vec<_>>().join("\n"))
    }

    /// A PNG of the window. With `annotate`, the elements of the last snapshot carry their references.
    pub async fn screenshot(&self, annotate: bool) -> Result<Vec<u8>, Error> {
        if annotate {
            self.script_everywhere("annotate", json!([true])).await?;
        }
        let picture = self.command("Page.captureScreenshot", json!({"format": "png"})).await;
        if annotate {
            self.script_everywhere("annotate", json!([false])).await?;
        }
        STANDARD.decode(text(&picture?["data"])).map_err(|error| Error::Protocol(error.to_string()))
    }
}

/// Input can end the document, or the tab, that was to acknowledge it.
fn despite_leaving(outcome: Result<(), Error>) -> Result<(), Error> {
    if let Err(Error::Protocol(_)) = outcome { Ok(()) } else { outcome }
}
