//! What the browser's events say of one context: its tabs, what they wait for, their dialogs and their console.

use std::collections::{HashMap, HashSet, VecDeque};

use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cdp::{Connection, Listener, Message, text};

const MOST_TABS: usize = 10;
const MOST_LOG_LINES: usize = 500;
const MOST_NOTES: usize = 10;
const MOST_LINE_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Serialize)]
pub struct Dialog {
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
    #[serde(skip)]
    pub(crate) session: String,
    #[serde(skip)]
    pub(crate) default_answer: String,
}

#[derive(Default)]
pub struct Tab {
    /// Its main frame has the same id.
    pub target: String,
    pub session: String,
    /// By id, the sessions of the frames that have a process of their own.
    pub frames: HashMap<String, String>,
    pub loading: bool,
    pub crashed: bool,
    /// It has let a command time out.
    pub stuck: bool,
    pub status: Option<u64>,
    /// The requests made since the last action began, whose answers may change the page.
    pub requests: HashSet<String>,
}

impl Tab {
    pub fn has(&self, session: &str) -> bool {
        self.session == session || self.frames.values().any(|frame| frame == session)
    }
}

#[derive(Default)]
pub struct State {
    pub context: Option<String>,
    /// The last is the one in use.
    pub tabs: Vec<Tab>,
    /// Counts the loads and requests that have begun or ended.
    pub stirrings: u64,
    pub dialog: Option<Dialog>,
    pub console: VecDeque<String>,
    /// What the next observation should mention.
    pub notes: Vec<String>,
    pub connection_failure: Option<String>,
}

#[derive(Default)]
pub struct Activity(pub watch::Sender<State>);

impl Activity {
    pub fn update<T: Default>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = T::default();
        self.0.send_modify(|state| result = change(state));
        result
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(holds).await;
    }

    pub fn connection_failed(&self, why: String) {
        self.update(|state| {
            state.note(why.clone());
            state.connection_failure = Some(why);
        });
    }
}

impl Listener for Activity {
    fn hear(&self, event: &Message, connection: &Connection) {
        self.update(|state| match event.session_id.is_empty() {
            true => state.hear_browser(event, connection),
            false => state.hear_tab(event, connection),
        });
    }
}

impl State {
    pub fn is_busy(&self) -> bool {
        self.tabs.last().is_some_and(|tab| tab.loading || !tab.requests.is_empty())
    }

    pub fn note(&mut self, note: String) {
        let note = bounded(note);
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn log(&mut self, level: &str, line: &str) {
        if self.console.len() == MOST_LOG_LINES {
            self.console.pop_front();
        }
        self.console.push_back(bounded(format!("{level}: {line}")));
    }

    fn hear_browser(&mut self, Message { method, params, .. }: &Message, connection: &Connection) {
        let info = &params["targetInfo"];
        let is_ours = info["type"] == "page" && self.context.as_deref() == Some(text(&info["browserContextId"]));
        let target = text(&info["targetId"]);
        match method.as_str() {
            "Target.targetCreated" if is_ours => {
                self.stirrings += 1;
                match self.tabs.len() < MOST_TABS {
                    true => {
                        connection.send(None, "Target.attachToTarget", json!({"targetId": target, "flatten": true}))
                    }
                    false => {
                        self.note(format!("a new tab was closed: {MOST_TABS} are open"));
                        connection.send(None, "Target.closeTarget", json!({"targetId": target}))
                    }
                };
            }
            "Target.attachedToTarget" if is_ours => {
                let session = text(&params["sessionId"]);
                observe(session, connection);
                if info["openerId"].is_string() {
                    self.note("this is a new tab; browser_back from its first page closes it".to_owned());
                }
                self.stirrings += 1;
                self.tabs.push(Tab { target: target.to_owned(), session: session.to_owned(), ..Tab::default() });
            }
            "Target.targetCrashed" => {
                self.tabs.iter_mut().for_each(|tab| tab.crashed |= params["targetId"] == tab.target);
            }
            "Target.detachedFromTarget" => {
                self.tabs.retain(|tab| params["sessionId"] != tab.session);
                self.dialog.take_if(|dialog| params["sessionId"] == dialog.session);
            }
            "Browser.downloadWillBegin" if self.tabs.iter().any(|tab| params["frameId"] == tab.target) => {
                self.note(format!("the download of {} was denied", text(&params["url"])));
            }
            _ => {}
        }
    }

    fn hear_tab(&mut self, Message { method, params, session_id, .. }: &Message, connection: &Connection) {
        let Some(tab) = self.tabs.iter_mut().find(|tab| tab.has(session_id)) else { return };
        let (is_main, kind, request) =
            (params["frameId"] == tab.target, text(&params["type"]), text(&params["requestId"]));
        match method.as_str() {
            "Target.attachedToTarget" => {
                let (info, session) = (&params["targetInfo"], text(&params["sessionId"]));
                if info["type"] == "iframe" {
                    tab.frames.insert(text(&info["targetId"]).to_owned(), session.to_owned());
                    observe(session, connection);
                    self.stirrings += 1;
                }
                // Workers are held back too.
                connection.send(Some(session), "Runtime.runIfWaitingForDebugger", json!({}));
            }
            "Target.detachedFromTarget" => tab.frames.retain(|_, session| params["sessionId"] != *session),
            "Page.frameStartedLoading" | "Page.frameStoppedLoading" if is_main => {
                tab.loading = method == "Page.frameStartedLoading";
                self.stirrings += 1;
            }
            // The old document's requests end without a word.
            "Page.frameNavigated" if params["frame"]["id"] == tab.target => tab.requests.clear(),
            // A worker's script has no loader, and ends where it is not heard.
            "Network.requestWillBeSent" if params["loaderId"] == "" => {}
            "Network.requestWillBeSent"
                if matches!(kind, "XHR" | "Fetch" | "Script") || (kind == "Document" && !is_main) =>
            {
                self.stirrings += u64::from(tab.requests.insert(request.to_owned()));
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.stirrings += u64::from(tab.requests.remove(request))
            }
            "Network.responseReceived" if is_main && kind == "Document" => {
                tab.status = params["response"]["status"].as_u64()
            }
            // A body that the page never reads never finishes, and a frame's may finish in another process.
            "Network.responseReceived" if params["response"]["status"] == 204 || kind == "Document" => {
                self.stirrings += u64::from(tab.requests.remove(request))
            }
            "Page.fileChooserOpened" => self.note("the page asked for a file, which cannot be given".to_owned()),
            "Page.javascriptDialogOpening" if matches!(kind, "confirm" | "prompt") => {
                self.dialog = Some(Dialog {
                    kind: kind.to_owned(),
                    message: bounded(text(&params["message"]).to_owned()),
                    session: session_id.clone(),
                    default_answer: text(&params["defaultPrompt"]).to_owned(),
                });
            }
            // An alert leaves nothing to decide, and leaving the page was asked for.
            "Page.javascriptDialogOpening" => {
                connection.send(Some(session_id), "Page.handleJavaScriptDialog", json!({"accept": true}));
                self.note(format!("accepted the page's {kind} dialog: {}", text(&params["message"])));
            }
            "Page.javascriptDialogClosed" => drop(self.dialog.take_if(|dialog| dialog.session == *session_id)),
            "Runtime.consoleAPICalled" => {
                let arguments: Vec<_> = params["args"].as_array().into_iter().flatten().map(describe).collect();
                self.log(kind, &arguments.join(" "));
            }
            "Runtime.exceptionThrown" => self.log("uncaught", &describe(&params["exceptionDetails"]["exception"])),
            "Log.entryAdded" if params["entry"]["level"] != "verbose" => {
                let [level, line, url] = ["level", "text", "url"].map(|field| text(&params["entry"][field]));
                self.log(level, format!("{line} {url}").trim_end());
            }
            _ => {}
        }
    }
}

/// Asks for the events of a tab or frame. Its frames wait to be observed, so that none of their requests is missed.
fn observe(session: &str, connection: &Connection) {
    for domain in ["Page", "Runtime", "Log", "Network"] {
        connection.send(Some(session), &format!("{domain}.enable"), json!({}));
    }
    connection.send(Some(session), "Page.setInterceptFileChooserDialog", json!({"enabled": true}));
    let frames = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
    connection.send(Some(session), "Target.setAutoAttach", frames);
}

/// A value of the page, as a console shows it.
pub fn describe(object: &Value) -> String {
    match (&object["value"], object["preview"]["properties"].as_array()) {
        (Value::String(value), _) => value.clone(),
        (Value::Null, Some(properties)) if object["subtype"] != "error" => {
            let property = |property: &Value| format!("{}: {}", text(&property["name"]), text(&property["value"]));
            format!("{{{}}}", properties.iter().map(property).collect::<Vec<_>>().join(", "))
        }
        (Value::Null, _) => ["description", "subtype", "type"]
            .iter()
            .find_map(|field| object[field].as_str())
            .unwrap_or_default()
            .to_owned(),
        (value, _) => value.to_string(),
    }
}

/// Left out and not cut: half a secret could not be masked.
fn bounded(line: String) -> String {
    if line.len() > MOST_LINE_BYTES { format!("(a message of {} bytes)", line.len()) } else { line }
}
