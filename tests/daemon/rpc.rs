//! A gRPC client that is not the project's own, so that tests can leave out the token or stop reading.

use prost::Message;
use tonic::transport::{Certificate, Channel, ClientTlsConfig};
use tonic::{Request, Status, Streaming};

use crate::sandbox::Sandbox;

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap().block_on(work)
}

pub async fn connect(sandbox: &Sandbox) -> Channel {
    let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(sandbox.read("state/ca.pem")));
    let endpoint = Channel::from_shared(format!("https://{}", sandbox.address())).unwrap();
    endpoint.tls_config(tls).unwrap().connect().await.unwrap()
}

/// Makes a call of any shape; on the wire, a single answer is a stream of one.
pub async fn call<Answer: Message + Default + 'static>(
    channel: &Channel,
    token: Option<&str>,
    path: &str,
    message: impl Message + 'static,
) -> Result<Streaming<Answer>, Status> {
    let mut request = Request::new(message);
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    }
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::default();
    Ok(client.server_streaming(request, format!("/{path}").parse().unwrap(), codec).await?.into_inner())
}

pub async fn first<Answer: Message + Default + 'static>(
    channel: &Channel,
    token: &str,
    path: &str,
    message: impl Message + 'static,
) -> Result<Answer, Status> {
    Ok(call(channel, Some(token), path, message).await?.message().await?.expect("no answer"))
}
