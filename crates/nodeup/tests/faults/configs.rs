//! The configs that a machine has in `/configs`, and their downloads.

use nodeup_testbed::sha256;

use crate::manager::BREAKING_SETTING;

pub(crate) const BOOT_ID: &str = "first-boot";
pub(crate) const OLD: &str = "--conf /configs/base --conf /configs/old";
/// This config has new programs and settings. It adds one hook, file and mirror, and drops one of each. It replaces one
/// of the OS's files, and restores another.
pub(crate) const NEW: &str = "--conf /configs/base --conf /configs/new";
/// The same, with a kubelet that fails.
pub(crate) const BROKEN: &str = "--conf /configs/base --conf /configs/new --conf /configs/broken";

/// The content of each download is its own name, and that of a member has the member's name too.
pub(crate) fn download(name: &str) -> Vec<u8> {
    let members: &[&str] = match name.split('-').next().unwrap() {
        "containerd" => &["bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"],
        "cni" => &["ptp"],
        _ => return name.into(),
    };
    let mut archive = tar::Builder::new(Vec::new());
    for member in members {
        let mut header = tar::Header::new_gnu();
        let content = format!("{name} {member}");
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, member, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn source(component: &str, version: &str) -> String {
    let name = format!("{component}-{version}");
    let hash = sha256(download(&name));
    format!("---\n{component}: {{download: {{urls: ['http://127.0.0.1:10248/{name}'], sha256: '{hash}'}}}}\n")
}

/// Every config, with its name.
pub(crate) fn all(ca: &str) -> [(&'static str, String); 4] {
    let base = format!(
        "apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: https://127.0.0.1:6443
  ca: {ca:?}
  dns: [10.0.0.10]
  bootstrapToken: abcdef.0123456789abcdef
node: {{name: node1}}
kubelet: {{version: 1.34.3}}
hooks:
  - {{name: bystander, manifest: ExecStart=/bin/sleep infinity}}
  - {{name: app, manifest: \"EnvironmentFile=/etc/app.env\\nExecStart=/opt/app /etc/app.conf\"}}
files:
  - {{path: /opt/app, mode: '0755', content: app}}
  - {{path: /etc/app.conf, content: config, restarts: [app]}}
{}{}",
        source("runc", "1"),
        source("containerd", "1"),
    );
    let generation = |name: &str, pods: u8, replaced: &str| {
        format!(
            "kubelet: {{config: {{maxPods: {pods}}}}}
containerd: {{sandboxImage: {name}.test/pause:1, registryMirrors: {{{name}.test: [mirror.test]}}}}
hooks: [{{name: only-{name}, manifest: ExecStart=/bin/sleep infinity}}]
files:
  - {{path: /etc/app.env, content: LEVEL={name}}}
  - {{path: /srv/{name}/key, content: {name}, secret: true}}
  - {{path: {replaced}, content: {name}}}
{}{}",
            source("kubelet", name),
            source("cni", name),
        )
    };
    [
        ("base", base),
        ("old", generation("old", 10, "/etc/issue")),
        ("new", generation("new", 20, "/etc/motd")),
        ("broken", format!("kubelet: {{config: {{{BREAKING_SETTING}}}}}")),
    ]
}
