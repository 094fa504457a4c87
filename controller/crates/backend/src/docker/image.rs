//! Finding an image, and pulling it if the engine does not have it.

use std::collections::HashMap;
use std::time::Duration;

use bollard::Docker;
use bollard::models::{CreateImageInfo, ImageInspect, ProgressDetail};
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures::TryStreamExt;
use tokio::time::{Instant, timeout};

use super::credentials;
use super::engine::{NOT_FOUND, failed, unless};
use crate::{ConnectError, Operator};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) async fn obtain(docker: &Docker, name: &str, operator: &dyn Operator) -> Result<ImageInspect, ConnectError> {
    let action = format!("use the image {name}");
    let inspect = || docker.inspect_image(name, None::<InspectImageOptions>);
    if let Some(image) = unless(NOT_FOUND, inspect().await).map_err(failed(&action))? {
        return Ok(image);
    }
    pull(docker, name, operator).await?;
    inspect().await.map_err(failed(&action))
}

async fn pull(docker: &Docker, name: &str, operator: &dyn Operator) -> Result<(), ConnectError> {
    operator.progress(&format!("pulling {name}"));
    let login = credentials::for_image(name).await.unwrap_or_else(|error| {
        operator.progress(&format!("pulling without a login, since Docker's cannot be read: {error}"));
        None
    });
    // Given neither a tag nor a digest, the engine would pull every tag.
    let versioned = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
    let tag = (!versioned).then(|| "latest".into());
    let options = CreateImageOptions { from_image: Some(name.into()), tag, ..Default::default() };

    let action = format!("pull {name}");
    let stalled = |_| ConnectError::Unavailable(format!("cannot {action}: the engine reports no progress"));
    let mut reports = std::pin::pin!(docker.create_image(Some(options), None, login));
    let mut layers = Layers::default();
    let mut shown = Instant::now();
    while let Some(report) =
        timeout(STALL_TIMEOUT, reports.try_next()).await.map_err(stalled)?.map_err(failed(&action))?
    {
        layers.update(report);
        if shown.elapsed() >= PROGRESS_INTERVAL {
            shown = Instant::now();
            operator.progress(&format!("pulling {name}: {}", layers.summary()));
        }
    }
    Ok(())
}

/// Bytes downloaded and bytes in all, for each layer whose download has begun.
#[derive(Default)]
struct Layers(HashMap<String, (i64, i64)>);

impl Layers {
    fn update(&mut self, report: CreateImageInfo) {
        let Some(layer) = report.id else { return };
        match (report.status.as_deref(), report.progress_detail) {
            (Some("Downloading"), Some(ProgressDetail { current: Some(done), total: Some(total) })) => {
                self.0.insert(layer, (done, total));
            }
            (Some("Download complete"), _) => {
                self.0.entry(layer).and_modify(|(done, total)| *done = *total);
            }
            _ => {}
        }
    }

    fn summary(&self) -> String {
        let (done, total) =
            self.0.values().fold((0.0, 0.0), |sum, &layer| (sum.0 + layer.0 as f64, sum.1 + layer.1 as f64));
        format!("{:.1} of {:.1} MB", done / 1e6, total / 1e6)
    }
}
