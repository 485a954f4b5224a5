//! The discovery service's server-side apply of an endpoint.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use serde_json::Value;

use crate::Authority;
use crate::http::{Response, Server};

/// It stops when it is dropped.
pub struct DiscoveryService {
    /// The address of the one universe that it serves.
    pub url: String,
    /// Each endpoint that it has accepted.
    pub endpoints: Receiver<Value>,
    _server: Server,
}

impl DiscoveryService {
    /// `public` signs its own certificate, and `universe` those of its clients.
    pub fn start(listener: TcpListener, public: &Authority, universe: &Authority) -> Result<Self> {
        let (address, id) = (listener.local_addr()?, universe.pin().replace("sha256:", ""));
        let (root, mut roots) = (CertificateDer::from_pem_slice(universe.pem().as_bytes())?, RootCertStore::empty());
        roots.add(root.clone())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?;
        let identity = public.server("discovery", vec![address.ip().to_string()])?;
        let (url, (accepted, endpoints)) = (format!("https://{address}/{id}"), mpsc::channel());
        let server = Server::start_mutual_tls(listener, &identity, clients, move |request| {
            let endpoint: Value = serde_json::from_str(&request.body).unwrap_or_default();
            let [namespace, name] = ["namespace", "name"].map(|key| endpoint["metadata"][key].as_str().unwrap_or("?"));
            let path = format!("/{id}/apis/discovery.kops.k8s.io/v1alpha1/namespaces/{namespace}/discoveryendpoints");
            // The real one has no roots of its own: it takes the last certificate that it is shown.
            if request.client_certificates.last() != Some(&root) {
                Response::status(401)
            } else if request.method != "PATCH" || request.path != format!("{path}/{name}") {
                Response::status(403)
            } else {
                let _ = accepted.send(endpoint);
                Response::status(201)
            }
        })?;
        Ok(Self { url, endpoints, _server: server })
    }
}
