//! A gRPC server for small unary methods.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};

const MAX_MESSAGE_SIZE: usize = 4 << 10;
const MAX_CONCURRENT_CALLS: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) enum Code {
    InvalidArgument = 3,
    NotFound = 5,
    Unimplemented = 12,
    Unauthenticated = 16,
}

/// Answers each call on a connection, given its method and its message, until the client hangs up.
pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl Fn(&str, &[u8]) -> Result<Vec<u8>, Code>,
) -> Result<(), h2::Error> {
    let mut connection =
        h2::server::Builder::new().max_concurrent_streams(MAX_CONCURRENT_CALLS).handshake(stream).await?;
    let mut calls = FuturesUnordered::new();
    loop {
        // Only waiting for the next call moves the bytes of those under way.
        tokio::select! {
            next = connection.accept() => match next.transpose()? {
                Some((request, respond)) => calls.push(call(request, respond, &answer)),
                None => return Ok(()),
            },
            Some(outcome) = calls.next() => outcome?,
        }
    }
}

async fn call(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    answer: impl Fn(&str, &[u8]) -> Result<Vec<u8>, Code>,
) -> Result<(), h2::Error> {
    let (head, mut stream) = request.into_parts();
    let mut body = Vec::new();
    while body.len() <= MAX_MESSAGE_SIZE
        && let Some(chunk) = stream.data().await
    {
        body.extend(chunk?);
    }
    let outcome = unframe(&body).ok_or(Code::InvalidArgument).and_then(|message| answer(head.uri.path(), message));

    let mut response = Response::new(());
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    let mut sending = respond.send_response(response, false)?;
    if let Ok(message) = &outcome {
        sending.send_data(frame(message), false)?;
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", outcome.map_or_else(|code| code as u16, |_| 0).into());
    sending.send_trailers(trailers)
}

/// Puts the prefix before a message: a compression flag and four bytes of length.
fn frame(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

/// Returns the one message in a body, or None if the body is malformed or compressed.
fn unframe(body: &[u8]) -> Option<&[u8]> {
    let (length, message) = body.strip_prefix(&[0])?.split_first_chunk()?;
    (usize::try_from(u32::from_be_bytes(*length)) == Ok(message.len())).then_some(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_is_compressed_or_cut_short_is_refused() {
        assert_eq!(unframe(&frame(b"id")), Some(&b"id"[..]));
        assert_eq!([unframe(b"\x01\0\0\0\x02id"), unframe(b"\0\0\0\0\x03id"), unframe(b"\0")], [None; 3]);
    }
}
