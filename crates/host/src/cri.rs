//! Asks the container runtime whether it serves the CRI. containerd runs on happily when that plugin fails to load.

use std::time::Duration;

use nodeup_plan::grpc;
use nodeup_types::NodePath;
use tokio::net::UnixStream;

use crate::Error;

const TIMEOUT: Duration = Duration::from_secs(5);
const UNIMPLEMENTED: &str = "12";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Serving,
    /// The daemon answers, but has no CRI. Waiting will not help.
    Missing,
    NotYet(String),
}

pub async fn probe(socket: &NodePath) -> Answer {
    match tokio::time::timeout(TIMEOUT, call(socket, "RuntimeService", "Version", &[])).await {
        Ok(Ok(reply)) if reply.is_ok() => Answer::Serving,
        Ok(Ok(reply)) if reply.status == UNIMPLEMENTED => Answer::Missing,
        Ok(Ok(reply)) => Answer::NotYet(reply.complaint),
        Ok(Err(error)) => Answer::NotYet(format!("{socket}: {error}")),
        Err(_) => Answer::NotYet(format!("{socket} does not answer")),
    }
}

pub(crate) struct Reply {
    status: String,
    pub(crate) complaint: String,
    pub(crate) message: Vec<u8>,
}

impl Reply {
    pub(crate) fn is_ok(&self) -> bool {
        self.status == "0"
    }
}

pub(crate) async fn call(
    socket: &NodePath,
    service: &str,
    method: &str,
    message: &[u8],
) -> Result<Reply, Box<dyn std::error::Error>> {
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket.as_str()).await?).await?;
    tokio::spawn(connection);
    let request = http::Request::post(format!("http://localhost/runtime.v1.{service}/{method}"));
    let request = request.header("content-type", "application/grpc").header("te", "trailers").body(())?;
    let (response, mut sending) = client.ready().await?.send_request(request, false)?;
    // A server that refuses the call may close the stream first, and its answer still counts.
    _ = sending.send_data(grpc::frame(message).into(), true);

    let (head, mut stream) = response.await?.into_parts();
    let mut body = Vec::new();
    let headers = if head.headers.contains_key("grpc-status") {
        head.headers
    } else {
        while let Some(chunk) = stream.data().await.transpose()? {
            stream.flow_control().release_capacity(chunk.len())?;
            body.extend(chunk);
        }
        stream.trailers().await?.ok_or_else(|| Error::Failed("the answer has no status".into()))?
    };
    let header = |name| {
        let value = headers.get(name).map_or(&[][..], |value| value.as_bytes());
        percent_encoding::percent_decode(value).decode_utf8_lossy().into_owned()
    };
    let message = grpc::unframe(&body).unwrap_or_default().to_vec();
    Ok(Reply { status: header("grpc-status"), complaint: header("grpc-message"), message })
}
