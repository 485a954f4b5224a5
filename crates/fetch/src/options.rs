use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_types::Secret;

use crate::{Bundle, Environment, Watcher};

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
    /// A user's name and password for each registry's host. They come before those that `docker login` has stored.
    pub registry_logins: BTreeMap<String, (String, Secret)>,
    /// What it has is taken from it.
    pub bundle: Option<Bundle>,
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
            registry_logins: BTreeMap::new(),
            bundle: None,
            environment: Environment::of_process(),
            watcher: None,
        }
    }
}
