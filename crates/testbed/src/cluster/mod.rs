//! A control plane, a registry and a file server on a private network, ready for nodes to join.

mod administration;
mod api;
mod balancer;
mod control_plane;
mod credentials;
mod kubeadm;
mod kubeadm_settings;
mod node_balancer;
mod options;
mod private_registry;
mod registry;
mod tokens;
mod workloads;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use self::api::Api;
pub(super) use self::api::as_admin;
pub use self::balancer::Balancer;
use self::control_plane::ControlPlane;
use self::kubeadm::JoinSettings;
pub use self::kubeadm_settings::{IGNORED_PREFLIGHT_ERRORS, KUBE_PROXY_CONFIGURATION};
use self::node_balancer::NodeBalancer;
pub use self::options::ClusterOptions;
pub use self::private_registry::{PrivateRegistry, RegistryAuth, RegistryOptions};
use self::registry::Registry;
use super::content::Content;
use super::http::Request;
use super::network::{API_HOST, API_PORT, GATEWAY, NodeNumber, REGISTRY_HOST, REGISTRY_PORT, nth_address};
use super::node::{DiskFile, Node, NodeOptions};
use super::pki::Authority;
use super::prerequisites::{Prerequisites, VmOs, debian_11, kubeadm_images, prepare};
use super::sandbox::Sandbox;
use super::vm::{Role, Vm};
use super::wait::{TIMEOUT, wait_for};
use super::web::FileServer;
use crate::program::Run;

/// A running cluster. Nothing of it is left once it and its nodes are dropped, or their process has died.
pub struct Cluster {
    endpoint: Endpoint,
    registry: Registry,
    files: FileServer,
    // After the daemons, which must be reaped before the sandbox in here is dropped.
    api: Api,
    builds: Prerequisites,
    cluster_dns: Ipv4Addr,
    ca: Arc<Authority>,
    ca_files: Vec<(&'static str, String)>,
    /// Nodes trust this CA from the start, whereas they must be told about the cluster's.
    web_ca: Authority,
    nodes: Arc<AtomicUsize>,
}

/// What answers at the API server's address.
enum Endpoint {
    Own(Box<ControlPlane>),
    Nodes(NodeBalancer),
}

impl Cluster {
    /// Starts a cluster, after fetching whatever prerequisites are not cached.
    pub fn start(options: ClusterOptions) -> Result<Self> {
        Self::start_with(prepare()?, options)
    }

    /// Starts a cluster whose nodes are Debian 11, and whose downloads run there.
    pub fn start_for_debian_11(options: ClusterOptions) -> Result<Self> {
        Self::start_with(debian_11::fetch(prepare()?)?, options)
    }

    /// Starts a cluster with no control plane, for kubeadm to make one of any of these versions: 1.33.4 and 1.34.3.
    ///
    /// [`api_server`](Self::api_server) is a load balancer in front of the nodes. The methods that talk to the API
    /// server work once a node runs one that was made from [`ca_files`](Self::ca_files), or after
    /// [`administer`](Self::administer).
    pub fn start_for_kubeadm(versions: &[&str]) -> Result<Self> {
        let mut builds = prepare()?;
        let images = kubeadm_images::fetch(&mut builds, versions)?;
        let balance = |_: &Api, _: &Prerequisites, _: &Authority, nodes: &Arc<AtomicUsize>| {
            Ok(Endpoint::Nodes(NodeBalancer::new(nodes.clone())))
        };
        let cluster = Self::assemble(builds, &ClusterOptions::default(), balance)?;
        images.iter().try_for_each(|image| cluster.registry.link(image))?;
        cluster.start_api_server()?;
        Ok(cluster)
    }

    fn start_with(builds: Prerequisites, options: ClusterOptions) -> Result<Self> {
        let cluster = Self::assemble(builds, &options, |api, builds, ca, _| {
            Ok(Endpoint::Own(Box::new(ControlPlane::start(api, builds, ca, &options)?)))
        })?;
        let (api_server, ca_pem, cluster_dns) = (cluster.api_server(), cluster.ca_pem(), cluster.cluster_dns);
        let version = cluster.builds.kube_apiserver.version.clone();
        JoinSettings { api_server, ca_pem, cluster_dns, version, options }.publish(&cluster.api)?;
        Ok(cluster)
    }

    fn assemble(
        builds: Prerequisites,
        options: &ClusterOptions,
        endpoint: impl FnOnce(&Api, &Prerequisites, &Authority, &Arc<AtomicUsize>) -> Result<Endpoint>,
    ) -> Result<Self> {
        let cluster_dns = nth_address(&options.service_range, 10)?;
        let api = Api { sandbox: Arc::new(Sandbox::create()?), kubectl: builds.kubectl.path.clone() };
        let ca = Arc::new(Authority::new("kubernetes", &rcgen::PKCS_RSA_SHA256)?);
        let ca_files = credentials::create(&api.sandbox.dir.join("pki"), &ca)?;
        let web_ca = Authority::new("nodeup testbed", &rcgen::PKCS_ECDSA_P256_SHA256)?;
        let registry = Registry::start(&api.sandbox, &builds, &web_ca)?;
        let files = FileServer::new(builds.clone(), &web_ca)?;
        let nodes = Arc::default();
        let endpoint = endpoint(&api, &builds, &ca, &nodes)?;
        let cluster = Self { endpoint, registry, files, api, builds, cluster_dns, ca, ca_files, web_ca, nodes };
        cluster.start_file_server()?;
        Ok(cluster)
    }

    /// Boots a new node from a fresh disk.
    pub fn boot(&self, options: NodeOptions) -> Result<Node> {
        let number = NodeNumber::new(self.nodes.fetch_add(1, Ordering::Relaxed))?;
        let runs_etcd = matches!(self.endpoint, Endpoint::Nodes(_));
        Node::create(self.api.sandbox.clone(), &self.builds.rootfs, number, runs_etcd, &self.web_ca.pem(), &options)
    }

    /// Boots a virtual machine with these blank disks, each as `/dev/disk/by-id/virtio-NAME`. One whose name
    /// starts with `nvme` is an NVMe disk with that serial number.
    pub fn boot_vm(&self, os: VmOs, disks: &[&str]) -> Result<Vm> {
        let number = NodeNumber::new(self.nodes.fetch_add(1, Ordering::Relaxed))?;
        let mut vm = Vm::create(self.api.sandbox.clone(), os, Role::Node, disks)?;
        vm.power_on("")?;
        vm.set_up_as_node(number, &self.web_ca.pem())?;
        Ok(vm)
    }

    /// The ID in the names of its directory and cgroups.
    pub fn id(&self) -> &str {
        &self.api.sandbox.id
    }

    /// Its directory on the host. The daemons' logs are in `logs/`.
    pub fn dir(&self) -> &Path {
        &self.api.sandbox.dir
    }

    pub fn prerequisites(&self) -> &Prerequisites {
        &self.builds
    }

    /// The API server's URL, as nodes reach it.
    pub fn api_server(&self) -> String {
        format!("https://{API_HOST}:{API_PORT}")
    }

    pub fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    /// The CA of the file server and the registry, which nodes have in their OS's store.
    pub fn web_ca_pem(&self) -> String {
        self.web_ca.pem()
    }

    /// The `sha256:…` that kubeadm prints as `--discovery-token-ca-cert-hash`.
    pub fn ca_hash(&self) -> String {
        self.ca.pin()
    }

    /// The DNS address in kubeadm's ConfigMap. No server runs there.
    pub fn cluster_dns(&self) -> Ipv4Addr {
        self.cluster_dns
    }

    /// Runs kubectl as the administrator and returns its standard output.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.api.kubectl().args(arguments).text()
    }

    /// A command that runs one of the host's programs on the cluster's network.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        self.api.sandbox.command(program)
    }

    /// A socket on the nodes' gateway, for a server of the test's own. Port 0 takes a free one.
    pub fn listen(&self, port: u16) -> Result<TcpListener> {
        self.api.sandbox.on_network(|| Ok(TcpListener::bind((GATEWAY, port))?))
    }

    /// Runs `work` on a thread whose sockets are on the cluster's network.
    pub fn on_network<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.api.sandbox.on_network(work)
    }

    /// kubectl as the administrator, for a command that takes input or keeps running.
    pub fn kubectl_command(&self) -> Command {
        self.api.kubectl()
    }

    /// Applies the project's manifest for rollouts, and returns the token that it makes.
    pub fn rollout_token(&self) -> Result<String> {
        let manifest = include_bytes!("../../../../deploy/rollout-rbac.yaml");
        self.kubectl_command().args(["apply", "--filename=-"]).feed(manifest)?;
        wait_for("the rollout's token", TIMEOUT, || {
            self.kubectl(&[
                "get",
                "secret/rollout",
                "-n=nodeup-system",
                "-o=go-template={{.data.token | base64decode}}",
            ])
        })
    }

    /// Kills the API server. etcd keeps the data. In a cluster for kubeadm, it stops the load balancer instead.
    pub fn stop_api_server(&self) {
        match &self.endpoint {
            Endpoint::Own(control_plane) => control_plane.stop_api_server(),
            Endpoint::Nodes(balancer) => balancer.stop(),
        }
    }

    /// Starts the API server if it is down, and returns once it is ready. In a cluster for kubeadm, it starts the
    /// load balancer instead.
    pub fn start_api_server(&self) -> Result<()> {
        match &self.endpoint {
            Endpoint::Own(control_plane) => control_plane.start_api_server(&self.api),
            Endpoint::Nodes(balancer) => balancer.start(&self.api.sandbox),
        }
    }

    /// The plain-http address of the registry, as nodes reach it, without a trailing slash.
    pub fn registry_url(&self) -> String {
        format!("http://{REGISTRY_HOST}:{REGISTRY_PORT}")
    }

    /// The access log of the registry, at both its addresses, in Apache's combined format.
    pub fn registry_log(&self) -> Result<Vec<String>> {
        self.registry.log()
    }

    /// Adds an image of busybox and these files to the registry, and returns its reference.
    pub fn publish_image(&self, name: &str, files: &[DiskFile]) -> Result<String> {
        self.registry.publish(name, files)
    }

    /// Serves `content` at `path`, in place of anything there, and returns its https URL. Plain http works too.
    pub fn publish(&self, path: &str, content: impl Into<Content>) -> String {
        self.files.publish(path, content.into())
    }

    /// Every request so far, for published files and to the publishers' addresses.
    pub fn file_server_log(&self) -> Vec<Request> {
        self.files.log()
    }

    /// Breaks the connections to the file server and the publishers, and refuses new ones. The registry stays up.
    pub fn stop_file_server(&self) {
        self.files.stop();
    }

    pub fn start_file_server(&self) -> Result<()> {
        self.files.start(&self.api.sandbox)
    }
}
