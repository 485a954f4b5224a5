//! Just enough of a server for the mocks: a thread and one request for each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use nix::sys::socket;

/// A request that a mock received.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Request {
    pub(crate) fn read(stream: impl Read) -> Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines();
        let first = lines.next().context("no request")??;
        let mut words = first.split(' ');
        let (method, target) = words.next().zip(words.next()).context("no request line")?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut request = Self { method: method.into(), path: path.into(), query: query.into(), ..Self::default() };
        while let Some((name, value)) = lines.next().context("the head is cut short")??.split_once(':') {
            request.headers.insert(name.to_ascii_lowercase(), value.trim().into());
        }
        let length = request.header("content-length").unwrap_or("0").parse()?;
        reader.take(length).read_to_string(&mut request.body)?;
        Ok(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// From the query, or from a form in the body.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = [&self.query, &self.body].into_iter().flat_map(|form| form_urlencoded::parse(form.as_bytes()));
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn mentions(&self, marker: &str) -> bool {
        self.path.contains(marker) || self.body.contains(marker)
    }
}

pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) body: String,
}

impl Response {
    pub(crate) fn ok(body: impl ToString) -> Self {
        Self { status: 200, body: body.to_string() }
    }

    pub(crate) fn status(status: u16) -> Self {
        Self { status, body: format!("<html><title>{status}</title></html>") }
    }

    pub(crate) fn found(body: Option<impl ToString>) -> Self {
        body.map_or_else(|| Self::status(404), Self::ok)
    }

    pub(crate) fn write(&self, mut stream: impl Write) -> io::Result<()> {
        let Self { status, body } = self;
        let head = format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        stream.write_all((head + body).as_bytes())
    }
}

/// Dropping it refuses new connections.
pub(crate) struct Server {
    listener: TcpListener,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub(crate) fn start(
        listener: TcpListener,
        serve: impl Fn(&TcpStream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (accepting, serve) = (listener.try_clone()?, Arc::new(serve));
        let acceptor = thread::spawn(move || {
            while let Ok((stream, _)) = accepting.accept() {
                let serve = serve.clone();
                thread::spawn(move || serve(&stream).inspect_err(|error| eprintln!("a mock cloud failed: {error:#}")));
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
