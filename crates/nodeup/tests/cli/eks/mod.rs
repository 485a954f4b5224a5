//! The dialect of EKS' nodeadm. The shared cases compare its files with upstream's, and the node tests boot it.

mod nodeadm;
mod settings;
mod user_data;

use serde_json::Value;

use crate::workspace::{RunResult, Workspace};

pub(crate) const USER_DATA: &str = include_str!("../../../../../testdata/cases/eks/user-data");
const ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
const CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
const DROP_IN: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";

fn node_config(spec: &str) -> String {
    format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {spec}\n")
}

/// Renders Karpenter's user data with these layers over it, for the EKS image with these further facts.
fn render(layers: &[&str], facts: &str) -> RunResult {
    let workspace = Workspace::new(USER_DATA);
    let mut all = workspace.run("facts --facts eks-al2023 -o json").json();
    all.as_object_mut().unwrap().extend(serde_saphyr::from_str::<serde_json::Map<_, _>>(facts).unwrap());
    workspace.write("facts.json", all.to_string());
    let mut arguments = "render -o json --facts facts.json --conf base.yaml".to_owned();
    for (index, layer) in layers.iter().enumerate() {
        workspace.write(&format!("{index}.yaml"), layer);
        arguments += &format!(" --conf {index}.yaml");
    }
    workspace.run(&arguments)
}

fn entry(rendered: &RunResult, path: &str) -> Value {
    let files = rendered.json()["files"].take();
    files.as_array().unwrap().iter().find(|file| file["path"] == path).cloned().unwrap_or_default()
}

fn text(rendered: &RunResult, path: &str) -> String {
    entry(rendered, path)["content"].as_str().unwrap_or_else(|| panic!("no {path}: {}", rendered.stderr)).into()
}

fn data(rendered: &RunResult, path: &str) -> Value {
    serde_json::from_str(&text(rendered, path)).unwrap()
}
