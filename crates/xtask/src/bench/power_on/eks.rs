//! A machine in the shape of the EKS image, which has every program, and the mocks of AWS that it needs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::clouds::{self, AccessEntry, Cloud, EksAuthenticator, MockCloud};
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, DiskFile, NodeOptions, eks_image};
use serde_json::json;

use super::machine::Machine;

const CLUSTER_NAME: &str = "bench";
/// nodeup stands in for the AWS CLI too, which spares nodeadm's kubelet the start of Python.
const FINISH_IMAGE: &str = "kubelet --version >/etc/eks/kubelet-version.txt
printf '%s\\n' vm.overcommit_memory=1 kernel.panic=10 kernel.panic_on_oops=1 net.ipv4.ip_forward=1 >/etc/sysctl.d/99-eks.conf
ln -s /usr/local/bin/nodeup /usr/bin/aws; nodeup install --nodeadm";

pub(super) struct Aws {
    _authenticator: EksAuthenticator,
    cloud: MockCloud,
}

impl Aws {
    pub(super) fn start(cluster: &Cluster) -> Result<Self> {
        let cloud = MockCloud::in_cluster(cluster, Cloud::Aws, clouds::Machine::example(Cloud::Aws))?;
        let authenticator = cloud.start_eks_authenticator(cluster, CLUSTER_NAME)?;
        authenticator.set_access_entries(&[AccessEntry::node("{{SessionName}}")]);
        Ok(Self { _authenticator: authenticator, cloud })
    }

    pub(super) fn machine(&self, cluster: &Cluster, ours: &Path, nodeadm: Option<&Path>) -> Result<Machine> {
        let mut variables = self.cloud.environment();
        variables.retain(|(name, _)| name.contains("EC2"));
        let variables: String = variables.iter().map(|(name, value)| format!("{name}={value} ")).collect();
        let mut files = eks_image::files(cluster.prerequisites());
        let mocks = format!("[Manager]\nDefaultEnvironment={variables}");
        files.push(DiskFile::new("/etc/systemd/system.conf.d/mocks.conf", mocks, 0o644));
        files.push(DiskFile::new("/usr/local/bin/nodeup", ours, 0o755));
        let node = cluster.boot(NodeOptions { files, ..NodeOptions::default() })?;
        node.sh(&format!("{}; {FINISH_IMAGE}", eks_image::build_script()))?;
        nodeadm.map_or(Ok(()), |nodeadm| node.install(nodeadm, "/usr/bin/nodeadm"))?;
        let user_data = user_data(cluster)?;
        self.cloud.change(|machine| {
            machine.user_data = Some(user_data.clone().into());
            machine.private_ipv4 = Some(node.address());
        });
        Ok(Machine { node, node_name: self.cloud.machine().id, user_data })
    }
}

/// With the instance's ID as the node's name, neither agent calls EC2.
fn user_data(cluster: &Cluster) -> Result<String> {
    let ca = Command::new("base64").arg("--wrap=0").feed(cluster.ca_pem().as_bytes())?;
    let spec = json!({
        "cluster": {"name": CLUSTER_NAME, "apiServerEndpoint": cluster.api_server(), "certificateAuthority": ca, "cidr": "10.96.0.0/12"},
        "featureGates": {"InstanceIdNodeName": true},
        // A testbed node may lack CAP_SYS_RESOURCE.
        "containerd": {
            "config": "version = 3\n[plugins.'io.containerd.cri.v1.runtime']\nrestrict_oom_score_adj = true\n",
            "baseRuntimeSpec": {"process": {"rlimits": [{"type": "RLIMIT_NOFILE", "soft": 999, "hard": 999}]}},
        },
    });
    let config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    Ok(format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
         --//\nContent-Type: application/node.eks.aws\n\n{config}\n--//--\n"
    ))
}
