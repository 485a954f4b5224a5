//! What answers on a machine's loopback: the manager, the runtime, the kubelet, the downloads and the API server.

use std::io::Result;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use nodeup_testbed::Identity;
use nodeup_testbed::http::{Request, Response, Server};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::oneshot;

use crate::configs;
use crate::manager::Manager;
use crate::tree::place;

/// It is given each call of `systemctl` after that has taken effect, and may name a signal to send to the caller.
pub(crate) type Observer = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) root: PathBuf,
    pub(crate) manager: Manager,
    pub(crate) observer: Option<Observer>,
}

pub(crate) struct Servers {
    /// The thread that serves systemctl and the CRI, and the channel that stops it.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    _web: [Server; 2],
}

impl Servers {
    /// Starts the servers in the caller's namespaces.
    pub(crate) fn start(shared: Arc<Mutex<Shared>>, identity: &Identity) -> Self {
        let listen = |port| std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        let web =
            [Server::start(listen(10248), answer).unwrap(), Server::start_tls(listen(6443), identity, answer).unwrap()];
        let ((stop, mut stopped), (tell, listening)) = (oneshot::channel(), mpsc::channel());
        let serve = async move {
            let manager = TcpListener::bind(("127.0.0.1", 1)).await.unwrap();
            let cri = UnixListener::bind(place(&shared.lock().unwrap().root, "/sockets/containerd.sock")).unwrap();
            tell.send(()).unwrap();
            loop {
                let shared = shared.clone();
                // An error is a client that was killed.
                tokio::select! {
                    Ok((stream, _)) = manager.accept() => tokio::spawn(systemctl(stream, shared)),
                    Ok((stream, _)) = cri.accept() => tokio::spawn(runtime(stream, shared)),
                    _ = &mut stopped => return,
                };
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let thread = thread::spawn(move || runtime.block_on(serve));
        listening.recv().unwrap();
        Self { thread: Some((stop, thread)), _web: web }
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn systemctl(mut stream: TcpStream, shared: Arc<Mutex<Shared>>) -> Result<()> {
    let Some(arguments) = BufReader::new(&mut stream).lines().next_line().await? else { return Ok(()) };
    let answer = {
        let Shared { root, manager, observer } = &mut *shared.lock().unwrap();
        let (status, output) = manager.call(root, &arguments).map_or_else(|error| (1, error), |output| (0, output));
        format!("{} {status}\n{output}", observer.as_mut().and_then(|observe| observe(&arguments)).unwrap_or("-"))
    };
    stream.write_all(answer.as_bytes()).await
}

/// Every call succeeds with an empty message: there are no pods and no images.
async fn runtime(stream: UnixStream, shared: Arc<Mutex<Shared>>) -> Result<()> {
    if !shared.lock().unwrap().manager.running().contains(&"containerd.service") {
        return Ok(());
    }
    let mut connection = h2::server::handshake(stream).await.map_err(std::io::Error::other)?;
    while let Some(Ok((_, mut respond))) = connection.accept().await {
        _ = respond.send_response(http::Response::builder().header("grpc-status", "0").body(()).unwrap(), true);
    }
    Ok(())
}

/// The kubelet's health check, the API server and the downloads.
fn answer(request: &Request) -> Response {
    static RENEWALS: AtomicU32 = AtomicU32::new(0);
    let body: Vec<u8> = match request.path.as_str() {
        "/healthz" => "ok".into(),
        "/version" => json!({"gitVersion": "v1.34.3"}).to_string().into(),
        "/api/v1/nodes/node1" => json!({"status": {"nodeInfo": {"bootID": configs::BOOT_ID}}}).to_string().into(),
        path if path.ends_with("/leases/node1") => {
            let time = format!("2020-01-01T00:00:00.{:06}Z", RENEWALS.fetch_add(1, Ordering::Relaxed));
            json!({"spec": {"renewTime": time}}).to_string().into()
        }
        path if path.contains("/configmaps/") => {
            json!({"data": {"kubelet": "podPidsLimit: 999", "ClusterConfiguration": "{}"}}).to_string().into()
        }
        path => configs::download(path.trim_start_matches('/')),
    };
    Response::new(200, body)
}
