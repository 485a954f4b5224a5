//! The file server: published files and the publishers' downloads, over http and https.

mod publishers;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::content::Content;
use super::http::{Request, Response, Server, download};
use super::lock::lock;
use super::network::{FILES_HOST, GATEWAY, WEB_HOSTS};
use super::pki::{Authority, Identity};
use super::prerequisites::Prerequisites;
use super::sandbox::Sandbox;

pub(super) struct FileServer {
    site: Arc<Mutex<Site>>,
    identity: Identity,
    listening: Mutex<Option<[Server; 2]>>,
}

struct Site {
    builds: Prerequisites,
    published: HashMap<String, Content>,
    log: Vec<Request>,
}

impl Site {
    fn answer(&mut self, request: &Request) -> Response {
        self.log.push(request.clone());
        if request.host() == FILES_HOST || request.host() == GATEWAY.to_string() {
            self.published
                .get(&request.path)
                .cloned()
                .map_or_else(|| Response::status(404), |content| download(request, content))
        } else {
            publishers::answer(&self.builds, request)
        }
    }
}

impl FileServer {
    pub(super) fn new(builds: Prerequisites, authority: &Authority) -> Result<Self> {
        let hosts = WEB_HOSTS.into_iter().map(String::from).chain([GATEWAY.to_string()]).collect();
        let identity = authority.server(FILES_HOST, hosts)?;
        let site = Site { builds, published: HashMap::new(), log: Vec::new() };
        Ok(Self { site: Arc::new(Mutex::new(site)), identity, listening: Mutex::new(None) })
    }

    pub(super) fn start(&self, sandbox: &Sandbox) -> Result<()> {
        let mut listening = lock(&self.listening);
        if listening.is_none() {
            let site = self.site.clone();
            let handler = move |request: &Request| lock(&site).answer(request);
            let listen = |port: u16| sandbox.on_network(|| Ok(TcpListener::bind((GATEWAY, port))?));
            *listening = Some([
                Server::start(listen(80)?, handler.clone())?,
                Server::start_tls(listen(443)?, &self.identity, handler)?,
            ]);
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        *lock(&self.listening) = None;
    }

    pub(super) fn publish(&self, path: &str, content: Content) -> String {
        let path = format!("/{}", path.trim_start_matches('/'));
        let url = format!("https://{FILES_HOST}{path}");
        lock(&self.site).published.insert(path, content);
        url
    }

    pub(super) fn log(&self) -> Vec<Request> {
        lock(&self.site).log.clone()
    }
}
