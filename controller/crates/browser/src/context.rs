//! One agent's part of the browser, and the commands from which its actions are made.

use std::{sync::Arc, time::Duration};

use posel_http::Policy;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    Error,
    activity::{Activity, State, Tab, describe},
    cdp::{Connection, text},
    frames::Frame,
    launcher::Browser,
    observation::Seen,
    proxy::Proxy,
};

const PAGE_SCRIPT: &str = concat!(include_str!("page/tree.js"), include_str!("page/hands.js"));
const CLOSE_DEADLINE: Duration = Duration::from_secs(3);

/// It shares no cookies, storage or cache with any other, and keeps none on disk.
pub struct Context {
    browser: Arc<Browser>,
    id: String,
    _proxy: Option<Proxy>,
    pub(crate) patience: Duration,
    pub(crate) activity: Arc<Activity>,
    pub(crate) seen: Seen,
    pub(crate) holds_secret: bool,
}

impl Context {
    pub(crate) async fn open(browser: Arc<Browser>, policy: Option<Policy>, patience: Duration) -> Result<Self, Error> {
        let (connection, activity) = (&browser.connection, Arc::<Activity>::default());
        let (mut options, mut proxy) = (json!({"disposeOnDetach": true}), None);
        if let Some(policy) = policy {
            let started =
                Proxy::start(policy, activity.clone()).await.map_err(|error| Error::Start(error.to_string()))?;
            options["proxyServer"] = format!("socks5://{}", started.address).into();
            // Otherwise loopback and link-local addresses would be dialled directly.
            options["proxyBypassList"] = "<-loopback>".into();
            proxy = Some(started);
        }
        let id =
            text(&connection.call(None, "Target.createBrowserContext", options).await?["browserContextId"]).to_owned();
        activity.update(|state| state.context = Some(id.clone()));
        connection.listen(Arc::<Activity>::downgrade(&activity));
        let downloads = json!({"behavior": "deny", "browserContextId": id, "eventsEnabled": true});
        connection.call(None, "Browser.setDownloadBehavior", downloads).await?;
        Ok(Self { browser, id, _proxy: proxy, patience, activity, seen: Seen::default(), holds_secret: false })
    }

    /// False once the browser has gone.
    pub fn is_open(&self) -> bool {
        self.connection().is_open()
    }

    /// Whether a secret was ever typed in it.
    pub fn holds_secret(&self) -> bool {
        self.holds_secret
    }

    /// Closes its tabs, and the browser if nobody else uses it.
    pub async fn close(self) {
        let dispose =
            self.connection().call(None, "Target.disposeBrowserContext", json!({"browserContextId": self.id}));
        // Whatever is left goes with the connection.
        let _ = timeout(CLOSE_DEADLINE, dispose).await;
        if let Some(browser) = Arc::into_inner(self.browser) {
            browser.close().await;
        }
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.browser.connection
    }

    /// Something about the tab in use.
    pub(crate) fn tab<T>(&self, read: impl FnOnce(&Tab) -> T) -> Result<T, Error> {
        self.activity.0.borrow().tabs.last().map(read).ok_or(Error::NoPage)
    }

    pub(crate) async fn open_tab(&self) -> Result<(), Error> {
        let options = json!({"url": "about:blank", "browserContextId": self.id});
        self.in_time(async {
            let created = self.connection().call(None, "Target.createTarget", options).await?;
            self.activity.until(|state| state.tabs.iter().any(|tab| created["targetId"] == tab.target)).await;
            Ok(())
        })
        .await
    }

    pub(crate) fn close_tab(&self) {
        if let Some(tab) = self.activity.update(|state| state.tabs.pop()) {
            self.connection().send(None, "Target.closeTarget", json!({"targetId": tab.target}));
        }
    }

    /// A command for the tab in use.
    pub(crate) async fn command(&self, method: &str, params: Value) -> Result<Value, Error> {
        self.command_in(&self.main_frame()?.session, method, params).await
    }

    /// A dialog, a crash or the session's end would leave a command unanswered, so they end it.
    pub(crate) async fn command_in(&self, session: &str, method: &str, params: Value) -> Result<Value, Error> {
        let obstacle = |state: &State| match (&state.dialog, state.tabs.iter().find(|tab| tab.has(session))) {
            (Some(dialog), _) => Some(Error::Dialog(dialog.clone())),
            (_, Some(tab)) => tab.crashed.then_some(Error::Crashed),
            (_, None) => Some(Error::Protocol("the tab or frame has closed".to_owned())),
        };
        let mut met = None;
        let obstructed = self.activity.until(|state| {
            met = obstacle(state);
            met.is_some()
        });
        let answer = tokio::select! {
            biased;
            () = obstructed => None,
            answer = self.in_time(self.connection().call(Some(session), method, params)) => Some(answer),
        };
        if let Some(Err(Error::Timeout(_))) = answer {
            self.connection().send(Some(session), "Page.stopLoading", json!({}));
            self.activity.update(|state| state.tabs.last_mut().into_iter().for_each(|tab| tab.stuck = true));
        }
        answer.unwrap_or_else(|| Err(met.unwrap_or(Error::Gone)))
    }

    pub(crate) async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        timeout(self.patience, work).await.map_err(|_| Error::Timeout(self.patience))?
    }

    /// Calls a function of `page/` in the tab's own document.
    pub(crate) async fn script<T: DeserializeOwned>(&self, function: &str, arguments: Value) -> Result<T, Error> {
        self.script_in(&*self.main_frame()?, function, arguments).await
    }

    pub(crate) async fn script_in<T: DeserializeOwned>(
        &self,
        frame: &Frame,
        function: &str,
        arguments: Value,
    ) -> Result<T, Error> {
        let call = self.script_call(frame, function, arguments).await?;
        Ok(serde_json::from_value(self.evaluation(&frame.session, call).await?["value"].take())?)
    }

    /// It is to run in a world of its own, where the page's scripts can change nothing.
    pub(crate) async fn script_call(&self, frame: &Frame, function: &str, arguments: Value) -> Result<Value, Error> {
        let world = json!({"frameId": frame.id, "worldName": "posel"});
        let world = self.command_in(&frame.session, "Page.createIsolatedWorld", world).await?;
        let expression =
            format!("(globalThis[Symbol.for('posel')] ??= (() => {{ {PAGE_SCRIPT} }})()).{function}(...{arguments})");
        Ok(json!({"expression": expression, "contextId": world["executionContextId"]}))
    }

    pub(crate) async fn evaluation(&self, session: &str, mut params: Value) -> Result<Value, Error> {
        (params["returnByValue"], params["awaitPromise"]) = (true.into(), true.into());
        let mut answer = self.command_in(session, "Runtime.evaluate", params).await?;
        match answer.get("exceptionDetails") {
            Some(details) => Err(Error::Refused(describe(&details["exception"]))),
            None => Ok(answer["result"].take()),
        }
    }
}
