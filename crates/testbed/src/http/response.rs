//! What a handler answers.

use std::io;
use std::net::TcpStream;
use std::ops::Range;

use crate::content::Content;

pub struct Response(pub(super) Kind);

pub(super) enum Kind {
    Message(Message),
    Raw(Script),
}

pub(super) type Script = Box<dyn FnOnce(&TcpStream)>;

pub(super) struct Message {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) content: Content,
    /// The part of `content` to send, if not all of it.
    pub(super) range: Option<Range<u64>>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Content>) -> Self {
        Self(Kind::Message(Message { status, headers: Vec::new(), content: body.into(), range: None }))
    }

    pub(super) fn partial(content: Content, range: Range<u64>) -> Self {
        Self(Kind::Message(Message { status: 206, headers: Vec::new(), content, range: Some(range) }))
    }

    pub fn ok(text: impl ToString) -> Self {
        Self::new(200, text.to_string())
    }

    /// This status with a short HTML page, as web servers send it.
    pub fn status(status: u16) -> Self {
        Self::new(status, format!("<html><title>{status}</title></html>"))
    }

    /// The text, or 404 if there is none.
    pub fn found(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| Self::status(404), Self::ok)
    }

    /// Hands the socket to `script` in place of an answer, to cut or stall a transfer. The connection is closed when
    /// the script returns. The socket is the one beneath TLS.
    pub fn raw(script: impl FnOnce(&TcpStream) + 'static) -> Self {
        Self(Kind::Raw(Box::new(script)))
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self::raw(|_| {})
    }

    /// Sends nothing, and keeps the connection open until the client closes it.
    pub fn stall() -> Self {
        Self::raw(|mut socket| drop(io::copy(&mut socket, &mut io::sink())))
    }

    /// Adds a header. A [raw](Self::raw) response writes its own.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        if let Kind::Message(message) = &mut self.0 {
            message.headers.push((name.into(), value.to_string()));
        }
        self
    }
}
