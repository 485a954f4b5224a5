//! A cluster that takes the tokens of one mock instance, and the parts of that instance's user data.

use base64::prelude::{BASE64_STANDARD, Engine};
use nodeup_testbed::clouds::{AccessEntry, Cloud, EksAuthenticator, Machine, MockCloud};
use nodeup_testbed::eks_image::ECR_PROVIDER;
use nodeup_testbed::{Cluster, ClusterOptions};

use crate::world::{layers, mirror};

pub(super) const CLUSTER_NAME: &str = "shop";
pub(super) const NODE_NAME: &str = "ip-10-77-0-11.eu-west-1.compute.internal";

/// A MIME type and a body.
pub(super) type Part = (&'static str, String);

pub(super) struct Aws {
    pub(super) authenticator: EksAuthenticator,
    pub(super) cloud: MockCloud,
    pub(super) cluster: Cluster,
}

impl Aws {
    /// `token_name` is what a token has to name: the cluster's name or, on an Outpost, its ID.
    pub(super) fn start(token_name: &str) -> Self {
        let cluster = Cluster::start(ClusterOptions { token_webhook: true, ..ClusterOptions::default() }).unwrap();
        // With a domain of its own, the host name is not the name that EKS expects.
        let machine = Machine { domains: Some("corp.test".into()), ..Machine::example(Cloud::Aws) };
        let cloud = MockCloud::in_cluster(&cluster, Cloud::Aws, machine).unwrap();
        let authenticator = cloud.start_eks_authenticator(&cluster, token_name).unwrap();
        authenticator.set_access_entries(&[AccessEntry::node("{{EC2PrivateDNSName}}")]);
        Self { authenticator, cloud, cluster }
    }

    /// A script that points services and logins at the mocks. STS is left out, since a token has to name the real one.
    pub(super) fn redirection(&self) -> String {
        let mut variables = self.cloud.environment();
        variables.retain(|(name, _)| name.contains("EC2"));
        let words = Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}"))).join(" ");
        format!(
            "mkdir -p /etc/nodeup /etc/systemd/system.conf.d; printf '%s\\n' {words} >/etc/nodeup/env
             printf '[Manager]\\nDefaultEnvironment={words}\\n' >/etc/systemd/system.conf.d/mocks.conf"
        )
    }

    /// Gives the parts to the metadata service, and returns them as one document.
    pub(super) fn set_user_data(&self, parts: &[Part]) -> String {
        let parts: String =
            parts.iter().map(|(kind, body)| format!("--//\nContent-Type: {kind}\n\n{body}\n")).collect();
        let text = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n{parts}--//--\n");
        self.cloud.change(|machine| machine.user_data = Some(text.clone().into()));
        text
    }

    /// As Karpenter writes it, after the user's parts.
    pub(super) fn karpenter(&self) -> Part {
        let (server, ca) = (self.cluster.api_server(), BASE64_STANDARD.encode(self.cluster.ca_pem()));
        node_config(&format!(
            r#"
  cluster:
    apiServerEndpoint: {server}
    certificateAuthority: {ca}
    cidr: 10.96.0.0/12
    name: {CLUSTER_NAME}
  containerd: {{}}
  instance:
    localStorage: {{}}
  kubelet:
    config:
      clusterDNS:
      - 10.96.0.10
      maxPods: 17
      registerWithTaints:
      - effect: NoExecute
        key: karpenter.sh/unregistered
    flags:
    - --node-labels="karpenter.sh/capacity-type=spot,karpenter.sh/nodepool=default""#
        ))
    }

    /// What Debian needs beside a NodeConfig, with one more layer. The CNI plugins stand in for the VPC CNI.
    pub(super) fn native(&self, layer: &str) -> Part {
        let tools = self.cluster.prerequisites();
        let programs = format!(
            "apiVersion: nodeup/v1\nkind: NodeConfig\nkubelet: {{version: {}}}\ncontainerd: {{version: {}}}\n\
             cni: {{install: true}}\nfiles: [{{path: {ECR_PROVIDER}, mode: '0755', content: '#!/bin/false'}}]",
            tools.kubelet.version, tools.containerd_2.version,
        );
        ("application/x-nodeup", layers(&[&programs, &mirror(&self.cluster, "mirror/images"), layer]))
    }

    /// Fields of the instance's Node.
    pub(super) fn node_fields(&self, path: &str) -> String {
        self.cluster.kubectl(&["get", "node", NODE_NAME, "-o", &format!("jsonpath={path}")]).unwrap()
    }
}

pub(super) fn node_config(spec: &str) -> Part {
    let head = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nmetadata:\n  creationTimestamp: null";
    ("application/node.eks.aws", format!("{head}\nspec: {spec}"))
}

pub(super) fn script(commands: &str) -> Part {
    ("text/x-shellscript; charset=\"us-ascii\"", format!("#!/bin/bash\nset -e\n{commands}"))
}

/// A script that edits two of the files that the first phase has written.
pub(super) fn edits() -> Part {
    script(
        r#"sed -i 's/"readOnlyPort": 0/"readOnlyPort": 10255/' /etc/kubernetes/kubelet/config.json
sed -i '/^NODEADM_KUBELET_ARGS=/s/$/ --node-labels=example.com\/script=ran/' /etc/eks/kubelet/environment"#,
    )
}
