//! Sends a dump as a download, which the browser writes to disk as it comes. Only a form can start one, and a form
//! cannot set a header, so here the token is a field.

use std::collections::HashMap;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio_stream::{Stream, StreamExt};
use tonic::Status;
use tonic::body::Body;
use vmd_proto::v1::attach_client::AttachClient;
use vmd_proto::v1::heap_dump_part::Part;
use vmd_proto::v1::services_client::ServicesClient;
use vmd_proto::v1::{ReadKeptDumpRequest, ReleaseHeapDumpRequest, ResumeHeapDumpRequest};
use vmd_tools::client::Connection;

/// The form has `token` and `name`, and either the `id` of a spooled dump or the `service` that keeps one of that name.
pub async fn start(daemon: Connection, form: &[u8]) -> Result<Response<Body>, Status> {
    let mut fields: HashMap<String, String> = form_urlencoded::parse(form).into_owned().collect();
    let token = fields.remove("token").and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
    let daemon = super::with_token(daemon, token);
    let name = fields.remove("name").unwrap_or_default();
    match fields.remove("id") {
        Some(id) => spooled(AttachClient::new(daemon), id, &name).await,
        None => kept(ServicesClient::new(daemon), fields.remove("service").unwrap_or_default(), name).await,
    }
}

/// Frees a spooled dump when its download ends, in whatever way: a browser cannot resume the answer to a form.
struct Release(AttachClient<Connection>, String);

impl Drop for Release {
    fn drop(&mut self) {
        let (mut client, id) = (self.0.clone(), std::mem::take(&mut self.1));
        // After a failure, the dump expires.
        tokio::spawn(async move { client.release_heap_dump(ReleaseHeapDumpRequest { id }).await.ok() });
    }
}

async fn spooled(mut client: AttachClient<Connection>, id: String, name: &str) -> Result<Response<Body>, Status> {
    let request = ResumeHeapDumpRequest { id: id.clone(), offset: 0, compress: false };
    let mut parts = client.resume_heap_dump(request).await?.into_inner();
    let release = Release(client, id);
    let Some(Part::Header(header)) = parts.message().await?.and_then(|first| first.part) else {
        return Err(Status::internal("the dump has no header"));
    };
    let data = parts.map(move |part| {
        let _held_by_the_stream = &release;
        Ok(if let Some(Part::Chunk(chunk)) = part?.part { chunk.data } else { Vec::new() })
    });
    Ok(attachment(name, header.size, data))
}

async fn kept(mut client: ServicesClient<Connection>, service: String, name: String) -> Result<Response<Body>, Status> {
    let request = ReadKeptDumpRequest { service, name: name.clone(), offset: 0 };
    let mut chunks = client.read_kept_dump(request).await?.into_inner();
    let first = chunks.message().await?.unwrap_or_default();
    let size = first.size_bytes;
    Ok(attachment(&name, size, tokio_stream::once(Ok(first)).chain(chunks).map(|chunk| Ok(chunk?.data))))
}

/// With the size, a browser shows progress, and fails a download that is cut short.
fn attachment(
    name: &str,
    size: u64,
    data: impl Stream<Item = Result<Vec<u8>, Status>> + Send + 'static,
) -> Response<Body> {
    let frames = data.map(|data| data.map(|data| Frame::data(Bytes::from(data))));
    let mut response = super::response(StatusCode::OK, "application/octet-stream", Body::new(StreamBody::new(frames)));
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "_");
    let disposition = HeaderValue::try_from(format!("attachment; filename=\"{name}\"")).expect("the name is plain");
    response.headers_mut().extend([(header::CONTENT_DISPOSITION, disposition), (header::CONTENT_LENGTH, size.into())]);
    response
}
