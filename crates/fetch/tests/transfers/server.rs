//! A loopback server that counts its requests, and the answers of a server that misbehaves.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodeup_testbed::http::{self, Response};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// Such as `GET /file`.
    pub(crate) line: String,
    /// How many requests came before this one.
    pub(crate) number: usize,
    /// Where its `Range` header asks to start.
    pub(crate) offset: usize,
    pub(crate) body: String,
    pub(crate) received: http::Request,
}

impl Request {
    fn new(received: &http::Request, number: usize) -> Self {
        let range = received.header("range").unwrap_or_default();
        Self {
            line: format!("{} {}", received.method, received.target),
            number,
            offset: range.trim_start_matches("bytes=").trim_end_matches('-').parse().unwrap_or(0),
            body: received.body.clone(),
            received: received.clone(),
        }
    }

    /// Empty if there is no such header.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.received.header(name).unwrap_or_default()
    }

    /// Answers with `body` from the offset that was asked for.
    pub(crate) fn whole(&self, body: &[u8]) -> Response {
        Response::new(self.status(), &body[self.offset..]).header("Content-Range", self.content_range(body))
    }

    /// Promises the same, but closes the connection at `end`.
    pub(crate) fn cut_at(&self, body: &[u8], end: usize) -> Response {
        self.cut_at_and_then(body, end, |_| {})
    }

    /// Sends `body` up to `end`, and leaves the rest of the connection to `script`.
    pub(crate) fn cut_at_and_then(&self, body: &[u8], end: usize, script: fn(&TcpStream)) -> Response {
        let (length, range) = (body.len() - self.offset, self.content_range(body));
        let headers = format!("Content-Length: {length}\r\nContent-Range: {range}\r\n");
        raw(self.status(), &headers, &body[self.offset..end.min(body.len())], script)
    }

    fn status(&self) -> u16 {
        if self.offset > 0 { 206 } else { 200 }
    }

    fn content_range(&self, body: &[u8]) -> String {
        format!("bytes {}-{}/{}", self.offset, body.len() - 1, body.len())
    }
}

pub(crate) fn answer(status: u16, body: impl ToString) -> Response {
    Response::new(status, body.to_string())
}

/// An error as S3, Google and Azure all send it.
pub(crate) fn refuse(status: u16, code: &str) -> Response {
    let body = format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>hunter2</Message></Error>");
    answer(status, body).header("Content-Type", "application/xml")
}

/// An answer whose body need not have the length that its headers state. `script` runs after it is sent.
pub(crate) fn raw(status: u16, headers: &str, body: &[u8], script: fn(&TcpStream)) -> Response {
    let bytes = [format!("HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n").as_bytes(), body].concat();
    Response::raw(move |mut socket| {
        _ = socket.write_all(&bytes);
        script(socket);
    })
}

/// Makes the connection end with a TCP reset.
pub(crate) fn reset(socket: &TcpStream) {
    socket2::SockRef::from(socket).set_linger(Some(Duration::ZERO)).unwrap();
}

pub(crate) struct Server {
    pub(crate) origin: String,
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Request>>>,
    _server: http::Server,
}

impl Server {
    pub(crate) fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), handler)
    }

    pub(crate) fn on(listener: TcpListener, handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let server = http::Server::start(listener, move |received| {
            let mut log = log.lock().unwrap();
            let request = Request::new(received, log.len());
            log.push(request.clone());
            drop(log);
            handler(&request)
        });
        let server = server.unwrap();
        Self { origin: server.url(), url: format!("{}/file", server.url()), seen, _server: server }
    }

    pub(crate) fn serving(body: Vec<u8>) -> Self {
        Self::start(move |request| request.whole(&body))
    }

    pub(crate) fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    /// The offset that each request asked for.
    pub(crate) fn requests(&self) -> Vec<usize> {
        self.seen().iter().map(|request| request.offset).collect()
    }
}
