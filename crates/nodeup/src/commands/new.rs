//! `nodeup new`: a `kubeadm join` command as a config.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Read};

use nodeup_agent::{Failure, Status};
use nodeup_config::{Config, Input, LARGEST_CONFIG, decode_text};
use nodeup_plan::Facts;
use nodeup_types::{Invalid, Version};
use serde_json::json;

use crate::cli::{New, Output};

const REMEDY: &str = "paste what `kubeadm token create --print-join-command` prints";
const USUAL_SOCKETS: [&str; 2] =
    ["unix:///run/containerd/containerd.sock", "unix:///var/run/containerd/containerd.sock"];

#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Join<'a> {
    server: &'a str,
    token: &'a str,
    hashes: Vec<&'a str>,
    node_name: Option<&'a str>,
    is_control_plane: bool,
    certificate_key: Option<&'a str>,
}

pub(super) fn run(arguments: &New, output: Output) -> Result<Status, Failure> {
    if std::io::stdin().is_terminal() {
        tracing::info!("paste the `kubeadm join` command, and then press Enter and Ctrl-D");
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LARGEST_CONFIG as u64).read_to_end(&mut bytes);
    read.map_err(|error| Failure::Failed(format!("cannot read standard input: {error}")))?;
    let text = decode_text(&bytes)?.replace('\r', "").replace("\\\n", " ");
    let config = find(&text)?.config(&arguments.kubelet);
    let input = Input { name: "the new config".into(), bytes: config.clone().into_bytes() };
    if let (None, diagnostics) = Config::read(&[input]).render(&Facts::default()) {
        return Err(diagnostics.into());
    }
    output.print(&config, &json!({"config": config})).map(|()| Status::Done)
}

/// `kubeadm init` prints a worker's command among much else, and a control plane's too.
fn find(text: &str) -> Result<Join<'_>, Invalid> {
    let commands = text.lines().filter_map(|line| Some(line.split_once("kubeadm join ")?.1));
    let (control_planes, workers): (Vec<_>, Vec<_>) = commands.partition(|command| command.contains("--control-plane"));
    let commands = if workers.is_empty() { control_planes } else { workers };
    let mut joins = commands.into_iter().map(Join::parse).collect::<Result<BTreeSet<_>, _>>()?;
    match (joins.pop_first(), joins.is_empty()) {
        (Some(join), true) => Ok(join),
        (Some(_), false) => Err(Invalid::new("there are several different `kubeadm join` commands", "paste one")),
        (None, _) => Err(Invalid::new("standard input has no `kubeadm join` command", REMEDY)),
    }
}

impl<'a> Join<'a> {
    /// A flag that has no key is refused, since the node would differ from the one that the command makes.
    fn parse(command: &'a str) -> Result<Self, Invalid> {
        let (mut join, mut words) = (Self::default(), command.split_whitespace());
        while let Some(word) = words.next() {
            if !word.starts_with('-') && join.server.is_empty() {
                join.server = unquoted(word);
                continue;
            } else if word == "--control-plane" {
                join.is_control_plane = true;
                continue;
            }
            let (flag, value) =
                word.split_once('=').map_or_else(|| (word, words.next()), |(flag, value)| (flag, Some(value)));
            match (flag, unquoted(value.unwrap_or_default())) {
                ("--token", token) => join.token = token,
                ("--discovery-token-ca-cert-hash", hashes) => join.hashes.extend(hashes.split(',')),
                ("--node-name", name) => join.node_name = Some(name),
                ("--certificate-key", key) => join.certificate_key = Some(key),
                ("--cri-socket", socket) if USUAL_SOCKETS.contains(&socket) => {}
                ("--cri-socket", _) => {
                    let cause = "--cri-socket names another runtime, and nodeup sets up only containerd";
                    return Err(Invalid::new(cause, "if this node is to run containerd, take that flag out"));
                }
                ("--apiserver-advertise-address", _) => {
                    let cause = "--apiserver-advertise-address is one machine's, and a config is for many";
                    return Err(Invalid::new(cause, "take that flag out, and choose the address with node.address"));
                }
                ("-v" | "--v", _) => {}
                _ if flag.starts_with('-') => {
                    return Err(Invalid::new(format!("nodeup has no key for {flag:.60}"), "take that flag out"));
                }
                _ => return Err(Invalid::new("the command has a word that is no flag", REMEDY)),
            }
        }
        if join.server.is_empty() || join.token.is_empty() || join.hashes.is_empty() {
            return Err(Invalid::new("the command lacks its address, its token or the CA's hash", REMEDY));
        } else if join.is_control_plane && join.certificate_key.is_none() {
            let remedy = "add the one that `kubeadm init phase upload-certs --upload-certs` prints";
            return Err(Invalid::new("this command joins a control plane, and has no --certificate-key", remedy));
        }
        Ok(join)
    }

    fn config(&self, kubelet: &Version) -> String {
        let (server, token, hashes) = (json!(self.server), json!(self.token), json!(self.hashes));
        let node = self.node_name.map(|name| format!("node:\n  name: {}\n", json!(name))).unwrap_or_default();
        let section = |key| {
            format!(
                "controlPlane:\n  # This is a secret too, and works for two hours.\n  certificateKey: {}\n",
                json!(key)
            )
        };
        let control_plane = self.certificate_key.filter(|_| self.is_control_plane).map(section).unwrap_or_default();
        format!(
            "# Preview this with `nodeup --dry-run --conf FILE`. `nodeup schema` lists every key.
apiVersion: nodeup/v1
kind: NodeConfig
cluster:
  apiServer: {server}
  # The node trusts only a cluster whose CA has this hash.
  caHash: {hashes}
  # This is a secret, and is needed only until the node has joined.
  # To keep it out of this file, write {{file: PATH}} or {{env: NAME}}.
  bootstrapToken: {token}
kubelet:
  # It may be up to three minor versions older than the API server, and not newer.
  version: {kubelet}
  # Other settings come from the cluster, unless you state them.
  # config: {{maxPods: 200}}
{node}{control_plane}# containerd and runc get nodeup's default versions, which `nodeup pin` writes here.
"
        )
    }
}

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}
