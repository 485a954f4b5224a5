//! A real kubelet on a testbed node, started anew for each case.

use std::path::PathBuf;

use nodeup_render::quote::shell_word;
use nodeup_testbed::{Cluster, Node};
use nodeup_types::Version;
use serde_json::json;

use crate::case::{self, Case, DROP_INS};
use crate::{attempt, boot, containerd, text_of};

pub(crate) const CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// How far the kubelet must get in its start.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    /// It has taken its config.
    Started,
    /// Its container manager and its periodic tasks run too, which takes about a second more.
    Running,
}

pub(crate) struct Kubelet {
    pub(crate) node: Node,
    pub(crate) version: Version,
    pub(crate) cgroup_v1: bool,
    _cluster: Cluster,
}

impl Kubelet {
    /// The testbed's kubelet, or the program that `NODEUP_KUBELET` names.
    pub(crate) fn boot() -> Self {
        let (cluster, node) = boot();
        let programs = cluster.prerequisites();
        let program = std::env::var_os("NODEUP_KUBELET").map_or(programs.kubelet.path.clone(), PathBuf::from);
        node.install(program, "/usr/local/bin/kubelet").unwrap();
        containerd::install(&node, &programs.containerd_2);
        let (plan, _) = case::render(&Case::default().with_containerd(&programs.containerd_2.version).settings());
        node.write(containerd::CONFIG, text_of(&plan, containerd::CONFIG), 0o644).unwrap();
        let (serves, log) = attempt(&node, &format!("SOCKET={}\n{}", plan.cri_socket.unwrap(), containerd::START));
        assert!(serves, "{log}");

        let server = json!({"server": cluster.api_server(), "certificate-authority": "pki/ca.crt"});
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": server}],
            "users": [{"name": "a", "user": {"token": cluster.create_token().unwrap()}}],
        });
        node.write("/etc/kubernetes/kubelet.conf", kubeconfig.to_string(), 0o600).unwrap();
        node.write("/etc/kubernetes/pki/ca.crt", cluster.ca_pem(), 0o644).unwrap();
        let version = Version::find_in(&node.sh("kubelet --version").unwrap()).unwrap();
        let cgroup_v1 = !attempt(&node, "test -e /sys/fs/cgroup/cgroup.controllers").0;
        Self { node, version, cgroup_v1, _cluster: cluster }
    }

    /// False if the case is for another version, or needs facts of its own.
    pub(crate) fn can_run(&self, case: &Case) -> bool {
        let line = case.kubelet_version().parse::<Version>().unwrap().line();
        line == self.version.line() && !case.cgroup_v1
    }

    /// Runs the kubelet until it exits or reaches the stage, and then runs `then`. Returns whether it reached the
    /// stage. The text is its log if it did not, and otherwise its complaints about the config and the output of
    /// `then`.
    pub(crate) fn run(&self, case: &Case, until: Stage, then: &str) -> (bool, String) {
        let settings = case.settings();
        let config = text_of(&case::render(&settings).0, CONFIG);
        let files = case.all_files().into_iter().map(|file| {
            let [path, content] = ["path", "content"].map(|key| shell_word(file[key].as_str().unwrap()));
            format!("mkdir -p \"$(dirname {path})\"; printf %s {content} >{path}\n")
        });
        let files: String = files.collect();
        let flags = settings.kubelet.flags.iter().map(|pair| shell_word(&format!("--{}={}", pair.0, pair.1)));
        let flags = flags.collect::<Vec<_>>().join(" ");
        let (sign, grace) = match until {
            Stage::Started => ("Started kubelet", ""),
            // The plugin manager is the last to start.
            Stage::Running => ("Starting Kubelet Plugin Manager", "sleep 0.5"),
        };
        self.node.write(CONFIG, config, 0o644).unwrap();
        let script = format!(
            r#"rm -rf /var/lib/kubelet/*_manager_state {DROP_INS}
            mkdir {DROP_INS}
            {files}
            : >/tmp/kubelet.log
            kubelet --config {CONFIG} --kubeconfig /etc/kubernetes/kubelet.conf {flags} >>/tmp/kubelet.log 2>&1 &
            is_alive() {{ kill -0 $! 2>/dev/null || {{ cat /tmp/kubelet.log; exit 1; }}; }}
            until grep -q '{sign}' /tmp/kubelet.log; do
              is_alive
              ((SECONDS < 60)) || {{ tail -n 5 /tmp/kubelet.log; echo no sign of life; break; }}
              sleep 0.02
            done
            {grace}
            is_alive
            grep 'strict decoding error' /tmp/kubelet.log
            {then}
            # bash reports the kill whenever it notices it, which may be before the wait.
            exec 2>/dev/null
            kill -9 $!
            wait"#
        );
        let (came_so_far, log) = attempt(&self.node, &script);
        assert!(!log.contains("no sign of life"), "{case:?}\n{log}");
        (came_so_far, log)
    }
}
