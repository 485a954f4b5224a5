//! Stand-ins for the servers of a kOps cluster that a node calls. They make the checks that the real ones make.

mod callback;
mod controller;
mod discovery;
mod documents;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::Result;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub use self::controller::{Call, Controller, Settings};
pub use self::discovery::DiscoveryService;
pub use self::documents::node_config;
use crate::Identity;
use crate::clouds::Request;
use crate::clouds::http::{Response, Server};

pub const CLUSTER_NAME: &str = "kops.test";
pub const CONTROLLER_HOST: &str = "kops-controller.internal.kops.test";
pub const CONTROLLER_PORT: u16 = 3988;

/// `answer` is also given the certificates that the client presented.
fn serve_https(
    listener: TcpListener,
    identity: Identity,
    clients: Arc<dyn ClientCertVerifier>,
    answer: impl Fn(&Request, &[CertificateDer<'_>]) -> Response + Send + Sync + 'static,
) -> Result<Server> {
    let key = PrivatePkcs8KeyDer::from(identity.key.serialize_der());
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![identity.certificate.der().clone()], key.into())?;
    let config = Arc::new(config);
    Server::start(listener, move |socket: &TcpStream| {
        let mut stream = StreamOwned::new(ServerConnection::new(config.clone())?, socket);
        // A client that does not trust the server, or goes away, is no fault of the server's.
        let Ok(request) = Request::read(&mut stream) else { return Ok(()) };
        let response = answer(&request, stream.conn.peer_certificates().unwrap_or_default());
        let _ = response.write(&mut stream);
        stream.conn.send_close_notify();
        let _ = stream.flush();
        Ok(())
    })
}
