//! Makes any call of the API for the page. The request is protobuf's JSON. The answer is a line for each message,
//! `{"message": ...}`, and then `{"end": true}` or `{"error": ...}`, without which the connection broke.

use std::sync::LazyLock;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor, SerializeOptions};
use serde_json::json;
use tokio_stream::StreamExt;
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Status};
use vmd_tools::client::Connection;

const LINES: &str = "application/x-ndjson";
const JSON: SerializeOptions = SerializeOptions::new().stringify_64_bit_integers(false).skip_default_fields(false);

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(vmd_proto::FILE_DESCRIPTOR_SET).expect("the build checked the API"));

/// `name` is such as `vmd.v1.Attach/ListVms`.
pub async fn call(daemon: Connection, name: &str, request: &[u8]) -> Result<Response<Body>, Status> {
    let method = method(name).ok_or_else(|| Status::unimplemented("this daemon has no such call"))?;
    let request = DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_slice(request))
        .map_err(|error| Status::invalid_argument(format!("the request is wrong: {error}")))?;
    let path = format!("/{name}").parse().expect("the name of a call is a path");
    let mut client = tonic::client::Grpc::new(daemon).max_decoding_message_size(usize::MAX);
    client.ready().await?;
    // On the wire, a single answer is a stream of one.
    let messages = client.server_streaming(Request::new(request), path, Dynamic(method.output())).await?.into_inner();
    let lines = messages.map(|message| message.and_then(message_line).unwrap_or_else(|status| error_line(&status)));
    let lines = lines.chain(tokio_stream::once(b"{\"end\":true}\n".to_vec()));
    let frames = lines.map(|line| Ok::<_, Status>(Frame::data(Bytes::from(line))));
    Ok(super::response(StatusCode::OK, LINES, Body::new(StreamBody::new(frames))))
}

pub fn failure(status: &Status) -> Response<Body> {
    let line = http_body_util::Full::new(Bytes::from(error_line(status)));
    super::response(super::http_status(status), LINES, Body::new(line))
}

fn method(name: &str) -> Option<MethodDescriptor> {
    let (service, method) = name.split_once('/')?;
    let service = API.services().find(|found| found.full_name() == service)?;
    service.methods().find(|found| found.name() == method)
}

fn message_line(message: DynamicMessage) -> Result<Vec<u8>, Status> {
    let mut line = b"{\"message\":".to_vec();
    message.serialize_with_options(&mut serde_json::Serializer::new(&mut line), &JSON).map_err(internal)?;
    line.extend(b"}\n");
    Ok(line)
}

fn error_line(status: &Status) -> Vec<u8> {
    let error = json!({"code": format!("{:?}", status.code()), "message": vmd_tools::client::describe(status)});
    format!("{}\n", json!({"error": error})).into_bytes()
}

fn internal(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

/// Encodes any message, and decodes those of one type.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(buffer).map_err(internal)
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        DynamicMessage::decode(self.0.clone(), buffer).map(Some).map_err(internal)
    }
}
