//! A TCP load balancer at the API server's address, in front of the nodes that run an API server.

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;

use crate::lock::lock;
use crate::network::{API_PORT, GATEWAY, NodeNumber};
use crate::sandbox::Sandbox;
use crate::tcp::{Server, relay};

/// The kernel of a node that is on accepts or refuses at once, however busy the node is.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct NodeBalancer {
    /// How many nodes the cluster has booted.
    nodes: Arc<AtomicUsize>,
    listening: Mutex<Option<Server>>,
}

impl NodeBalancer {
    pub(super) fn new(nodes: Arc<AtomicUsize>) -> Self {
        Self { nodes, listening: Mutex::new(None) }
    }

    /// Each connection goes to the next node that accepts it, and is closed if none does.
    pub(super) fn start(&self, sandbox: &Sandbox) -> Result<()> {
        let (nodes, next) = (self.nodes.clone(), AtomicUsize::new(0));
        let forward = move |client: &TcpStream| {
            let (count, first) = (nodes.load(Ordering::Relaxed), next.load(Ordering::Relaxed));
            for index in (first..first + count).map(|index| index % count) {
                let address = (NodeNumber::new(index)?.address(), API_PORT).into();
                if let Ok(server) = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                    next.store(index + 1, Ordering::Relaxed);
                    relay(client, &server);
                    break;
                }
            }
            Ok(())
        };
        let mut listening = lock(&self.listening);
        if listening.is_none() {
            *listening = Some(sandbox.on_network(|| Server::start(TcpListener::bind((GATEWAY, API_PORT))?, forward))?);
        }
        Ok(())
    }

    pub(super) fn stop(&self) {
        *lock(&self.listening) = None;
    }
}
