//! The disks of nodes that other tools have set up, beneath `node/`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{CertificateParams, DnType, KeyPair};

use crate::workspace::Workspace;

/// Every secret of these nodes has it.
pub(super) const SECRET: &str = "hunter2";

/// Each file starts with a line `== PATH`.
pub(super) fn write(workspace: &Workspace, files: &str) {
    for file in files.split("== /").skip(1) {
        let (path, text) = file.split_once('\n').unwrap();
        workspace.write(&format!("node/{path}"), text);
    }
}

/// A worker with the packages of kubeadm, and a config.toml that started as containerd 1.7's default one.
pub(super) fn kubeadm(workspace: &Workspace) {
    write(workspace, include_str!("kubeadm.txt"));
    join(workspace, "https://k8s.test:6443", "pki");
}

pub(super) fn kubespray(workspace: &Workspace) {
    write(workspace, include_str!("kubespray.txt"));
    join(workspace, "https://localhost:6443", "ssl");
    std::os::unix::fs::symlink("/etc/kubernetes/ssl", workspace.path("node/etc/kubernetes/pki")).unwrap();
}

fn join(workspace: &Workspace, server: &str, ca_directory: &str) {
    let ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let (mut client, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    client.distinguished_name.push(DnType::CommonName, "system:node:worker-7");
    let pem = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    workspace.write(&format!("node{pem}"), client.self_signed(&key).unwrap().pem() + &key.serialize_pem());
    workspace.write(&format!("node/etc/kubernetes/{ca_directory}/ca.crt"), &ca);
    let kubeconfig = format!(
        "clusters: [{{name: c, cluster: {{server: '{server}', certificate-authority-data: {}}}}}]\n\
         users: [{{name: u, user: {{client-certificate: {pem}, client-key: {pem}}}}}]\n",
        STANDARD.encode(&ca)
    );
    workspace.write("node/etc/kubernetes/kubelet.conf", kubeconfig);
}
