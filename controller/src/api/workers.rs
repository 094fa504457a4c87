//! Joined workers: the operator's calls, and the `Enrolment` service that the machines call.

use std::sync::Arc;

use posel_pki::Authority;
use posel_proto::{self as proto, PROTOCOL_MAJOR, enrolment_server::EnrolmentServer};
use tonic::{Request, Response, Status};

use super::{Principal, Reply, status};
use crate::{Controller, RequestError, join::Roster};

/// Anybody who can reach the port can send one.
const MAX_ENROLMENT_BYTES: usize = 64 << 10;

pub(super) type Enrolment = EnrolmentServer<Enroller>;

pub(super) async fn create_token(
    controller: &Controller,
    principal: Principal,
    request: proto::CreateJoinTokenRequest,
) -> Result<proto::JoinToken, RequestError> {
    let names = format!("--worker {}", request.names.join(" "));
    let token = Roster(controller).create_token(request).await?;
    controller.audit(&principal.name, "token create", &names, Vec::new()).await.map(|()| token)
}

pub(super) async fn list(
    controller: &Controller,
    _: Principal,
    _: proto::ListWorkersRequest,
) -> Result<proto::ListWorkersResponse, RequestError> {
    Ok(proto::ListWorkersResponse { workers: Roster(controller).list().await? })
}

pub(super) async fn revoke(
    controller: &Controller,
    principal: Principal,
    request: proto::RevokeWorkerRequest,
) -> Result<proto::Done, RequestError> {
    Roster(controller).revoke(&request.name).await?;
    controller.audit(&principal.name, "worker revoke", "", vec![request.name]).await.map(|()| proto::Done {})
}

pub(super) fn enrolment(controller: &Controller, authority: Arc<Authority>) -> Enrolment {
    let enroller = Enroller { controller: controller.clone(), authority };
    Enrolment::new(enroller).max_decoding_message_size(MAX_ENROLMENT_BYTES)
}

pub(super) struct Enroller {
    controller: Controller,
    authority: Arc<Authority>,
}

#[tonic::async_trait]
impl proto::enrolment_server::Enrolment for Enroller {
    async fn enrol(&self, request: Request<proto::EnrolRequest>) -> Reply<proto::Enrolled> {
        check_protocol(request.get_ref().protocol)?;
        let enrolled = Roster(&self.controller).enrol(&self.authority, request.into_inner()).await;
        let certificate_pem = enrolled.map_err(|error| status(&self.controller, &error))?.ok_or_else(|| {
            Status::unauthenticated("the token has expired, has been revoked, or is not a join token")
        })?;
        Ok(Response::new(proto::Enrolled { certificate_pem }))
    }

    async fn renew(&self, request: Request<proto::RenewRequest>) -> Reply<proto::Enrolled> {
        check_protocol(request.get_ref().protocol)?;
        let renewed = Roster(&self.controller).renew(&self.authority, request.into_inner()).await;
        Ok(Response::new(proto::Enrolled {
            certificate_pem: renewed.map_err(|error| status(&self.controller, &error))?,
        }))
    }
}

fn check_protocol(theirs: u32) -> Result<(), Status> {
    if theirs == PROTOCOL_MAJOR {
        return Ok(());
    }
    let (version, older) =
        (env!("CARGO_PKG_VERSION"), if theirs < PROTOCOL_MAJOR { "this machine" } else { "the controller" });
    Err(Status::unimplemented(format!(
        "incompatible versions: this machine speaks protocol {theirs}, and the controller (Posel {version}) protocol \
         {PROTOCOL_MAJOR}. Upgrade Posel on {older}"
    )))
}
