//! Sending a run's result to its job's webhook, until that has taken it.

mod body;

use std::time::Duration;

use posel_guard::Masker;
use posel_http::NotPublic;
use reqwest::{ClientBuilder, StatusCode, Url, header};
use serde::{Deserialize, Serialize};

use super::{
    Job,
    run::{Delivery, Run},
};
use crate::{Controller, RequestError, journal::now_ms};

const TIMEOUT_SECONDS: u64 = 15;
/// The seconds between tries.
const PAUSES: [u64; 9] = [1, 2, 10, 30, 120, 300, 900, 1800, 3600];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Webhook {
    pub url: String,
    pub failures_only: bool,
    /// Without one, the body has Slack's shape.
    pub template: Option<String>,
    /// Whoever named it may not reach into the controller's own network.
    pub public_only: bool,
}

struct Refusal {
    why: String,
    /// How many seconds the server asked for at least. `None` if another try would end alike.
    retry: Option<u64>,
}

impl Refusal {
    fn lasting(why: impl ToString) -> Self {
        Self { why: why.to_string(), retry: None }
    }

    fn passing(why: impl ToString) -> Self {
        Self { why: why.to_string(), retry: Some(0) }
    }
}

impl Webhook {
    /// For one whose secrets have not been concealed yet.
    pub(super) async fn check(&self) -> Result<(), RequestError> {
        self.template.as_deref().map(body::check).transpose()?;
        match self.client(&address(&self.url)?).await {
            Err(error @ NotPublic::Private(_)) => Err(RequestError::Denied(format!(
                "the webhook is refused: {error}, and only an admin's `posel cron add` may name such a one"
            ))),
            _ => Ok(()),
        }
    }

    /// All that is ever shown of the URL, since the rest of it is a credential.
    pub fn server(&self, masker: &Masker) -> String {
        let url = masker.reveal(&self.url).ok().and_then(|url| address(&url).ok());
        url.map_or_else(
            || masker.display(&self.url).into_owned(),
            |url| masker.mask(&format!("{}/…", url.origin().ascii_serialization())).into_owned(),
        )
    }

    async fn client(&self, url: &Url) -> Result<ClientBuilder, NotPublic> {
        if self.public_only { posel_http::public_client_for(url).await } else { Ok(posel_http::client_for(url)) }
    }

    async fn post(&self, job: &Job, run: &Run, masker: &Masker) -> Result<(), Refusal> {
        let url = address(&masker.reveal(&self.url).map_err(Refusal::lasting)?).map_err(Refusal::lasting)?;
        let template =
            self.template.as_deref().map(|text| masker.reveal(text)).transpose().map_err(Refusal::lasting)?;
        let (content_type, body) = body::of(template.as_deref(), job, run, masker).map_err(Refusal::lasting)?;
        let client = self.client(&url).await.map_err(|error| match error {
            NotPublic::Private(_) => Refusal::lasting(error),
            NotPublic::Unresolved(_) => Refusal::passing(error),
        })?;
        let request = async {
            let request = client.timeout(Duration::from_secs(TIMEOUT_SECONDS)).build()?.post(url);
            let request = request.header("idempotency-key", format!("{}-{}", run.job, run.number));
            request.header(header::CONTENT_TYPE, content_type).body(body).send().await
        };
        let response = request.await.map_err(|error| Refusal::passing(cause(error)))?;
        let status = response.status();
        let may_pass =
            status.is_server_error() || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let asked = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let refusal =
            || Refusal { why: format!("the server answered {status}"), retry: may_pass.then(|| asked.unwrap_or(0)) };
        if status.is_success() { Ok(()) } else { Err(refusal()) }
    }
}

/// Makes one try, if the run is waiting for one and no other controller is making it.
pub async fn deliver(controller: &Controller, job: &Job, run: &mut Run) -> Result<(), RequestError> {
    let Some(Delivery::Pending { tries, .. }) = run.delivery else { return Ok(()) };
    let again_in =
        |seconds: u64| Delivery::Pending { tries: tries + 1, due_ms: now_ms().saturating_add_unsigned(seconds * 1000) };
    run.delivery = Some(again_in(2 * TIMEOUT_SECONDS));
    if !run.write(&controller.store).await? {
        return Ok(());
    }
    let masker = controller.masker();
    let sent = match &job.spec.webhook {
        Some(webhook) => webhook.post(job, run, &masker).await,
        None => Err(Refusal::lasting("the job has no webhook any more")),
    };
    let (delivery, error) = match (sent, PAUSES.get(tries as usize)) {
        (Ok(()), _) => (Delivery::Sent, String::new()),
        (Err(Refusal { why, retry: Some(asked) }), Some(pause)) => (again_in(asked.min(PAUSES[8]).max(*pause)), why),
        (Err(refusal), _) => (Delivery::Failed, refusal.why),
    };
    (run.delivery, run.delivery_error) = (Some(delivery), masker.mask(&error).into_owned());
    run.write(&controller.store).await.map(drop)
}

pub fn address(text: &str) -> Result<Url, RequestError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| RequestError::Invalid("the address to deliver to must be an http:// or https:// URL".to_owned()))
}

pub fn cause(error: reqwest::Error) -> String {
    posel_http::root_cause(&error.without_url())
}
