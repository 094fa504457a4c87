//! Which containers and sandboxes exist now. Asking makes none, and keeps none alive.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use posel_backend::ConnectError;
use posel_config::BackendKind;
use posel_inventory::Target;

use super::{Unattended, dial};
use crate::Controller;

/// A vendor that does not answer must not hold up a listing for long.
const PATIENCE: Duration = Duration::from_secs(10);

/// One question covers all the targets whose machines are kept in the same place.
type Place = (BackendKind, Option<String>);

pub struct Census(HashMap<Place, Result<HashSet<String>, ConnectError>>);

impl Census {
    pub async fn take(controller: &Controller, targets: &[Arc<Target>]) -> Self {
        let places: HashMap<_, _> = targets.iter().filter_map(|target| Some((place(target)?, target))).collect();
        let mut questions = Vec::new();
        for (place, target) in places {
            let dial = dial(target, "", false, Arc::new(Unattended));
            questions.push(async move {
                let silent = |_| Err(ConnectError::Unavailable("no answer came in time".to_owned()));
                let names = tokio::time::timeout(PATIENCE, controller.links.live(&dial)).await.unwrap_or_else(silent);
                (place, names.map(HashSet::from_iter))
            });
        }
        Self(futures::future::join_all(questions).await.into_iter().collect())
    }

    pub fn is_live(&self, target: &Target) -> Option<bool> {
        Some(self.0.get(&place(target)?)?.as_ref().ok()?.contains(&target.name))
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failures = self.0.iter().filter_map(|((backend, _), names)| {
            Some(format!("cannot tell which {backend} targets are live: {}", names.as_ref().err()?))
        });
        failures.collect::<BTreeSet<_>>().into_iter()
    }
}

fn place(target: &Target) -> Option<Place> {
    target.settings.is_disposable().then(|| (target.settings.backend, target.settings.modal_app.clone()))
}
