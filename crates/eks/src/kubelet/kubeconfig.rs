//! The kubeconfig, in which nodeup itself is the program that gives the kubelet its token.

use nodeup_plan::File;
use nodeup_types::{Origin, Problems};
use serde_json::Value;

use crate::node::Node;

pub(super) const CA: &str = "/etc/kubernetes/pki/ca.crt";
pub(super) const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";
/// On an Outpost the kubelet exchanges its token for a certificate, which works without the region.
pub(crate) const BOOTSTRAP_KUBECONFIG: &str = "/var/lib/kubelet/bootstrap-kubeconfig";

pub(super) fn file(Node { spec, cluster, facts, .. }: Node<'_>, problems: &mut Problems) -> (&'static str, File) {
    if facts.measured && facts.eks.agent_path.is_none() {
        let cause = "the kubelet runs nodeup for each token, and this copy of it may be gone by the next boot";
        problems.error(&Origin::default(), cause, "run `nodeup install`, or move it to /usr/local/bin");
    }
    let region = Some(facts.instance.region.as_str()).filter(|region| !region.is_empty());
    let text = format!(
        include_str!("kubeconfig.yaml.in"),
        CA = CA,
        server = scalar(&cluster.server),
        command = scalar(facts.eks.agent_path.as_ref().map_or("nodeup", |path| path.as_str())),
        cluster = Value::from(cluster.token_name.as_str()),
        region = Value::from(region.unwrap_or("unknown-region")),
    );
    let file = if cluster.server.contains('@') { File::secret(text) } else { File::text(text) };
    (if spec.is_on_outpost { BOOTSTRAP_KUBECONFIG } else { KUBECONFIG }, file)
}

/// Scripts cut the server out of this file by its spaces, so it has quotes only if it needs them.
fn scalar(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || ":/.-_".contains(letter);
    if text.chars().all(is_plain) && !text.ends_with(':') { text.into() } else { Value::from(text).to_string() }
}
