//! Health and reflection, for a client that has no token.

use posel_tests::{Hub, Rig, Signal};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::teams::channel_to;

#[tokio::test]
async fn health_turns_at_shutdown() {
    let rig = Rig::new();
    let mut hub = Hub::start(&rig);
    let mut health = HealthClient::new(channel_to(&hub.url, &hub.token(&["ada"])).await);
    let about = |service: &str| HealthCheckRequest { service: service.to_owned() };

    assert_eq!(health.check(about("posel.v1.Controller")).await.unwrap().get_ref().status(), ServingStatus::Serving);
    assert_eq!(health.check(about("other")).await.unwrap_err().code(), Code::NotFound);
    let mut watch = health.watch(about("")).await.unwrap().into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    hub.server.signal(Signal::TERM);
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    hub.server.wait().ok();
}

#[tokio::test]
async fn reflection_describes_the_api() {
    let rig = Rig::new();
    let hub = Hub::start(&rig);
    let mut client = ServerReflectionClient::new(channel_to(&hub.url, &hub.token(&["ada"])).await);
    let questions = [
        MessageRequest::ListServices(String::new()),
        MessageRequest::FileContainingSymbol("posel.v1.Controller.Exec".to_owned()),
    ];
    let questions =
        questions.map(|asked| ServerReflectionRequest { host: String::new(), message_request: Some(asked) });
    let mut answers = client.server_reflection_info(tokio_stream::iter(questions)).await.unwrap().into_inner();
    let mut next = async || answers.message().await.unwrap().unwrap().message_response.unwrap();

    let MessageResponse::ListServicesResponse(list) = next().await else { panic!("no list") };
    let services: Vec<_> = list.service.iter().map(|service| service.name.as_str()).collect();
    assert_eq!(services, ["posel.v1.Controller", "grpc.health.v1.Health"]);
    let MessageResponse::FileDescriptorResponse(files) = next().await else { panic!("no file") };
    assert!(String::from_utf8_lossy(&files.file_descriptor_proto[0]).contains("posel/v1/controller.proto"));
}
