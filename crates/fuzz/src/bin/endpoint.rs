//! A mirror is refused, or becomes exactly one host of a hosts.toml that parses.
#![no_main]

use nodeup_config::Config;
use nodeup_plan::{Content, Facts};
use nodeup_types::NodePath;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|endpoint: &str| {
    let layer = json!({"containerd": {"registryMirrors": {"docker.io": [endpoint]}}});
    let config = Config::read(&nodeup_fuzz::over_minimal(layer.to_string().as_bytes()));
    let Some(plan) = config.render(&Facts::default()).0 else { return };
    let file = &plan.files[&NodePath::fixed("/etc/containerd/certs.d/docker.io/hosts.toml")];
    let Content::Text(text) = &file.content else { panic!("hosts.toml is text") };
    let document: toml_edit::DocumentMut = text.parse().unwrap();
    assert_eq!((document.len(), document["host"].as_table().unwrap().len()), (1, 1), "{text}");
});
