//! The settings that all HTTP clients of this crate share.

use std::collections::BTreeMap;
use std::net::IpAddr;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};

/// Responses are limited, because one may come from a server that has not been verified.
pub(crate) const MAX_RESPONSE_SIZE: usize = 32 << 20;

/// Host names with fixed addresses. A node needs them before it has written them to `/etc/hosts`.
pub type Hosts = BTreeMap<String, Vec<IpAddr>>;

/// Starts a client that follows no redirect, and uses the environment's proxy.
pub(crate) fn builder() -> ClientBuilder {
    Client::builder().user_agent(concat!("nodeup/", env!("CARGO_PKG_VERSION"))).redirect(Policy::none())
}

/// Starts a client that also uses no proxy, and only HTTPS.
pub(crate) fn direct() -> ClientBuilder {
    builder().no_proxy().https_only(true)
}
