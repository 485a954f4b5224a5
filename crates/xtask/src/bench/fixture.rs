//! One cluster, and the nodes that are measured in it.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use nodeup_testbed::clouds::{Cloud, Machine, MockCloud};
use nodeup_testbed::kops::{CLUSTER_NAME, CONTROLLER_HOST, Controller, node_config};
use nodeup_testbed::{ARCH, Balancer, Cluster, ClusterOptions, DiskFile, Node, NodeOptions};
use serde_json::{Value, json};

use super::assets::Assets;
use super::link::Link;
use super::results::Subject;
use super::stopwatch::{Joined, settle, time, time_briefly, time_to_ready};

pub(super) const AGENT: &str = "/opt/kops/bin/nodeup";
pub(super) const BOOT_CONFIG: &str = "/opt/kops/conf/kube_env.yaml";
const STORE: &str = "/opt/kops/state";

/// The lower bound: the least that any agent has to do. It syncs nothing.
const FLOOR: &str = r#"mkdir /floor
cd /floor
jobs=()
for asset; do
  if [[ $asset == *gz ]]; then place=(tar -xz); else place=(dd bs=1M status=none "of=${asset##*/}"); fi
  { curl -fsS "${asset#*@}" | tee /dev/fd/3 | "${place[@]}"; } 3>&1 | openssl dgst -sha256 | grep "${asset%@*}" &
  jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done"#;

pub(super) struct Fixture {
    _servers: (Balancer, Controller),
    cloud: Arc<MockCloud>,
    pub(super) cluster: Cluster,
}

/// A new machine with an agent and a kOps worker's config.
pub(super) struct Worker<'a> {
    cluster: &'a Cluster,
    node: Node,
    subject: Subject,
}

impl Fixture {
    pub(super) fn new() -> Result<Self> {
        let cluster = Cluster::start(ClusterOptions { token_webhook: true, ..ClusterOptions::default() })?;
        let cloud = Arc::new(MockCloud::in_cluster(&cluster, Cloud::Metal, Machine::example(Cloud::Metal))?);
        let servers = (cluster.start_balancer(None)?, cluster.start_controller(Cloud::Metal, cloud.clone())?);
        Ok(Self { _servers: servers, cloud, cluster })
    }

    /// The seconds that the bare downloads take.
    pub(super) fn floor(&self, assets: &Assets, link: Link) -> Result<f64> {
        let (node, assets) = (self.cluster.boot(NodeOptions::default())?, assets.publish(&self.cluster)?);
        let mut command = vec!["bash", "-eo", "pipefail", "-c", FLOOR, "floor"];
        command.extend(assets.iter().map(String::as_str));
        settle(&node)?;
        Ok(link.run_with(&self.cluster, || time(&node, &command))?.wall_time)
    }

    pub(super) fn worker(&self, subject: Subject, agent: &Path, assets: &Assets) -> Result<Worker<'_>> {
        let node = self.kops_machine(assets)?;
        node.install(agent, AGENT)?;
        Ok(Worker { cluster: &self.cluster, node, subject })
    }

    /// It has a kOps worker's config and key, and no agent.
    pub(super) fn kops_machine(&self, assets: &Assets) -> Result<Node> {
        let boot_config = json!({
            "CloudProvider": "metal",
            "ClusterName": CLUSTER_NAME,
            "ConfigBase": format!("file://{STORE}"),
            "InstanceGroupName": "nodes",
            "InstanceGroupRole": "Node",
        });
        let config = self.worker_config(assets)?;
        let files = vec![
            DiskFile::new(BOOT_CONFIG, boot_config.to_string(), 0o644),
            DiskFile::new(&format!("{STORE}/igconfig/node/nodes/nodeupconfig.yaml"), config.to_string(), 0o644),
            DiskFile::new("/etc/kubernetes/kops/pki/machine/private.pem", self.cloud.machine_key(), 0o600),
        ];
        let node = self.cluster.boot(NodeOptions { files, ..NodeOptions::named(&self.cloud.machine().name) })?;
        // If kOps' nodeup had to write these itself, it would often ask for its certificates first, and lose 10 s.
        node.sh(&format!("echo {} api.internal.{CLUSTER_NAME} {CONTROLLER_HOST} >>/etc/hosts", Balancer::ADDRESS))?;
        Ok(node)
    }

    fn worker_config(&self, assets: &Assets) -> Result<Value> {
        let (mut config, registry) = (node_config(&self.cluster), self.cluster.registry_url());
        config["Assets"] = json!({ARCH: assets.publish(&self.cluster)?});
        config["Hooks"] = json!([null, [{
            "name": "note-start.service",
            "before": ["kubelet.service"],
            "manifest": "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/touch /run/started",
        }]]);
        config["configStore"] =
            json!({"keypairs": format!("file://{STORE}/pki"), "secrets": format!("file://{STORE}/secrets")});
        config["containerdConfig"]["registryMirrors"] = json!({"images.test": [registry], "other.test": [registry]});
        Ok(config)
    }

    /// A machine that has run `nodeup prepare` and has booted again. kOps' configs cannot be prepared.
    pub(super) fn join_prepared(&self, agent: &Path) -> Result<Joined> {
        let node = self.native_node(agent)?;
        node.sh(&format!("{AGENT} prepare --conf /etc/node.yaml"))?;
        node.reboot()?;
        time_to_ready(&self.cluster, &node, &[AGENT, "--conf=/etc/node.yaml", "--output=json"])
    }

    /// The seconds that a joined node takes to apply a further layer.
    pub(super) fn change(&self, agent: &Path, layer: &Value) -> Result<f64> {
        let node = self.native_node(agent)?;
        node.sh(&format!("{AGENT} --conf /etc/node.yaml"))?;
        node.write("/etc/layer.json", layer.to_string(), 0o600)?;
        settle(&node)?;
        let start = Instant::now();
        node.sh(&format!("{AGENT} --conf /etc/node.yaml --conf /etc/layer.json"))?;
        let seconds = start.elapsed().as_secs_f64();
        self.cluster.kubectl(&["delete", "node", node.name()]).map(|_| seconds)
    }

    fn native_node(&self, agent: &Path) -> Result<Node> {
        let config = minimal_config(&self.cluster)?.to_string();
        let files = vec![DiskFile::new(AGENT, agent, 0o755), DiskFile::new("/etc/node.yaml", config, 0o600)];
        self.cluster.boot(NodeOptions { files, ..NodeOptions::default() })
    }
}

pub(super) fn minimal_config(cluster: &Cluster) -> Result<Value> {
    Ok(json!({
        "apiVersion": "nodeup/v1",
        "kind": "NodeConfig",
        "cluster": {
            "apiServer": cluster.api_server(),
            "caHash": cluster.ca_hash(),
            "bootstrapToken": cluster.create_token()?,
        },
        "kubelet": {"version": cluster.prerequisites().kubelet.version},
    }))
}

impl Worker<'_> {
    pub(super) fn join(&self, link: Link) -> Result<Joined> {
        link.run_with(self.cluster, || time_to_ready(self.cluster, &self.node, &self.command()))
    }

    /// The seconds of a run that has nothing to change.
    pub(super) fn run_again(&self) -> Result<f64> {
        settle(&self.node)?;
        let (seconds, printed) = time_briefly(&self.node, &self.command())?;
        ensure!(self.subject == Subject::Peer || printed.contains("\"unchanged\""), "it changed: {printed}");
        Ok(seconds)
    }

    fn command(&self) -> Vec<&'static str> {
        let report = (self.subject == Subject::Ours).then_some("--output=json");
        [AGENT, "--conf", BOOT_CONFIG, "--retries=0"].into_iter().chain(report).collect()
    }
}
