//! The address at which the nodes of a kOps cluster find its API server and its controller.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use anyhow::Result;

use super::Cluster;
use super::workloads::is_ready;
use crate::clouds::{Cloud, MockCloud};
use crate::kops::{CONTROLLER_PORT, Controller, Settings};
use crate::network::{API_PORT, BALANCER, GATEWAY};
use crate::pki::Authority;
use crate::tcp::{Server, relay};

/// It stops when it is dropped.
pub struct Balancer {
    _server: Server,
}

impl Balancer {
    pub const ADDRESS: Ipv4Addr = BALANCER;
}

impl Cluster {
    /// The cluster's CA, which kOps calls `kubernetes-ca`.
    pub fn authority(&self) -> Arc<Authority> {
        self.ca.clone()
    }

    /// Passes port 443 on to an API server: the cluster's own, unless another is given.
    pub fn start_balancer(&self, api_server: Option<SocketAddr>) -> Result<Balancer> {
        let target = api_server.unwrap_or((GATEWAY, API_PORT).into());
        let forward = move |client: &TcpStream| {
            if let Ok(server) = TcpStream::connect(target) {
                relay(client, &server);
            }
            Ok(())
        };
        let start = || Server::start(TcpListener::bind((BALANCER, 443))?, forward);
        Ok(Balancer { _server: self.api.sandbox.on_network(start)? })
    }

    /// Starts a mock of kops-controller at the balancer's address. It refuses a node that is Ready in this cluster.
    pub fn start_controller(&self, cloud: Cloud, verifier: Arc<MockCloud>) -> Result<Controller> {
        let api = self.api.clone();
        let is_ready = move |name: &str| api.get(&format!("/api/v1/nodes/{name}")).is_ok_and(|node| is_ready(&node));
        let settings = Settings { is_ready: Arc::new(is_ready), ..Settings::new(cloud, verifier, self.authority()) };
        self.api.sandbox.on_network(|| Controller::start(TcpListener::bind((BALANCER, CONTROLLER_PORT))?, settings))
    }
}
