//! Runs hyper on each connection's own thread, so that a handler may block.

use std::cell::Cell;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use anyhow::{Result, bail};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::NoClientAuth;
use rustls::server::danger::ClientCertVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;

use super::request::Request;
use super::response::{Kind, Message, Response, Script};
use crate::pki::Identity;
use crate::tcp;

const CHUNK_SIZE: u64 = 256 << 10;

type Handler<'a> = &'a dyn Fn(&Request) -> Response;

/// An HTTP/1.1 server that takes one request on each connection. Its handler runs in the namespaces of the thread
/// that started it. Dropping it refuses new connections and breaks those that are open.
pub struct Server {
    scheme: &'static str,
    tcp: tcp::Server,
}

impl Server {
    /// Serves plain HTTP on a free port of 127.0.0.1.
    pub fn on_loopback(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Result<Self> {
        Self::start(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, handler)
    }

    pub fn start(
        listener: TcpListener,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self { scheme: "http", tcp: tcp::Server::start(listener, move |socket| serve(socket, None, &handler))? })
    }

    pub fn start_tls(
        listener: TcpListener,
        identity: &Identity,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::start_mutual_tls(listener, identity, Arc::new(NoClientAuth), handler)
    }

    /// Serves HTTPS to the clients whose certificates `verifier` accepts.
    pub fn start_mutual_tls(
        listener: TcpListener,
        identity: &Identity,
        verifier: Arc<dyn ClientCertVerifier>,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from(identity.key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![identity.certificate.der().clone()], key.into())?;
        let tls = TlsAcceptor::from(Arc::new(config));
        let tcp = tcp::Server::start(listener, move |socket| serve(socket, Some(&tls), &handler))?;
        Ok(Self { scheme: "https", tcp })
    }

    /// Such as `http://127.0.0.1:41234`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.tcp.address)
    }
}

fn serve(socket: &TcpStream, tls: Option<&TlsAcceptor>, handler: Handler<'_>) -> Result<()> {
    let _ = socket.set_nodelay(true);
    socket.set_nonblocking(true)?;
    let script = tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let stream = tokio::net::TcpStream::from_std(socket.try_clone()?)?;
        let Some(tls) = tls else { return anyhow::Ok(exchange(stream, Request::default(), handler).await) };
        // Tests have clients that do not trust the server, so a failed handshake is no error.
        let Ok(stream) = tls.accept(stream).await else { return Ok(None) };
        let session = stream.get_ref().1;
        let from_handshake = Request {
            server_name: session.server_name().map(String::from),
            client_certificates: session.peer_certificates().unwrap_or_default().to_vec(),
            ..Request::default()
        };
        Ok(exchange(stream, from_handshake, handler).await)
    })?;
    if let Some(script) = script {
        socket.set_nonblocking(false)?;
        script(socket);
    }
    Ok(())
}

/// Answers one request. If the handler wants the raw socket, this sends nothing and returns its script.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    from_handshake: Request,
    handler: Handler<'_>,
) -> Option<Script> {
    let script = Cell::new(None);
    let service = service_fn(|incoming| async {
        match handler(&read_request(incoming, from_handshake.clone()).await?).0 {
            Kind::Message(message) => {
                to_hyper(message).inspect_err(|error| eprintln!("a test server cannot answer: {error:#}"))
            }
            Kind::Raw(raw) => {
                script.set(Some(raw));
                bail!("the handler takes the socket")
            }
        }
    });
    let mut options = http1::Builder::new();
    options.keep_alive(false).half_close(true).title_case_headers(true);
    // Tests kill their clients, so a broken connection is no error either.
    let _ = options.serve_connection(TokioIo::new(stream), service).await;
    script.take()
}

async fn read_request(incoming: hyper::Request<Incoming>, from_handshake: Request) -> Result<Request> {
    let (head, body) = incoming.into_parts();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Request {
        method: head.method.to_string(),
        target: head.uri.to_string(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: head.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
        body: text(&body.collect().await?.to_bytes()),
        ..from_handshake
    })
}

fn to_hyper(Message { status, headers, content, range }: Message) -> Result<hyper::Response<ReaderBody>> {
    let range = range.unwrap_or(0..content.size()?);
    let body = ReaderBody(content.read_from(range.start)?.take(range.end - range.start));
    let head = hyper::Response::builder().status(status);
    Ok(headers.into_iter().fold(head, |head, (name, value)| head.header(name, value)).body(body)?)
}

/// Streams a file of hundreds of megabytes without holding it in memory.
struct ReaderBody(io::Take<Box<dyn Read>>);

impl Body for ReaderBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = vec![0; self.0.limit().min(CHUNK_SIZE) as usize];
        let length = self.0.read(&mut chunk)?;
        chunk.truncate(length);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.limit())
    }
}
