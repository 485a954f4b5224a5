//! A gRPC client for the CRI's unary methods.

use std::time::Duration;

use http::HeaderMap;
use nodeup_types::NodePath;
use prost::Message;
use tokio::net::UnixStream;

/// A gRPC message is preceded by a compression flag and four bytes of length.
const PREFIX_LENGTH: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    /// The server does not have the service or the method.
    #[error("{0}")]
    Unimplemented(String),
    /// The server answered with any other error status, and this message.
    #[error("{0}")]
    Status(String),
    #[error("{0}: {1}")]
    Transport(NodePath, String),
    #[error("{0} does not answer")]
    Timeout(NodePath),
}

/// Calls a method, such as `RuntimeService/Version`, on a new connection. `()` stands for an empty message.
pub(crate) async fn call<Response: Message + Default>(
    socket: &NodePath,
    method: &str,
    request: &impl Message,
    timeout: Duration,
) -> Result<Response, CallError> {
    let (trailers, body) = tokio::time::timeout(timeout, exchange(socket, method, request.encode_to_vec()))
        .await
        .map_err(|_| CallError::Timeout(socket.clone()))?
        .map_err(|cause| CallError::Transport(socket.clone(), cause.to_string()))?;
    let trailer = |name| {
        let value = trailers.get(name).map_or(&[][..], |value| value.as_bytes());
        percent_encoding::percent_decode(value).decode_utf8_lossy().into_owned()
    };
    match trailer("grpc-status").as_str() {
        "0" => Response::decode(body.get(PREFIX_LENGTH..).unwrap_or_default())
            .map_err(|cause| CallError::Transport(socket.clone(), cause.to_string())),
        "12" => Err(CallError::Unimplemented(trailer("grpc-message"))),
        _ => Err(CallError::Status(trailer("grpc-message"))),
    }
}

/// Sends one message, and returns the trailers and the body of the response.
async fn exchange(
    socket: &NodePath,
    method: &str,
    message: Vec<u8>,
) -> Result<(HeaderMap, Vec<u8>), Box<dyn std::error::Error>> {
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket.as_str()).await?).await?;
    tokio::spawn(connection);
    let request = http::Request::post(format!("http://localhost/runtime.v1.{method}"));
    let request = request.header("content-type", "application/grpc").header("te", "trailers").body(())?;
    let (response, mut sending) = client.ready().await?.send_request(request, false)?;
    let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
    // A server that refuses the call may close the stream first, and its answer still counts.
    _ = sending.send_data(frame.into(), true);

    let (head, mut stream) = response.await?.into_parts();
    let mut body = Vec::new();
    // A response without a body may carry its trailers among the headers.
    if head.headers.contains_key("grpc-status") {
        return Ok((head.headers, body));
    }
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        body.extend(chunk);
    }
    Ok((stream.trailers().await?.ok_or("the answer has no status")?, body))
}
