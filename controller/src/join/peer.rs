//! The `Peer` service: what this controller does with its machines for the others of its cluster.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use posel_backend::{ConnectError, Dial};
use posel_proto::{
    CutOffRequest, CutOffResponse, ListParkedRequest, ListParkedResponse, TunnelBytes,
    peer_server::{Peer, PeerServer},
};
use tonic::{Request, Response, Status, Streaming};

use super::tunnel;
use crate::{Controller, fleet::Unattended};

pub(crate) type PeerService = PeerServer<Holder>;

pub(crate) struct Holder(Controller);

pub(crate) fn peer_service(controller: Controller) -> PeerService {
    PeerServer::new(Holder(controller))
}

#[tonic::async_trait]
impl Peer for Holder {
    type TunnelStream = BoxStream<'static, Result<TunnelBytes, Status>>;

    async fn tunnel(&self, request: Request<Streaming<TunnelBytes>>) -> Result<Response<Self::TunnelStream>, Status> {
        let mut incoming = request.into_inner();
        let TunnelBytes { target: name, local, .. } = incoming.message().await?.unwrap_or_default();
        let worker = if local.is_empty() {
            self.0.links.arrivals().open(&name).await
        } else {
            let settings =
                serde_json::from_str(&local).map_err(|error| Status::failed_precondition(error.to_string()))?;
            let dial =
                Dial { name, settings, owner: None, machine: None, provision: false, operator: Arc::new(Unattended) };
            self.0.links.local_stream(&dial).await
        };
        let worker = worker.map_err(|error| match error {
            ConnectError::Unavailable(cause) => Status::unavailable(cause),
            ConnectError::Refused(cause) | ConnectError::Gone(cause) => Status::failed_precondition(cause),
        })?;
        Ok(Response::new(tunnel::carry(worker, incoming).map(Ok).boxed()))
    }

    async fn cut_off(&self, request: Request<CutOffRequest>) -> Result<Response<CutOffResponse>, Status> {
        self.0.links.arrivals().revoke(&request.get_ref().name);
        Ok(Response::new(CutOffResponse {}))
    }

    async fn list_parked(&self, request: Request<ListParkedRequest>) -> Result<Response<ListParkedResponse>, Status> {
        let parked =
            |name: String| self.0.links.arrivals().parked(&name).map(|instance| (name, instance.to_vec().into()));
        Ok(Response::new(ListParkedResponse {
            instances: request.into_inner().names.into_iter().filter_map(parked).collect(),
            in_touch: self.0.cluster().is_some_and(|cluster| cluster.is_in_touch()),
        }))
    }
}
