//! Reads an operator's kubeconfig as kubectl does: it merges several files, and allows every way to reach a server.

use std::path::PathBuf;

use nodeup_fetch::Tls;
use nodeup_plan::KubeContext;
use serde_json::{Value, json};

use crate::json::items;
use crate::kubeconfig::{malformed, resolve_paths};
use crate::{Api, CaBundle, Credential, Error, Hosts, Kubeconfig, client};

impl Kubeconfig {
    /// Merges kubeconfigs. For the current context and for each named entry, the first file that has one wins.
    pub fn merge(files: &[(PathBuf, Vec<u8>)], context: Option<&str>) -> Result<Self, Error> {
        let (mut current, mut lists) = (Value::Null, [const { Vec::new() }; 3]);
        for (path, text) in files.iter().filter(|(_, text)| !text.trim_ascii().is_empty()) {
            let document = KubeContext::document(text).map_err(|it| malformed(&path.display().to_string(), &it))?;
            if current.as_str().is_none_or(str::is_empty) {
                current = document["current-context"].clone();
            }
            for (list, key) in lists.iter_mut().zip(["clusters", "contexts", "users"]) {
                list.extend(items(&document[key]).map(|entry| resolve_paths(entry.clone(), path)));
            }
        }
        let [clusters, contexts, users] = lists;
        let merged = json!({"current-context": current, "clusters": clusters, "contexts": contexts, "users": users});
        let names: Vec<String> = files.iter().map(|(path, _)| path.display().to_string()).collect();
        Self::of(KubeContext::select(&merged, context), &names.join(" and "))
    }

    /// Without a CA the client trusts the OS's, and without a `proxy-url` it uses the environment's proxy.
    pub fn connect(&self, ca: Option<&CaBundle>, credential: Credential) -> Result<Api, Error> {
        let tls = Tls {
            roots: ca.map_or(&[], CaBundle::pem),
            trusts_os: ca.is_none(),
            skips_verify: self.skips_verify(),
            identity: credential.identity(),
            ..Tls::default()
        };
        let may_be_proxied = ["HTTPS_PROXY", "https_proxy"].map(std::env::var_os) != [None, None];
        let endpoint = self.endpoint();
        Api::build(endpoint.route(client::builder(), tls, &Hosts::new(), may_be_proxied)?, &endpoint, credential)
    }
}
