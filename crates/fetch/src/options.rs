use std::time::Duration;

use crate::{Environment, Watcher};

#[derive(Clone)]
pub struct Options {
    /// How long to keep trying while nothing new arrives.
    pub time_limit: Duration,
    /// How long one connection may send nothing.
    pub silence: Duration,
    /// If set, this URL replaces `HTTP_PROXY` and `HTTPS_PROXY`. It may hold a login.
    pub proxy: Option<String>,
    /// Hosts that are reached directly, besides those in `NO_PROXY`, loopback and the metadata addresses.
    pub no_proxy: Vec<String>,
    /// Certificates in PEM that are trusted beside the OS's own.
    pub extra_roots: Vec<u8>,
    /// Whether a login may come from the cloud's metadata service, which is right only on a node.
    pub may_ask_metadata: bool,
    pub environment: Environment,
    pub watcher: Option<Watcher>,
}

impl Options {
    pub fn new(time_limit: Duration) -> Self {
        Self {
            time_limit,
            silence: time_limit.min(Duration::from_secs(15)),
            proxy: None,
            no_proxy: Vec::new(),
            extra_roots: Vec::new(),
            may_ask_metadata: false,
            environment: Environment::of_process(),
            watcher: None,
        }
    }
}
