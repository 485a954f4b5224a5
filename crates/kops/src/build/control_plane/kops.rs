//! kOps' own parts of the control plane: kops-controller, channels and the discovery service.

use nodeup_plan::{File, Registration};
use nodeup_types::{Mode, NodePath};
use serde_json::json;

use crate::build::builder::Builder;
use crate::build::certificates::{ADMINS, Request, owned_by};
use crate::build::network::CILIUM_CA;
use crate::build::pod::MANIFESTS;
use crate::store::{CLUSTER_CA, SERVICE_ACCOUNTS};

const CONTROLLER: &str = "kops-controller";
const CHANNELS: &str = "kops-channels";

pub(super) fn build(builder: &mut Builder<'_>) {
    controller(builder);
    channels(builder);
    if let Some(discovery) = &builder.node.discovery {
        register(builder, &discovery.url);
    }
}

fn controller(builder: &mut Builder<'_>) {
    let directory = NodePath::fixed("/etc/kubernetes/kops-controller");
    builder.account(CONTROLLER, 10011, None);
    let addresses = builder.boot.document.api_addresses.iter().map(|address| address.value.clone());
    let serving = Request::server(CONTROLLER, addresses.chain([builder.internal_name(CONTROLLER)]));
    let serving = builder.certificate(CONTROLLER, serving);
    builder.pair(&directory.join(CONTROLLER), serving.map(owned_by(CONTROLLER)));
    for signer in [CLUSTER_CA].into_iter().chain(builder.node.uses_cilium_etcd.then_some(CILIUM_CA)) {
        let pair = builder.stored_pair(signer);
        builder.pair(&directory.join(signer), pair.map(owned_by(CONTROLLER)));
    }
    let ids = builder.yaml(&json!(builder.node.keypair_ids));
    builder.file(directory.join("keypair-ids.yaml"), owned_by(CONTROLLER)(ids.mode(Mode::PRIVATE)));
}

fn channels(builder: &mut Builder<'_>) {
    builder.account(CHANNELS, 10013, Some("/var/lib/kops"));
    let kubeconfig = builder.kubeconfig("kops", Request::client("kops").in_group(ADMINS));
    builder.file("/var/lib/kops/kubeconfig", owned_by(CHANNELS)(kubeconfig));
    let Some((text, pod)) = builder.read_manifest(&builder.node.channels_manifest) else { return };
    let manifest = if builder.node.containerd.uses_selinux { builder.manifest(pod) } else { File::text(text) };
    builder.file(format!("{MANIFESTS}/{CHANNELS}.manifest"), manifest);
}

fn register(builder: &mut Builder<'_>, url: &str) {
    let (name, client) = (builder.node_name(), "discovery-service-client");
    builder.certificate(client, Request::client(&name).with_names([name.clone()]).signed_by("discovery-ca"));
    let keypairs = builder.store_objects.keysets.get(SERVICE_ACCOUNTS).into_iter().flatten();
    let keys = keypairs.filter_map(|(id, keypair)| Some((id.clone(), keypair.certificate.clone()?))).collect();
    let namespace = builder.boot.cluster_name().replace('.', "-");
    builder.issuance().registration =
        Some(Registration { url: url.into(), namespace, name, client: client.into(), keys });
}
