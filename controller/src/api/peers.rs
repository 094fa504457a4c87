//! Calls between the controllers of a cluster. One that passes a client's call on vouches for the client.

use std::{
    convert::Infallible,
    error::Error,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{StreamExt, stream};
use posel_cluster::Member;
use posel_proto::{MAX_MESSAGE_BYTES, controller_client::ControllerClient};
use tonic::{
    Code, Response, Status, Streaming,
    body::Body,
    codegen::http,
    metadata::{BinaryMetadataValue, MetadataMap},
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
use tower::ServiceExt;

use super::{Api, Principal, Stream};
use crate::{Controller, RequestError, cluster::Cluster};

const CALLER_HEADER: &str = "posel-caller-bin";

pub type PeerClient = ControllerClient<InterceptedService<Channel, Vouch>>;

/// Serves a request whose connection has shown a controller's certificate.
pub async fn serve(controller: Controller, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    if request.uri().path().split('/').nth(1) == Some(<crate::join::PeerService as tonic::server::NamedService>::NAME) {
        return crate::join::peer_service(controller).oneshot(request).await;
    }
    let caller = MetadataMap::from_headers(request.headers().clone());
    let caller = caller.get_bin(CALLER_HEADER).and_then(|caller| serde_json::from_slice(&caller.to_bytes().ok()?).ok());
    let Some(principal) = caller else { return Ok(Status::unauthenticated("the call names no caller").into_http()) };
    Api { controller, principal: Principal { forwarded: true, ..principal } }.into_service().oneshot(request).await
}

/// Another controller, as one client has it.
#[derive(Clone)]
pub struct Peer {
    controller: Controller,
    member: Member,
    client: PeerClient,
}

#[derive(Clone)]
pub struct Vouch(BinaryMetadataValue);

impl Interceptor for Vouch {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        request.metadata_mut().insert_bin(CALLER_HEADER, self.0.clone());
        posel_telemetry::inject(request.metadata_mut().as_mut());
        Ok(request)
    }
}

/// With a bare boxed stream, the compiler cannot prove tonic's streaming call `Send`.
pub struct Fed<M>(stream::BoxStream<'static, M>);

impl<M> futures::Stream for Fed<M> {
    type Item = M;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<M>> {
        self.0.poll_next_unpin(context)
    }
}

impl Peer {
    pub fn new(controller: &Controller, cluster: &Cluster, member: Member, principal: &Principal) -> Self {
        let vouch = Vouch(BinaryMetadataValue::from_bytes(serde_json::json!(principal).to_string().as_bytes()));
        let client = ControllerClient::with_interceptor(cluster.channel(&member), vouch);
        Self { controller: controller.clone(), member, client: client.max_decoding_message_size(MAX_MESSAGE_BYTES) }
    }

    pub async fn call<T, F>(self, call: impl FnOnce(PeerClient) -> F) -> Result<T, RequestError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let answer = tokio::select! {
            biased;
            answer = call(self.client.clone()) => answer.map_err(|status| self.explain(status)),
            gone = self.departed() => Err(gone),
        };
        answer.map(Response::into_inner).map_err(RequestError::from)
    }

    /// Passes on a client's stream, of which `first` has been read.
    pub async fn feed<M: Send + 'static, T, F>(
        self,
        first: M,
        rest: Streaming<M>,
        call: impl FnOnce(PeerClient, Fed<M>) -> F,
    ) -> Result<T, RequestError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let rest = stream::unfold(rest, async |mut rest| Some((rest.message().await.ok()??, rest)));
        self.call(|client| call(client, Fed(stream::iter([first]).chain(rest).boxed()))).await
    }

    /// The peer's stream, for the client. A paused peer breaks no connection, so its departure ends it too.
    pub fn relay<T: Send + 'static>(self, messages: Streaming<T>) -> Stream<T> {
        let next = async |state: Option<(Self, Streaming<T>)>| {
            let (peer, mut messages) = state?;
            let message = tokio::select! {
                biased;
                message = messages.message() => message.map_err(|status| peer.explain(status)).transpose()?,
                gone = peer.departed() => Err(gone),
            };
            let more = message.is_ok().then_some((peer, messages));
            Some((message, more))
        };
        stream::unfold(Some((self, messages)), next).boxed()
    }

    async fn departed(&self) -> Status {
        if let Some(cluster) = self.controller.cluster() {
            cluster.departed(&self.member.id).await;
        }
        Status::unavailable(format!("the controller at {} has left the cluster", self.member.address))
    }

    /// A status with a source was made on this side, from a transport error.
    fn explain(&self, status: Status) -> Status {
        match std::iter::successors(status.source(), |error| Error::source(*error)).last() {
            Some(cause) => {
                Status::unavailable(format!("cannot reach the controller at {}: {cause}", self.member.address))
            }
            None => status,
        }
    }
}

impl From<Status> for RequestError {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        match status.code() {
            Code::InvalidArgument => Self::Invalid(message),
            Code::NotFound => Self::NotFound(message),
            Code::PermissionDenied => Self::Denied(message),
            Code::FailedPrecondition => Self::Configuration(message),
            _ => Self::Unavailable(message),
        }
    }
}
