//! The ways to make a node that are compared, each as a machine image and its user data.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::program::Run;
use nodeup_testbed::{Cluster, IGNORED_PREFLIGHT_ERRORS, NodeOptions, Release};
use serde_json::json;

use super::eks::Aws;
use super::machine::Machine;
use crate::bench::assets::{Assets, Published, publish};
use crate::bench::fixture::{AGENT, BOOT_CONFIG, Fixture, minimal_config};

pub(super) enum Setup<'a> {
    /// A tuned one starts early, in a cluster that lets it pull images ahead.
    Nodeup {
        is_tuned: bool,
    },
    Kubeadm,
    Kops(&'a Path),
    /// With this nodeadm, or else with nodeup in its place.
    EksImage(Option<&'a Path>),
}

impl Setup<'_> {
    pub(super) fn title(&self) -> &'static str {
        match self {
            Self::Nodeup { is_tuned: false } => "nodeup",
            Self::Nodeup { is_tuned: true } => "nodeup, with `--start-early` and `prepull-rbac.yaml`",
            Self::Kubeadm => "An install script and `kubeadm join`",
            Self::Kops(_) => "kOps' nodeup",
            Self::EksImage(None) => "A prepared image: nodeup, with `prepull-rbac.yaml`",
            Self::EksImage(Some(_)) => "A prepared image: nodeadm",
        }
    }

    pub(super) fn may_prepull(&self) -> bool {
        matches!(self, Self::Nodeup { is_tuned: true } | Self::EksImage(None))
    }

    pub(super) fn build(&self, fixture: &Fixture, aws: &Aws, ours: &Path) -> Result<Machine> {
        let (cluster, bare) = (&fixture.cluster, || fixture.cluster.boot(NodeOptions::default()));
        let (node, user_data) = match self {
            Self::Nodeup { is_tuned } => (bare()?, native_user_data(cluster, ours, *is_tuned)?),
            Self::Kubeadm => (bare()?, kubeadm_user_data(cluster)?),
            Self::Kops(agent) => (fixture.kops_machine(&Assets::full(cluster))?, kops_user_data(cluster, agent)?),
            Self::EksImage(nodeadm) => return aws.machine(cluster, ours, *nodeadm),
        };
        Ok(Machine { node_name: node.name().into(), node, user_data })
    }
}

fn programs(cluster: &Cluster) -> [(&'static str, &Release); 4] {
    let builds = cluster.prerequisites();
    [("containerd", &builds.containerd_2), ("runc", &builds.runc), ("cni", &builds.cni), ("kubelet", &builds.kubelet)]
}

fn publish_release(cluster: &Cluster, name: &str, release: &Release) -> Result<Published> {
    let is_archive = matches!(name, "containerd" | "cni");
    publish(cluster, &format!("{name}{}", if is_archive { ".tar.gz" } else { "" }), &release.download)
}

fn native_user_data(cluster: &Cluster, agent: &Path, starts_early: bool) -> Result<String> {
    let (mut config, path) = (minimal_config(cluster)?, cluster.dir().join("node.json"));
    for (name, release) in programs(cluster) {
        let Published { url, sha256 } = publish_release(cluster, name, release)?;
        config[name] = json!({"version": release.version, "download": {"urls": [url], "sha256": sha256}});
    }
    fs::write(&path, config.to_string())?;
    let (Published { url, sha256 }, mut command) = (publish(cluster, "nodeup", agent)?, Command::new(agent));
    command.args(["userdata", "--agent-url", &url, "--agent-sha256", &sha256, "--conf"]).arg(path);
    command.args(starts_early.then_some("--start-early")).text()
}

fn kubeadm_user_data(cluster: &Cluster) -> Result<String> {
    let mut variables = String::new();
    for (name, release) in programs(cluster).into_iter().chain([("kubeadm", &cluster.prerequisites().kubeadm)]) {
        variables += &format!("{name}={}\n", publish_release(cluster, name, release)?.url);
    }
    let join = format!(
        "set -- {} --token {} --discovery-token-ca-cert-hash {} --ignore-preflight-errors {}",
        cluster.api_server().trim_start_matches("https://"),
        cluster.create_token()?,
        cluster.ca_hash(),
        IGNORED_PREFLIGHT_ERRORS.join(",")
    );
    Ok(format!("#!/bin/bash\n{variables}{join}\n{}", include_str!("install-and-join.sh")))
}

fn kops_user_data(cluster: &Cluster, agent: &Path) -> Result<String> {
    let Published { url, sha256 } = publish(cluster, "kops-nodeup", agent)?;
    Ok(format!(
        "#!/bin/bash\nset -e\ncurl -fsS --create-dirs -o {AGENT} {url}\necho '{sha256}  {AGENT}' | sha256sum --check\n\
         chmod +x {AGENT}\n{AGENT} --install-systemd-unit --conf={BOOT_CONFIG}\n"
    ))
}
