//! The kOps dialect, on variations of the golden cases' configs.

mod builders;
mod control_plane;
mod documents;
mod invocation;
mod logins;

use serde_json::{Value, json};

use crate::workspace::{RunResult, Workspace};

const BOOT: &str = include_str!("../../../../../testdata/cases/kops-worker/kube_env.yaml");
const NODE: &str = include_str!("../../../../../testdata/cases/kops-worker/nodeupconfig.yaml");
const BOTH: &str = "--conf kube_env.yaml --node-config node.yaml";

/// A worker whose two documents and facts have these fields in place of the usual ones.
fn worker(boot: Value, node: Value, facts: Value) -> Workspace {
    let workspace = Workspace::new("");
    for (name, text, patch) in [("kube_env.yaml", BOOT, boot), ("node.yaml", NODE, node), ("facts.yaml", "{}", facts)] {
        let mut document: Value = serde_saphyr::from_str(text).unwrap();
        merge(&mut document, patch);
        workspace.write(name, format!("{document:#}"));
    }
    workspace
}

fn merge(document: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if document.is_object() => {
            fields.into_iter().for_each(|(key, field)| merge(&mut document[key], field))
        }
        other => *document = other,
    }
}

fn render(boot: Value, node: Value, facts: Value) -> RunResult {
    worker(boot, node, facts).run(&format!("render {BOTH} --facts facts.yaml -o json"))
}

fn render_node(node: Value) -> RunResult {
    render(json!({}), node, json!({}))
}

/// The file at a path, or the unit with a name. Null if there is none.
fn entry(document: &Value, name: &str) -> Value {
    let mut entries = ["files", "units"].into_iter().flat_map(|section| document[section].as_array().unwrap());
    entries.find(|entry| entry["path"] == name || entry["name"] == name).cloned().unwrap_or_default()
}

fn content(document: &Value, name: &str) -> String {
    entry(document, name)["content"].as_str().unwrap_or_else(|| panic!("no {name}")).to_owned()
}
