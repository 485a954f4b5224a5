//! Serves a file as a static web server does: GET and HEAD, single ranges, and ETags.

use std::ops::Range;

use super::request::Request;
use super::response::Response;
use crate::content::Content;
use crate::digest::sha256;

/// The answer to a request for `content`. Only content in memory has an ETag.
pub fn download(request: &Request, content: Content) -> Response {
    if request.method != "GET" && request.method != "HEAD" {
        return Response::new(405, "").header("Allow", "GET, HEAD");
    }
    let tag = if let Content::Bytes(bytes) = &content { Some(format!("\"{}\"", sha256(bytes))) } else { None };
    if tag.is_some() && tag.as_deref() == request.header("if-none-match") {
        return Response::new(304, "");
    }
    let size = match content.size() {
        Ok(size) => size,
        Err(error) => return Response::new(500, error.to_string()),
    };
    match request.header("range").and_then(|range| parse_range(range, size)) {
        Some(part) if part.is_empty() => Response::new(416, "").header("Content-Range", format!("bytes */{size}")),
        Some(part) => {
            let content_range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
            Response::partial(content, part).header("Content-Range", content_range)
        }
        None => {
            let whole = Response::new(200, content).header("Accept-Ranges", "bytes");
            if let Some(tag) = tag { whole.header("ETag", tag) } else { whole }
        }
    }
}

/// The part of a body that a `Range` header selects: empty if it lies outside, `None` if it is to be ignored.
fn parse_range(header: &str, size: u64) -> Option<Range<u64>> {
    Some(match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => size.saturating_sub(count.parse().ok()?)..size,
        (first, "") => first.parse().ok()?..size,
        (first, last) => first.parse().ok()?..size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    })
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::http::Server;

    fn digits() -> (Server, std::net::SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        (Server::start(listener, |request| download(request, "0123456789".into())).unwrap(), address)
    }

    #[test]
    fn ranges_select_part_of_the_body() {
        let (_server, address) = digits();
        for (range, status, header, body) in [
            ("bytes=7-", "206", "Content-Range: bytes 7-9/10", "789"),
            ("bytes=2-3", "206", "Content-Range: bytes 2-3/10", "23"),
            ("bytes=8-99", "206", "Content-Range: bytes 8-9/10", "89"),
            ("bytes=-1", "206", "Content-Range: bytes 9-9/10", "9"),
            ("bytes=10-", "416", "Content-Range: bytes */10", ""),
            ("bytes=0-1,4-5", "200", "Content-Length: 10", "0123456789"),
        ] {
            let mut stream = TcpStream::connect(address).unwrap();
            write!(stream, "GET /digits HTTP/1.1\r\nHost: files\r\nrange: {range}\r\n\r\n").unwrap();
            let reply = io::read_to_string(stream).unwrap();
            assert!(reply.starts_with(&format!("HTTP/1.1 {status}")) && reply.contains(header), "{range}: {reply}");
            assert_eq!(reply.split_once("\r\n\r\n").unwrap().1, body);
        }
    }

    #[test]
    fn a_stopped_server_refuses_connections() {
        let (server, address) = digits();
        drop(server);
        assert_eq!(TcpStream::connect(address).unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    }
}
