//! The callback by which kops-controller checks that a request came from the machine that it names.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_types::Blob;
use prost::Message;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

use super::error::Fault;
use super::grpc::{self, Code};
use crate::{CaBundle, Error, certificate};

const METHOD: &str = "/kops.bootstrap.v1.CallbackService/Challenge";
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(15);
/// Anyone may connect, and must not be able to use up this process's file descriptors.
const MAX_CONNECTIONS: usize = 64;
/// The certificate is valid for this long before and after now, to allow for a slow control plane or a wrong clock.
const VALIDITY: Duration = Duration::from_secs(24 * 60 * 60);

type Failure = Box<dyn StdError + Send + Sync>;

/// This and the response are defined in kOps' `proto/kops/bootstrap/v1/bootstrap.proto`.
#[derive(Message)]
struct ChallengeRequest {
    #[prost(string, tag = "1")]
    challenge_id: String,
    #[prost(bytes, tag = "2")]
    challenge_random: Vec<u8>,
}

#[derive(Message)]
struct ChallengeResponse {
    #[prost(bytes, tag = "1")]
    challenge_response: Vec<u8>,
}

/// The callback server. It stops listening when it is dropped.
pub(super) struct Listener {
    address: SocketAddr,
    certificate: String,
    responder: Arc<Responder>,
    _accepting: JoinSet<()>,
}

struct Responder {
    tls: TlsAcceptor,
    /// The common name that a caller must have.
    caller: String,
    /// The secret of each challenge that is open, by its ID.
    secrets: Mutex<HashMap<String, [u8; 16]>>,
}

/// An open challenge. It can be answered once, and only until it is dropped.
pub(super) struct Challenge<'a> {
    listener: &'a Listener,
    id: String,
    secret: [u8; 16],
}

impl Listener {
    pub(super) async fn start(address: SocketAddr, cluster_name: &str, ca: &CaBundle) -> Result<Self, Error> {
        // The previous listener closes its socket only when its task is next polled.
        tokio::task::yield_now().await;
        let start = || {
            let (tls, certificate) = tls(cluster_name, ca)?;
            let caller = format!("kops-controller.{cluster_name}");
            let responder = Arc::new(Responder { tls, caller, secrets: Mutex::default() });
            let socket = match listen(address) {
                // The kernel may have no IPv6.
                Err(_) if address.ip().is_unspecified() => listen((Ipv4Addr::UNSPECIFIED, address.port()).into())?,
                socket => socket?,
            };
            let (address, mut accepting) = (socket.local_addr()?, JoinSet::new());
            accepting.spawn(responder.clone().accept(socket));
            Ok(Self { address, certificate, responder, _accepting: accepting })
        };
        start().map_err(|cause: Failure| Error::NoCallback { port: address.port(), cause: cause.to_string() })
    }

    pub(super) fn challenge(&self) -> Result<Challenge<'_>, Fault> {
        let random = || {
            let mut bytes = [0; 16];
            let filled = default_provider().secure_random.fill(&mut bytes);
            filled.map(|()| bytes).map_err(|_| Fault::Unusable("the kernel gives no random numbers".into()))
        };
        let (id, secret) = (format!("{:032x}", u128::from_be_bytes(random()?)), random()?);
        self.responder.secrets().insert(id.clone(), secret);
        Ok(Challenge { listener: self, id, secret })
    }
}

impl Challenge<'_> {
    /// Returns the `challenge` field of the request to kops-controller.
    pub(super) fn request(&self) -> Value {
        json!({
            "endpoint": self.listener.address.to_string(),
            "ca": STANDARD.encode(&self.listener.certificate),
            "challengeID": self.id,
            "challengeSecret": Blob(self.secret.to_vec()),
        })
    }
}

impl Drop for Challenge<'_> {
    fn drop(&mut self) {
        self.listener.responder.secrets().remove(&self.id);
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    socket.set_reuseaddr(true)?;
    if address.is_ipv6() {
        // Whatever `net.ipv6.bindv6only` says, the controller may call over IPv4.
        nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::Ipv6V6Only, &false)?;
    }
    socket.bind(address)?;
    socket.listen(128)
}

/// Returns a TLS server for clients of the cluster's CA, and its new self-signed certificate in PEM.
fn tls(cluster_name: &str, ca: &CaBundle) -> Result<(TlsAcceptor, String), Failure> {
    let name = format!("challenge-server.{cluster_name}");
    let (mut params, key) = (CertificateParams::new([name.clone()])?, KeyPair::generate()?);
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = OffsetDateTime::now_utc() - VALIDITY;
    params.not_after = OffsetDateTime::now_utc() + VALIDITY;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = params.self_signed(&key)?;

    let (provider, mut roots) = (Arc::new(default_provider()), RootCertStore::empty());
    roots.add_parsable_certificates(ca.certificates().map(CertificateDer::from));
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok((Arc::new(config).into(), certificate.pem()))
}

impl Responder {
    async fn accept(self: Arc<Self>, socket: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            let Ok((stream, peer)) = socket.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let responder = self.clone();
            connections.spawn(async move {
                if let Ok(Err(cause)) = tokio::time::timeout(CONNECTION_TIMEOUT, responder.serve(stream)).await {
                    tracing::debug!("a callback from {peer} ended: {cause}");
                }
            });
        }
    }

    async fn serve(&self, stream: TcpStream) -> Result<(), Failure> {
        stream.set_nodelay(true)?;
        let stream = self.tls.accept(stream).await?;
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        // Every node and many pods have a certificate of the same CA.
        let is_controller = leaf.and_then(|der| certificate::common_name(der)).is_some_and(|name| name == self.caller);
        let answer = |method: &str, message: &[u8]| match method {
            _ if !is_controller => Err(Code::Unauthenticated),
            METHOD => self.answer(message),
            _ => Err(Code::Unimplemented),
        };
        Ok(grpc::serve(stream, answer).await?)
    }

    fn answer(&self, message: &[u8]) -> Result<Vec<u8>, Code> {
        let request = ChallengeRequest::decode(message).map_err(|_| Code::InvalidArgument)?;
        let secret = self.secrets().remove(&request.challenge_id).ok_or(Code::NotFound)?;
        let digest = Sha256::new().chain_update(secret).chain_update(request.challenge_random).finalize();
        Ok(ChallengeResponse { challenge_response: digest.to_vec() }.encode_to_vec())
    }

    fn secrets(&self) -> MutexGuard<'_, HashMap<String, [u8; 16]>> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
