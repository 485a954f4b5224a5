//! A small HTTP/1.1 server for downloads: GET and HEAD, single ranges, one request per connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use nix::sys::socket;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::content::Content;

const MAX_HEAD: u64 = 64 << 10;

/// A request that the file server received.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub method: String,
    pub host: String,
    /// Without the query.
    pub path: String,
    /// The `Range` header.
    pub range: Option<String>,
    /// The `If-None-Match` header. Only content in memory has an ETag.
    pub unless: Option<String>,
}

pub(crate) enum Response {
    Ok(Content),
    Redirect(String),
    NotFound,
}

pub(crate) type Handler = Arc<dyn Fn(&Request) -> Response + Send + Sync>;

/// Dropping it refuses new connections and breaks those that are open.
pub(crate) struct Server {
    listener: TcpListener,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(listener: TcpListener, tls: Option<Arc<ServerConfig>>, handler: Handler) -> Result<Self> {
        let accepting = listener.try_clone()?;
        let acceptor = thread::spawn(move || {
            let mut open: Vec<Weak<TcpStream>> = Vec::new();
            while let Ok((stream, _)) = accepting.accept() {
                let (stream, tls, handler) = (Arc::new(stream), tls.clone(), handler.clone());
                open.push(Arc::downgrade(&stream));
                // An error here is a client that went away, which clients may.
                thread::spawn(move || serve(&stream, tls, &handler));
            }
            for stream in open.iter().filter_map(Weak::upgrade) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        Ok(Self { listener, acceptor: Some(acceptor) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // On Linux this makes the blocked `accept` fail.
        let _ = socket::shutdown(self.listener.as_raw_fd(), socket::Shutdown::Both);
        let _ = self.acceptor.take().map(JoinHandle::join);
    }
}

fn serve(mut stream: &TcpStream, tls: Option<Arc<ServerConfig>>, handler: &Handler) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Some(config) = tls else {
        return exchange(&mut stream, handler);
    };
    let mut stream = StreamOwned::new(ServerConnection::new(config).map_err(io::Error::other)?, stream);
    exchange(&mut stream, handler)?;
    stream.conn.send_close_notify();
    stream.flush()
}

fn exchange(stream: &mut (impl Read + Write), handler: &Handler) -> io::Result<()> {
    let request = read_request(BufReader::new(Read::by_ref(stream).take(MAX_HEAD)))?;
    let content = match handler(&request) {
        _ if request.method != "GET" && request.method != "HEAD" => {
            return write_head(stream, "405 Method Not Allowed", "Allow: GET, HEAD\r\n", 0);
        }
        Response::NotFound => return write_head(stream, "404 Not Found", "", 0),
        Response::Redirect(url) => return write_head(stream, "302 Found", &format!("Location: {url}\r\n"), 0),
        Response::Ok(content) => content,
    };
    let tag = if let Content::Bytes(bytes) = &content { Some(format!("\"{}\"", crate::sha256(bytes))) } else { None };
    if tag.is_some() && tag == request.unless {
        return write_head(stream, "304 Not Modified", "", 0);
    }
    let (size, tag) = (content.size()?, tag.map(|tag| format!("ETag: {tag}\r\n")).unwrap_or_default());
    let (status, headers, part) = match request.range.as_deref().and_then(|range| parse_range(range, size)) {
        None => ("200 OK", format!("Accept-Ranges: bytes\r\n{tag}"), 0..size),
        Some(part) if part.is_empty() => {
            ("416 Range Not Satisfiable", format!("Content-Range: bytes */{size}\r\n"), 0..0)
        }
        Some(part) => {
            ("206 Partial Content", format!("Content-Range: bytes {}-{}/{size}\r\n", part.start, part.end - 1), part)
        }
    };
    let length = part.end - part.start;
    write_head(stream, status, &headers, length)?;
    if request.method == "GET" {
        io::copy(&mut BufReader::with_capacity(256 << 10, content.read_from(part.start)?.take(length)), stream)?;
    }
    Ok(())
}

fn read_request(reader: impl BufRead) -> io::Result<Request> {
    let mut lines = reader.lines();
    let mut next_line = || lines.next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()));
    let first = next_line()?;
    let mut words = first.split([' ', '?']).map(String::from);
    let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let mut request = Request { method, path, ..Request::default() };
    while let Some((name, value)) = next_line()?.split_once(':') {
        match name.to_ascii_lowercase().as_str() {
            "host" => request.host = value.trim().split(':').next().unwrap_or_default().into(),
            "if-none-match" => request.unless = Some(value.trim().into()),
            "range" => request.range = Some(value.trim().into()),
            _ => {}
        }
    }
    Ok(request)
}

fn write_head(stream: &mut impl Write, status: &str, headers: &str, length: u64) -> io::Result<()> {
    stream.write_all(
        format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n").as_bytes(),
    )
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
    use super::*;

    fn digits() -> (Server, std::net::SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        (Server::start(listener, None, Arc::new(|_| Response::Ok("0123456789".into()))).unwrap(), address)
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
