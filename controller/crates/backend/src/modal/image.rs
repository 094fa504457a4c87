//! Having Modal fetch a registry's image. It keeps the result, so only the first use waits.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tonic::Status;

use super::account::Account;
use super::messages::{
    DEPLOYMENT_NAMESPACE_WORKSPACE, EnvironmentGetOrCreateRequest, EnvironmentGetOrCreateResponse,
    GENERIC_STATUS_SUCCESS, GenericResult, Image, ImageGetOrCreateRequest, ImageGetOrCreateResponse,
    ImageJoinStreamingRequest, ImageJoinStreamingResponse,
};
use super::rpc::{Retry, failed};
use super::settled;
use crate::bootstrap::printable;
use crate::{ConnectError, Operator};

const BUILD_TIMEOUT: Duration = Duration::from_secs(1800);
/// How long Modal holds one request for a build's progress.
const JOIN_SECONDS: f32 = 55.0;
const JOIN_PAUSE: Duration = Duration::from_millis(100);

/// Returns the image's id.
pub(super) async fn obtain(
    account: &Account,
    app_id: &str,
    name: &str,
    operator: &dyn Operator,
) -> Result<String, ConnectError> {
    let action = format!("use the image {name}");
    let request = EnvironmentGetOrCreateRequest { deployment_name: account.credentials.environment.clone() };
    let environment: EnvironmentGetOrCreateResponse =
        account.call("EnvironmentGetOrCreate", request, &[]).await.map_err(failed(&action))?;
    let request = ImageGetOrCreateRequest {
        // The image's own entry point would be given the worker's command line as its arguments.
        image: Some(Image { dockerfile_commands: vec![format!("FROM {name}"), "ENTRYPOINT []".into()] }),
        app_id: app_id.into(),
        namespace: DEPLOYMENT_NAMESPACE_WORKSPACE,
        builder_version: environment.metadata.and_then(|it| it.settings).unwrap_or_default().image_builder_version,
    };
    let ImageGetOrCreateResponse { image_id, result } =
        account.call("ImageGetOrCreate", request, &[]).await.map_err(failed(&action))?;
    let result = match settled(result) {
        Some(result) => result,
        None => {
            operator.progress(&format!("Modal is fetching {name}"));
            let late = |_| Err(Status::deadline_exceeded("the image is still not built"));
            timeout(BUILD_TIMEOUT, built(account, &image_id)).await.unwrap_or_else(late).map_err(failed(&action))?
        }
    };
    if result.status != GENERIC_STATUS_SUCCESS {
        let cause = printable(&result.exception);
        return Err(ConnectError::Refused(format!("cannot {action}: Modal could not build it: {cause}")));
    }
    Ok(image_id)
}

async fn built(account: &Account, image_id: &str) -> Result<GenericResult, Status> {
    let mut request =
        ImageJoinStreamingRequest { image_id: image_id.into(), timeout: JOIN_SECONDS, last_entry_id: String::new() };
    let mut retry = Retry::new();
    loop {
        match join(account, &mut request).await {
            Ok(Some(result)) => return Ok(result),
            Ok(None) => {
                retry = Retry::new();
                sleep(JOIN_PAUSE).await;
            }
            Err(status) => retry.after(status).await?,
        }
    }
}

async fn join(account: &Account, request: &mut ImageJoinStreamingRequest) -> Result<Option<GenericResult>, Status> {
    let mut reports = account.open("ImageJoinStreaming", request.clone(), &[]).await?;
    while let Some(ImageJoinStreamingResponse { result, entry_id }) = reports.message().await? {
        if let Some(result) = settled(result) {
            return Ok(Some(result));
        }
        if !entry_id.is_empty() {
            request.last_entry_id = entry_id;
        }
    }
    Ok(None)
}
