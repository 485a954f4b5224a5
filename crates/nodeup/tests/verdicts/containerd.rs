//! Checks config.toml and hosts.toml against real builds of containerd 1.7 and 2.

use nodeup_render::settings::{Mirror, RegistryMirrors};
use nodeup_testbed::{Node, Release};
use nodeup_types::Version;

use crate::case::{self, Case, Verdict, located};
use crate::comparison::{Comparison, validate};
use crate::{attempt, boot, text_of, whole};

pub(crate) const CONFIG: &str = "/etc/containerd/config.toml";

/// Starts the daemon and leaves it running. It fails unless the CRI plugin loads, which a dump does not show.
pub(crate) const START: &str = r#"
containerd config dump >/dev/null || exit 1
: >/tmp/containerd.log
containerd >/tmp/containerd.log 2>&1 &
echo $! >/tmp/containerd.pid
until grep -q 'successfully booted' /tmp/containerd.log; do
  kill -0 $! && ((SECONDS < 30)) || { cat /tmp/containerd.log; exit 1; }
  sleep 0.02
done
grep -E 'level=(warn|error)' /tmp/containerd.log
ctr --address "$SOCKET" plugins ls 'type==io.containerd.grpc.v1,id==cri' | grep -q ' ok'
"#;
const STOP: &str = r#"pid=$(cat /tmp/containerd.pid) && rm /tmp/containerd.pid && kill -9 "$pid" &&
while kill -0 "$pid"; do sleep 0.02; done"#;

pub(crate) fn install(node: &Node, release: &Release) {
    for program in ["containerd", "ctr"] {
        node.install(release.path.with_file_name(program), &format!("/usr/local/bin/{program}")).unwrap();
    }
}

fn while_serving(node: &Node, socket: &str, command: &str) -> (bool, String) {
    attempt(node, &format!("SOCKET={socket}\n({START}) && {command}\nresult=$?\n({STOP}) 2>/dev/null\nexit $result"))
}

fn compare_configs(node: &Node, version: &str, comparison: &mut Comparison) {
    let line = |version: &str| version.parse::<Version>().unwrap().line();
    for case in case::read(case::CONTAINERD) {
        let mut case = case.with_containerd(version);
        if case.containerd.as_deref().map(line) != Some(line(version)) {
            continue;
        }
        // 1.x says nothing of a key that it does not know.
        if version.starts_with("1.") && case.really.unwrap_or(case.is) == Verdict::Warning {
            case.really = Some(Verdict::Ok);
        }
        let (plan, _) = case::render(&case.settings());
        node.write(CONFIG, text_of(&plan, CONFIG), 0o600).unwrap();
        let (serves, log) = while_serving(node, plan.cri_socket.unwrap().as_str(), "true");
        let complaint = if log.contains("Ignoring unknown key") { Verdict::Warning } else { Verdict::Ok };
        comparison.add(&case, if serves { complaint } else { Verdict::Error }, &log);
    }
}

/// containerd's default config names nearly every key, each with the right type.
fn knows_every_default(node: &Node, version: &str) {
    let toml = node.sh("containerd config default").unwrap().replace("SystemdCgroup = false", "SystemdCgroup = true");
    let (_, messages) = validate(&Case { toml, ..Case::default() }.with_containerd(version));
    assert_eq!(messages, "");
}

fn has_each_whole_file_in_force(node: &Node, version: &str) {
    for case in whole::cases(version) {
        let (plan, _) = case::render(&case.settings());
        node.write(CONFIG, text_of(&plan, CONFIG), 0o600).unwrap();
        let (serves, log) = while_serving(node, plan.cri_socket.unwrap().as_str(), "true");
        assert!(serves && !log.contains("Ignoring unknown key"), "{}\n{log}", case.toml);
        whole::assert_in_force(&node.sh("containerd config dump").unwrap(), version);
    }
}

/// containerd 2.1 would lose this runtime beside our config.toml if the drop-in were written as it is given.
fn has_an_old_drop_in_in_force(node: &Node, version: &str) {
    const DROP_IN: &str = "/etc/containerd/conf.d/old.toml";
    let content = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndefault_runtime_name = 'gpu'\n\
                   runtimes.gpu.runtime_type = 'io.containerd.runc.v2'";
    let case = Case { files: vec![serde_json::json!({"path": DROP_IN, "content": content})], ..Case::default() };
    let (plan, _) = case::render(&case.with_containerd(version).settings());
    node.sh("mkdir -p /etc/containerd/conf.d").unwrap();
    for path in [CONFIG, DROP_IN] {
        node.write(path, text_of(&plan, path), 0o600).unwrap();
    }
    let (serves, log) = while_serving(node, plan.cri_socket.unwrap().as_str(), "true");
    assert!(serves && !log.contains("Ignoring unknown key"), "{log}");
    let dump = node.sh("containerd config dump && rm -r /etc/containerd/conf.d").unwrap();
    assert!(
        dump.contains("default_runtime_name = 'gpu'") && dump.matches("SystemdCgroup = true").count() == 2,
        "{dump}"
    );
}

/// Whether containerd can read the hosts.toml that nodeup writes for its version 2.
fn reads_hosts(node: &Node, endpoints: &[&str]) -> bool {
    const HOSTS: &str = "/etc/containerd/certs.d/registry.k8s.io/hosts.toml";
    let mut settings = Case::default().settings();
    let mirror = |endpoint: &&str| Mirror::at(located(endpoint.to_string()));
    let (registry, mirrors) = (located("registry.k8s.io".into()), endpoints.iter().map(mirror).collect());
    settings.containerd.mirrors.insert("registry.k8s.io".into(), RegistryMirrors { registry, mirrors });
    node.write(HOSTS, text_of(&case::render(&settings).0, HOSTS), 0o644).unwrap();

    let fetch = "ctr content fetch --hosts-dir /etc/containerd/certs.d registry.k8s.io/pause:1";
    node.write(CONFIG, "version = 2", 0o644).unwrap();
    let (fetched, log) = while_serving(node, "/run/containerd/containerd.sock", fetch);
    assert!(fetched, "{log}");
    !log.contains("failed to decode hosts.toml")
}

#[test]
#[ignore = "needs root on Linux"]
fn containerd_agrees() {
    let (cluster, node) = boot();
    // The testbed's own drop-in would hide a wrong `version`.
    node.sh("rm -r /etc/containerd/conf.d").unwrap();
    let mut comparison = Comparison::default();
    for release in [&cluster.prerequisites().containerd_1_7, &cluster.prerequisites().containerd_2] {
        let version = &release.version;
        install(&node, release);
        compare_configs(&node, version, &mut comparison);
        knows_every_default(&node, version);
        has_each_whole_file_in_force(&node, version);
        if !version.starts_with("1.") {
            has_an_old_drop_in_in_force(&node, version);
        }
        assert!(reads_hosts(&node, &[]), "{version}");
        assert!(reads_hosts(&node, &["http://registry.test:5000/v2/mirror/images", "registry.test:1"]), "{version}");
        assert_eq!(reads_hosts(&node, &["http://[::1]:1"]), !version.starts_with("1."), "{version}");
    }
    comparison.finish();
}
