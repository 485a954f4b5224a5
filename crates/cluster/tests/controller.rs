//! The client of kops-controller against its mock, on loopback.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use nodeup_cloud::Provider;
use nodeup_cluster::{CaBundle, Controller, ControllerSettings, Error, Keypair, NodeConfig, PrivateKey};
use nodeup_fetch::{Options, Retryable};
use nodeup_plan::{Cloud, Signer};
use nodeup_testbed::Authority;
use nodeup_testbed::clouds::{AzureVerifier, MockCloud};
use nodeup_testbed::kops::{self, CLUSTER_NAME, CONTROLLER_HOST};

const CONFIG: &str = "ClusterName: kops.test\n# é\n";
const TIMEOUT: Duration = Duration::from_secs(60);

struct World {
    mock: Arc<MockCloud>,
    server: kops::Controller,
    provider: Provider,
    settings: ControllerSettings,
    callback: SocketAddr,
}

impl World {
    fn new(cloud: Cloud) -> Self {
        // The callback's port is fixed, so each test has a loopback address of its own.
        static WORLDS: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let address = Ipv4Addr::new(127, WORLDS.fetch_add(1, Ordering::Relaxed), high, low);
        let (mock, ca) = (Arc::new(MockCloud::start(cloud).unwrap()), Arc::new(authority()));
        mock.change(|machine| machine.private_ipv4 = Some(address));

        let (listener, url) = listen();
        let serving = kops::Settings::new(cloud, mock.clone(), ca.clone());
        let server = kops::Controller::start(listener, kops::Settings { config: Some(CONFIG.into()), ..serving });
        let environment = mock.environment().into_iter().collect();
        let settings = ControllerSettings {
            cluster_name: CLUSTER_NAME.into(),
            servers: vec![url],
            tls_server_name: Some(CONTROLLER_HOST.into()),
            ca: ca.pem(),
            hosts: BTreeMap::new(),
            time_limit: TIMEOUT,
        };
        let provider = Provider::with_options(cloud, Options { environment, ..Options::new(TIMEOUT) });
        Self { mock, server: server.unwrap(), provider, settings, callback: (address, 3987).into() }
    }

    /// Each call is tried once.
    fn without_retries(cloud: Cloud) -> Self {
        let world = Self::new(cloud);
        Self { settings: ControllerSettings { time_limit: Duration::ZERO, ..world.settings }, ..world }
    }

    fn client(&self) -> Controller<'_> {
        Controller::new(&self.provider, self.settings.clone()).unwrap().challenged_at(self.callback)
    }

    async fn config(&self) -> Result<NodeConfig, Error> {
        self.client().node_config().await
    }

    async fn certificate(&self, name: &str, key: &PrivateKey) -> Result<Keypair, Error> {
        let signer = Signer { name: "kubernetes-ca".into(), keypair_id: "1".into(), bundle: String::new() };
        let mut issued = self.client().certificates(&BTreeMap::from([(name, (key.clone(), &signer))])).await?;
        Ok(issued.remove(name).unwrap())
    }

    fn statuses(&self) -> Vec<u16> {
        self.server.take_calls().iter().map(|call| call.status).collect()
    }
}

fn authority() -> Authority {
    Authority::new("kubernetes-ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    (listener, url)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, is_retryable: bool, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_retryable() == is_retryable && error.to_string().contains(words), "{error}");
}

#[tokio::test]
async fn both_calls_work_on_every_cloud() {
    let key = PrivateKey::generate().await.unwrap();
    for cloud in Cloud::ALL {
        let world = World::new(cloud);
        world.server.change(|settings| settings.docker_config = Some("{}".into()));
        let config = world.config().await.unwrap();
        assert_eq!((config.text.as_str(), config.secrets["dockerconfig"].expose()), (CONFIG, &b"{}"[..]));

        let keypair = world.certificate("kubelet", &key).await.unwrap();
        assert!(keypair.common_name.starts_with("system:node:"), "{cloud}");
        assert!(keypair.signer_in(&CaBundle::parse(world.settings.ca.as_bytes(), "").unwrap()).is_some());
        assert_eq!(world.statuses(), [200, 200], "{cloud}");
    }
}

#[tokio::test]
async fn an_older_controller_on_azure_gets_the_token_that_it_knows() {
    let world = World::without_retries(Cloud::Azure);
    world.mock.change(|machine| machine.azure_verifier = AzureVerifier::Kops136);
    assert_eq!(world.config().await.unwrap().text, CONFIG);
    assert_eq!(world.statuses(), [403, 200]);
}

#[tokio::test]
async fn a_transient_error_is_retried_with_a_new_challenge() {
    let world = World::new(Cloud::Hetzner);
    world.server.change(|settings| settings.statuses.extend([500, 403, 503]));
    assert_eq!(world.config().await.unwrap().text, CONFIG);
    assert_eq!(world.statuses(), [500, 403, 503, 200]);
}

#[tokio::test]
async fn a_ready_node_is_told_so_at_once() {
    let mut world = World::new(Cloud::Metal);
    let (_silent, url) = listen();
    world.settings.servers.insert(0, url);
    world.server.change(|settings| settings.is_ready = Arc::new(|_| true));
    assert!(world.config().await.unwrap_err().is_already_registered());
    assert_eq!(world.statuses(), [409]);
}

#[tokio::test]
async fn each_refusal_names_its_remedy() {
    let (world, key) = (World::without_retries(Cloud::Metal), PrivateKey::generate().await.unwrap());
    assert_fails(world.certificate("kube-router", &key).await, false, "roll the control plane before the nodes");
    world.server.change(|settings| {
        settings.keypair_id = "2".into();
        settings.config = None;
    });
    assert_fails(world.certificate("kubelet", &key).await, false, "the CA is being rotated");
    assert_fails(world.config().await, true, "the instance group is in the state store");
    world.server.change(|settings| settings.statuses.extend([404, 200]));
    assert_fails(world.config().await, false, "404 Not Found; check that the address is the controller's");
    assert_fails(world.config().await, false, "not of its protocol");
    world.mock.change(|machine| machine.name = "another".into());
    assert_fails(world.config().await, true, "does not accept this machine's identity (403)");
}

#[tokio::test]
async fn only_the_controller_gets_an_answer_to_a_challenge() {
    let world = World::without_retries(Cloud::Hetzner);
    world.server.change(|settings| settings.caller = "system:node:another".into());
    assert_fails(world.config().await, true, "can reach port 3987");
    world.server.change(|settings| settings.caller = format!("kops-controller.{CLUSTER_NAME}"));
    world.config().await.unwrap();
    world.server.change(|settings| settings.ca = Arc::new(authority()));
    assert_fails(world.config().await, true, "callback failed");
}

#[tokio::test]
async fn a_callback_port_that_is_taken_is_named() {
    let world = World::new(Cloud::Scaleway);
    let _taken = TcpListener::bind(world.callback).unwrap();
    assert_fails(world.config().await, false, "cannot listen on port 3987");
}

#[tokio::test]
async fn a_server_of_another_ca_or_name_is_sent_no_token() {
    let mut world = World::new(Cloud::Metal);
    world.settings.tls_server_name = Some("another.test".into());
    assert_fails(world.config().await, false, "cannot be trusted");
    world.settings.tls_server_name = Some(CONTROLLER_HOST.into());
    world.settings.ca = authority().pem();
    assert_fails(world.config().await, false, "cannot be trusted");
    assert_eq!(world.statuses(), [0; 0]);
}

/// One address may never answer, such as an IPv4 one in an IPv6-only cluster. It must not use up the retries.
#[tokio::test]
async fn a_server_that_never_answers_delays_no_other() {
    let mut world = World::new(Cloud::Metal);
    let ((silent, first), (closed, second)) = (listen(), listen());
    drop(closed);
    world.settings.servers.splice(..0, [first, second]);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(world.config().await.unwrap().text, CONFIG);
    let tries = silent.incoming().map_while(Result::ok).count();
    assert!((1..4).contains(&tries), "the first server was tried {tries} times");
}

#[tokio::test]
async fn a_name_is_resolved_by_the_hosts_that_are_yet_to_be_written() {
    let mut world = World::without_retries(Cloud::Metal);
    world.settings.tls_server_name = None;
    world.settings.servers[0] = world.settings.servers[0].replace("127.0.0.1", CONTROLLER_HOST);
    let addresses = |texts: &[&str]| texts.iter().map(|text| text.parse::<IpAddr>().unwrap()).collect();
    world.settings.hosts.insert(CONTROLLER_HOST.into(), addresses(&["127.0.0.2", "127.0.0.1"]));
    assert_eq!(world.config().await.unwrap().text, CONFIG);
}

#[tokio::test]
async fn on_openstack_a_409_is_fixed_by_deleting_the_node() {
    for (cloud, words) in [(Cloud::OpenStack, "kubectl delete node"), (Cloud::Hetzner, "Node is Ready")] {
        let world = World::new(cloud);
        world.server.change(|settings| settings.statuses.push_back(409));
        let error = world.config().await.unwrap_err();
        assert!(error.is_already_registered() && error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_controller_that_refuses_is_asked_less_often_than_one_that_is_not_reached() {
    let mut world = World::without_retries(Cloud::Hetzner);
    for (status, is_costly) in [(403, true), (500, true), (503, false)] {
        world.server.change(|settings| settings.statuses.push_back(status));
        assert_eq!(world.config().await.unwrap_err().is_costly(), is_costly, "{status}");
    }
    world.server.change(|settings| settings.caller = "system:node:another".into());
    let error = world.config().await.unwrap_err();
    assert!(error.is_costly() && error.to_string().contains("callback failed"), "{error}");
    world.settings.servers = vec![listen().1];
    assert!(!world.config().await.unwrap_err().is_costly());
}
