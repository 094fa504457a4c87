//! What stands in front of the API on every socket: gRPC health and reflection, and a span for each call.
//! The first two need no token. They tell nothing but the published `.proto` files, and whether to come here.

use std::{
    convert::Infallible,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::BoxFuture;
use posel_proto::controller_server::SERVICE_NAME;
use tonic::{
    Status,
    body::Body,
    codegen::http::{Request, Response},
};
use tonic_health::{
    ServingStatus,
    pb::health_server::{self, HealthServer},
    server::{HealthReporter, HealthService},
};
use tonic_reflection::{
    pb::{v1, v1alpha},
    server::Builder,
};
use tower::{Service, util::BoxCloneSyncService};

use super::access;

/// For how long the news of a shutdown is served, if anybody has ever asked.
const LAST_WORD: Duration = Duration::from_millis(250);

type Boxed = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

#[derive(Clone, Default)]
pub struct Front {
    health: HealthReporter,
    asked: Arc<AtomicBool>,
}

impl Front {
    pub async fn open() -> Self {
        let front = Self::default();
        front.report(ServingStatus::Serving).await;
        front
    }

    /// Tells load balancers to go elsewhere.
    pub async fn close(&self) {
        self.report(ServingStatus::NotServing).await;
        if self.asked.load(Ordering::Relaxed) {
            tokio::time::sleep(LAST_WORD).await;
        }
    }

    pub fn of<S>(&self, api: S) -> Boxed
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone + Send + Sync + 'static,
        S::Future: Send,
    {
        let (front, api) = (self.clone(), Boxed::new(api));
        Boxed::new(tower::service_fn(move |request| front.route(request, api.clone())))
    }

    fn route(&self, request: Request<Body>, api: Boxed) -> BoxFuture<'static, Result<Response<Body>, Infallible>> {
        static REFLECTION: LazyLock<Boxed> = LazyLock::new(|| built(reflection().build_v1()));
        static OLD_REFLECTION: LazyLock<Boxed> = LazyLock::new(|| built(reflection().build_v1alpha()));
        let (service, method) = request.uri().path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let mut service = match service {
            SERVICE_NAME if access::is_method(method) => {
                let mut api = api;
                return Box::pin(posel_telemetry::serve_call(request, move |request| api.call(request)));
            }
            health_server::SERVICE_NAME => {
                self.asked.store(true, Ordering::Relaxed);
                Boxed::new(HealthServer::new(HealthService::from_health_reporter(self.health.clone())))
            }
            v1::server_reflection_server::SERVICE_NAME => REFLECTION.clone(),
            v1alpha::server_reflection_server::SERVICE_NAME => OLD_REFLECTION.clone(),
            _ => api,
        };
        // tonic's servers are always ready.
        service.call(request)
    }

    async fn report(&self, status: ServingStatus) {
        for service in ["", SERVICE_NAME] {
            self.health.set_service_status(service, status).await;
        }
    }
}

/// The descriptors also have services that only workers and controllers speak.
fn reflection() -> Builder<'static> {
    Builder::configure()
        .register_encoded_file_descriptor_set(posel_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        .with_service_name(SERVICE_NAME)
        .with_service_name(health_server::SERVICE_NAME)
}

fn built<S>(service: Result<S, tonic_reflection::server::Error>) -> Boxed
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + Clone + Send + Sync + 'static,
    S::Future: Send,
{
    service.map(Boxed::new).unwrap_or_else(|error| {
        let status = Status::internal(error.to_string());
        Boxed::new(tower::service_fn(move |_| std::future::ready(Ok(status.clone().into_http()))))
    })
}
