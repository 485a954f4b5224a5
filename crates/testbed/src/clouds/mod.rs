//! Mocks of what each cloud offers to one of its machines, and the checks that kops-controller makes of its token.
//!
//! ```no_run
//! use nodeup_testbed::clouds::{Cloud, MockCloud, Trouble};
//!
//! let cloud = MockCloud::start(Cloud::Aws)?;
//! cloud.disturb("/latest/api/token", Trouble::Status(503), 2);
//! std::process::Command::new("nodeup").envs(cloud.environment());
//! # anyhow::Ok(())
//! ```

mod aws;
mod azure;
mod gce;
pub(crate) mod http;
mod machine;
mod metal;
mod openstack;
mod signed;
mod small;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use nodeup_plan::Cloud;
use tempfile::TempDir;

pub use self::azure::AzureVerifier;
pub use self::http::Request;
use self::http::{Response, Server};
pub use self::machine::Machine;
pub use self::openstack::DriveFormat;
use crate::Cluster;

/// What a mock does in place of answering.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    Status(u16),
    /// A web page with status 200, as from something else at that address.
    Garbage,
    HangUp,
    /// It does what was asked, and then hangs up.
    LostAnswer,
    /// It keeps the connection open until the client gives up.
    Silence,
}

/// What kops-controller learns from a token that it accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verified {
    pub node_name: String,
    /// The private address that the cloud's API reports, at which a challenge is made.
    pub address: Option<Ipv4Addr>,
}

/// One machine's view of its cloud. Dropping it stops its servers.
pub struct MockCloud {
    state: Arc<Mutex<State>>,
    environment: Vec<(String, String)>,
    _servers: Vec<Server>,
    directory: TempDir,
}

struct State {
    cloud: Cloud,
    machine: Machine,
    address: SocketAddr,
    directory: PathBuf,
    /// The session tokens that have been given out.
    sessions: Vec<String>,
    machine_key: rcgen::KeyPair,
    tpm: Option<gce::Tpm>,
    disturbances: Vec<Disturbance>,
    log: Vec<Request>,
}

struct Disturbance {
    marker: String,
    trouble: Trouble,
    times: usize,
    until: Option<Instant>,
}

impl MockCloud {
    /// On loopback, for a nodeup that runs on this host.
    pub fn start(cloud: Cloud) -> Result<Self> {
        let mut machine = Machine::example(cloud);
        if cloud == Cloud::Metal {
            machine.name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        }
        let mut mock = Self::listening(cloud, machine, || Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?))?;
        std::fs::write(mock.path("private.pem"), mock.machine_key())?;
        mock.machine().write_interfaces(&mock.path("net"))?;
        for (variable, name) in [
            ("NODEUP_MACHINE_KEY", "private.pem"),
            ("NODEUP_CONFIG_DRIVE", "config-2"),
            ("NODEUP_SYS_CLASS_NET", "net"),
        ] {
            mock.environment.push((variable.into(), mock.path(name).display().to_string()));
        }
        Ok(mock)
    }

    /// On a testbed's gateway, for one of its nodes. On metal, the node needs [`Self::machine_key`] on its disk.
    pub fn in_cluster(cluster: &Cluster, cloud: Cloud, machine: Machine) -> Result<Self> {
        Self::listening(cloud, machine, || cluster.listen(0))
    }

    /// On the listeners that `listen` makes, of which GCE takes a second for its TPM.
    pub fn listening(cloud: Cloud, machine: Machine, listen: impl Fn() -> Result<TcpListener>) -> Result<Self> {
        let (listener, directory) = (listen()?, TempDir::new()?);
        let address = listener.local_addr()?;
        let state = Arc::new(Mutex::new(State {
            cloud,
            machine,
            address,
            directory: directory.path().into(),
            sessions: Vec::new(),
            machine_key: rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
            tpm: None,
            disturbances: Vec::new(),
            log: Vec::new(),
        }));
        // Whatever the cloud, so that a test that names the wrong one still reaches nothing real.
        let url = format!("http://{address}");
        let urls = ["NODEUP_METADATA_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"].into_iter().chain(aws::API_VARIABLES);
        let mut environment: Vec<_> = urls.map(|variable| (variable.to_owned(), url.clone())).collect();
        environment.push(("GCE_METADATA_HOST".into(), address.to_string()));

        let shared = state.clone();
        let mut servers = vec![Server::start(listener, move |stream| serve(&shared, stream))?];
        if cloud == Cloud::Gce {
            let (listener, shared) = (listen()?, state.clone());
            environment.push(("NODEUP_TPM".into(), listener.local_addr()?.to_string()));
            servers.push(Server::start(listener, move |stream| gce::serve_tpm(&shared, stream))?);
        }
        Ok(Self { state, environment, _servers: servers, directory })
    }

    /// The variables that point nodeup at this mock.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.environment.clone()
    }

    pub fn machine(&self) -> Machine {
        lock(&self.state).machine.clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Machine)) {
        change(&mut lock(&self.state).machine);
    }

    /// The private key, in PEM, with which a metal host is enrolled under [`Machine::name`].
    pub fn machine_key(&self) -> String {
        lock(&self.state).machine_key.serialize_pem()
    }

    /// Gives an OpenStack machine on loopback a config drive, made by the tools that Nova uses.
    pub fn attach_config_drive(&self, format: DriveFormat) -> Result<()> {
        openstack::make_drive(&self.machine(), format, &self.path("config-2"))
    }

    /// Troubles the next `times` requests that have `marker` in their path or body.
    pub fn disturb(&self, marker: &str, trouble: Trouble, times: usize) {
        lock(&self.state).disturbances.push(Disturbance { marker: marker.into(), trouble, times, until: None });
    }

    /// A slow start: troubles every such request for a while from now.
    pub fn disturb_for(&self, marker: &str, trouble: Trouble, duration: Duration) {
        let (marker, until) = (marker.into(), Some(Instant::now() + duration));
        lock(&self.state).disturbances.push(Disturbance { marker, trouble, times: usize::MAX, until });
    }

    /// The requests so far that have `marker` in their path or body.
    pub fn requests(&self, marker: &str) -> Vec<Request> {
        lock(&self.state).log.iter().filter(|request| request.mentions(marker)).cloned().collect()
    }

    /// Checks the `Authorization` value of a request with this body, as kops-controller does on this cloud.
    pub fn verify(&self, token: &str, body: &[u8]) -> Result<Verified> {
        let state = &mut *lock(&self.state);
        let after = |scheme: &str| {
            let proof = token.strip_prefix(scheme).and_then(|rest| rest.strip_prefix(' '));
            proof.with_context(|| format!("the token's scheme is not {scheme}"))
        };
        let Machine { id, name, private_ipv4: address, .. } = state.machine.clone();
        let by_id = |scheme: &str, node_name: String| {
            let claimed = after(scheme)?;
            ensure!(claimed == id, "there is no server {claimed:?}");
            Ok(node_name)
        };
        let node_name = match state.cloud {
            Cloud::Aws => aws::verify(state, after("x-aws-sts")?, body),
            Cloud::Azure => azure::verify(state, after("x-azure-id")?, body),
            Cloud::Gce => gce::verify(state, after("x-gce-tpm")?, body),
            Cloud::Metal => metal::verify(state, after("x-pki-tpm")?, body),
            Cloud::DigitalOcean => by_id("x-digitalocean-droplet-id", address.context("no address")?.to_string()),
            Cloud::Hetzner => by_id("x-hetzner-id", name),
            Cloud::Linode => by_id("x-linode-instance-id", name),
            Cloud::OpenStack => by_id("x-openstack-id", name),
            Cloud::Scaleway => by_id("x-scaleway-instance-server-id", name),
        }?;
        Ok(Verified { node_name, address: address.filter(|_| state.cloud != Cloud::Metal) })
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }
}

impl State {
    fn trouble_for(&mut self, request: &Request) -> Option<Trouble> {
        let disturbance = self.disturbances.iter_mut().find(|Disturbance { marker, times, until, .. }| {
            *times > 0 && until.is_none_or(|until| Instant::now() < until) && request.mentions(marker)
        })?;
        disturbance.times -= 1;
        Some(disturbance.trouble)
    }

    fn answer(&mut self, request: &Request) -> Result<Response> {
        Ok(match self.cloud {
            Cloud::Aws => aws::answer(self, request),
            Cloud::Azure => azure::answer(self, request)?,
            Cloud::DigitalOcean => small::digitalocean(&self.machine, request),
            Cloud::Gce => gce::answer(&self.machine, request),
            Cloud::Hetzner => small::hetzner(&self.machine, request),
            Cloud::Linode => small::linode(self, request),
            Cloud::Metal => Response::status(404),
            Cloud::OpenStack => openstack::answer(&self.machine, request),
            Cloud::Scaleway => small::scaleway(&self.machine, request),
        })
    }

    fn open_session(&mut self) -> Response {
        let token = format!("session-secret-{}", self.sessions.len());
        self.sessions.push(token.clone());
        Response::ok(token)
    }

    fn has_session(&self, token: Option<&str>) -> bool {
        self.sessions.iter().any(|known| Some(known.as_str()) == token)
    }
}

fn serve(state: &Mutex<State>, mut stream: &std::net::TcpStream) -> Result<()> {
    // A client that goes away is no fault of the mock's.
    let Ok(request) = Request::read(stream) else { return Ok(()) };
    let mut state = lock(state);
    state.log.push(request.clone());
    let response = match state.trouble_for(&request) {
        None => state.answer(&request)?,
        Some(Trouble::Status(status)) => Response::status(status),
        Some(Trouble::Garbage) => Response::ok("<html>\n<body>Please log in</body>\n</html>"),
        Some(Trouble::HangUp) => return Ok(()),
        Some(Trouble::LostAnswer) => return state.answer(&request).map(drop),
        Some(Trouble::Silence) => {
            drop(state);
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
            return Ok(());
        }
    };
    let _ = response.write(stream);
    Ok(())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
