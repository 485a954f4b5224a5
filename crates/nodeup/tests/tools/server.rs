//! A loopback server whose every file holds its own path.

use std::sync::mpsc::{Receiver, channel};

use nodeup_testbed::http::{self, Response};

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Receiver<String>,
    _server: http::Server,
}

impl Server {
    pub(crate) fn start() -> Self {
        let (log, requests) = channel();
        let server = http::Server::on_loopback(move |request| {
            _ = log.send(request.path.clone());
            Response::new(if request.path.contains("missing") { 404 } else { 200 }, request.path.as_str())
        });
        let server = server.unwrap();
        Self { url: server.url(), requests, _server: server }
    }

    /// The paths asked for since the last call.
    pub(crate) fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}
