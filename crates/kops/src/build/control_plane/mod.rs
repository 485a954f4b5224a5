//! What a node with an API server has beyond a worker's parts.

mod admin;
mod api_server;
mod api_server_pod;
mod authentication;
mod controllers;
mod etcd;
mod kops;

use nodeup_config::{Documents, Input};
use nodeup_types::{Account, NodePath, Origin, Problems, redact_url};
use serde_json::Value;

use super::{AS_WRITTEN, Builder};
use crate::go::to_json;
use crate::store::Object;

const ADMINS: &str = "system:masters";
const SERVICE_ACCOUNTS: &str = "service-account";

pub(super) fn build(builder: &mut Builder<'_>) {
    if builder.has_api_server() {
        admin::build(builder);
        api_server::build(builder);
    }
    if builder.is_control_plane() {
        controllers::build(builder);
        etcd::build(builder);
        kops::build(builder);
    }
}

impl Builder<'_> {
    fn account(&mut self, name: &str, uid: u32, home: Option<&'static str>) {
        self.plan
            .accounts
            .insert(name.into(), Account { uid, shell: "/sbin/nologin".into(), home: home.map(NodePath::fixed) });
    }

    /// A manifest that kOps has put in the store, as its text and as data.
    fn stored_pod(&mut self, url: &str) -> Option<(String, Value)> {
        self.objects.insert(Object::Manifest(url.into()));
        let read = |bytes: &Vec<u8>| {
            let input = Input { name: url.into(), bytes: bytes.clone() };
            let pod = to_json(&Documents::default().read(&input, &mut Problems::default())?.value);
            let spec = pod.get("spec").filter(|spec| spec["containers"].is_array())?;
            let is_sound = spec["securityContext"].is_null() || spec["securityContext"].is_object();
            Some((String::from_utf8(input.bytes).ok().filter(|_| is_sound)?, pod))
        };
        let pod = self.supplies.manifests.get(url).and_then(read);
        if pod.is_none() {
            self.problems.error(&Origin::default(), format!("{} is not a pod's manifest", redact_url(url)), AS_WRITTEN);
        }
        pod
    }
}
