//! The file server: published files and the publishers' downloads, over http and https.

pub(super) mod http;
mod publishers;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use self::http::{Handler, Request, Response, Server};
use super::content::Content;
use super::network::{FILES_HOST, GATEWAY, WEB_HOSTS};
use super::pki::Authority;
use super::prerequisites::Prerequisites;
use super::sandbox::Sandbox;

pub(super) struct FileServer {
    site: Arc<Mutex<Site>>,
    tls: Arc<ServerConfig>,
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
        if request.host == FILES_HOST || request.host == GATEWAY.to_string() {
            self.published.get(&request.path).cloned().map_or(Response::NotFound, Response::Ok)
        } else {
            publishers::answer(&self.builds, request)
        }
    }
}

impl FileServer {
    pub(super) fn new(builds: Prerequisites, authority: &Authority) -> Result<Self> {
        let hosts = WEB_HOSTS.into_iter().map(String::from).chain([GATEWAY.to_string()]).collect();
        let identity = authority.server(FILES_HOST, hosts)?;
        let tls = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![identity.certificate.der().clone()],
                PrivatePkcs8KeyDer::from(identity.key.serialize_der()).into(),
            )?;
        let site = Site { builds, published: HashMap::new(), log: Vec::new() };
        Ok(Self { site: Arc::new(Mutex::new(site)), tls: Arc::new(tls), listening: Mutex::new(None) })
    }

    pub(super) fn start(&self, sandbox: &Sandbox) -> Result<()> {
        let mut listening = lock(&self.listening);
        if listening.is_none() {
            let site = self.site.clone();
            let handler: Handler = Arc::new(move |request| lock(&site).answer(request));
            let listen = |port: u16| sandbox.on_network(|| Ok(TcpListener::bind((GATEWAY, port))?));
            *listening = Some([
                Server::start(listen(80)?, None, handler.clone())?,
                Server::start(listen(443)?, Some(self.tls.clone()), handler)?,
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

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
