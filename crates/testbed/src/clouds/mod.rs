//! Mocks of what each cloud offers to one of its machines, and the checks that kops-controller makes of its token.
//!
//! ```no_run
//! use nodeup_testbed::clouds::{Cloud, MockCloud, Fault};
//!
//! let cloud = MockCloud::start(Cloud::Aws)?;
//! cloud.inject("/latest/api/token", Fault::Status(503), 2);
//! std::process::Command::new("nodeup").envs(cloud.environment());
//! # anyhow::Ok(())
//! ```

mod aws;
mod azure;
mod gce;
mod machine;
mod metal;
mod openstack;
mod signed;
mod small;
mod state;
mod tpm;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use nodeup_plan::Cloud;
use tempfile::TempDir;

pub use self::aws::{AccessEntry, EksAuthenticator};
pub use self::machine::{AzureVerifier, Machine};
pub use self::openstack::DriveFormat;
pub use self::state::Fault;
use self::state::{InjectedFault, State};
use crate::http::{Request, Response, Server};
use crate::lock::lock;
use crate::network::TOKEN_WEBHOOK_PORT;
use crate::{Cluster, tcp};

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
    _metadata: Server,
    _tpm: Option<tcp::Server>,
    directory: TempDir,
}

impl MockCloud {
    /// Listens on loopback, for a nodeup that runs on this host.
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

    /// Listens on a cluster's gateway, for one of its nodes. On metal, the node needs [`Self::machine_key`] on its
    /// disk.
    pub fn in_cluster(cluster: &Cluster, cloud: Cloud, machine: Machine) -> Result<Self> {
        Self::listening(cloud, machine, || cluster.listen(0))
    }

    /// Listens on the sockets that `listen` makes. GCE takes a second one for its TPM.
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
            faults: Vec::new(),
            log: Vec::new(),
        }));
        // Every cloud's variables are set, so that a test that names the wrong cloud still reaches nothing real.
        let url = format!("http://{address}");
        let urls = ["NODEUP_METADATA_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"].into_iter().chain(aws::API_VARIABLES);
        let mut environment: Vec<_> = urls.map(|variable| (variable.to_owned(), url.clone())).collect();
        environment.push(("GCE_METADATA_HOST".into(), address.to_string()));

        let shared = state.clone();
        let metadata = Server::start(listener, move |request| serve(&shared, request))?;
        let mut tpm = None;
        if cloud == Cloud::Gce {
            let (listener, shared) = (listen()?, state.clone());
            environment.push(("NODEUP_TPM".into(), listener.local_addr()?.to_string()));
            tpm = Some(tcp::Server::start(listener, move |stream| gce::serve_tpm(&shared, stream))?);
        }
        Ok(Self { state, environment, _metadata: metadata, _tpm: tpm, directory })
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

    /// Gives a fault to the next `times` requests that have `marker` in their path or body.
    pub fn inject(&self, marker: &str, fault: Fault, times: usize) {
        lock(&self.state).faults.push(InjectedFault { marker: marker.into(), fault, times, until: None });
    }

    /// Gives a fault to every such request for `duration` from now, like a service that is slow to start.
    pub fn inject_for(&self, marker: &str, fault: Fault, duration: Duration) {
        let (marker, until) = (marker.into(), Some(Instant::now() + duration));
        lock(&self.state).faults.push(InjectedFault { marker, fault, times: usize::MAX, until });
    }

    /// Ends every fault.
    pub fn recover(&self) {
        lock(&self.state).faults.clear();
    }

    /// Checks a token for the EKS cluster of this name as EKS does, short of the access entries.
    pub fn verify_eks_token(&self, token: &str, cluster_name: &str) -> Result<()> {
        aws::verify_eks_token(token, cluster_name, &self.machine().region)
    }

    /// Answers for EKS in a cluster that has a [token webhook](crate::ClusterOptions::token_webhook). It starts with
    /// no access entry.
    pub fn start_eks_authenticator(&self, cluster: &Cluster, cluster_name: &str) -> Result<EksAuthenticator> {
        EksAuthenticator::start(cluster.listen(TOKEN_WEBHOOK_PORT)?, self.machine(), cluster_name)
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
        Ok(Verified { node_name, address: if state.cloud == Cloud::Metal { None } else { address } })
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }
}

fn serve(state: &Mutex<State>, request: &Request) -> Response {
    let state = &mut *lock(state);
    match state.receive(request) {
        None => answer(state, request),
        Some(Fault::Status(status)) => Response::status(status),
        Some(Fault::Garbage) => Response::ok("<html>\n<body>Please log in</body>\n</html>"),
        Some(Fault::HangUp) => Response::hang_up(),
        Some(Fault::LostAnswer) => {
            answer(state, request);
            Response::hang_up()
        }
        Some(Fault::Silence) => Response::stall(),
    }
}

fn answer(state: &mut State, request: &Request) -> Response {
    match state.cloud {
        Cloud::Aws => aws::answer(state, request),
        Cloud::Azure => azure::answer(state, request).unwrap_or_else(|error| {
            eprintln!("the mock of Azure failed: {error:#}");
            Response::status(500)
        }),
        Cloud::DigitalOcean => small::digitalocean(&state.machine, request),
        Cloud::Gce => gce::answer(&state.machine, request),
        Cloud::Hetzner => small::hetzner(&state.machine, request),
        Cloud::Linode => small::linode(state, request),
        Cloud::Metal => Response::status(404),
        Cloud::OpenStack => openstack::answer(&state.machine, request),
        Cloud::Scaleway => small::scaleway(&state.machine, request),
    }
}
