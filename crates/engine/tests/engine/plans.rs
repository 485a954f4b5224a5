//! Plans as the native dialect renders them.

use nodeup_config::{Config, Input};
use nodeup_plan::{Facts, Plan};

const BASE: &str = "
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: https://api.test:6443
  caHash: sha256:00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff
  bootstrapToken: k3x9qa.w7m2zp5vj8r4tn6c
  dns: [10.96.0.10]
kubelet: {version: 1.34.3}
containerd: {version: 2.1.4}
runc: {version: 1.3.3}
";

/// A worker's config with this layer on top.
#[track_caller]
pub(crate) fn plan(layer: &str) -> Plan {
    let layers = [BASE, layer].into_iter().filter(|text| !text.is_empty());
    let inputs = layers.map(|text| Input { name: "config.yaml".into(), bytes: text.into() });
    let (plan, diagnostics) = Config::read(&Vec::from_iter(inputs)).render(&Facts::default());
    plan.unwrap_or_else(|| panic!("{layer}: {:#?}", diagnostics.shown))
}
