//! Tests that need the node to have its own kernel. Only `cargo xtask test --vm` runs them.

use std::path::Path;
use std::time::Duration;

use nodeup_testbed::{Cluster, Vm, VmOs, wait_for};
use serde_json::json;

use crate::world::{NODEUP, RunResult, cluster, layers, minimal, mirror};

const TIMEOUT: Duration = Duration::from_secs(600);
const POD_NETWORK: &str = r#"{"cniVersion": "1.0.0", "name": "a", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}"#;

struct Machine {
    vm: Vm,
    cluster: Cluster,
    base: String,
}

impl Machine {
    fn new(os: VmOs, disks: &[&str]) -> Self {
        let cluster = cluster();
        let vm = cluster.boot_vm(os, disks).unwrap();
        cluster.publish("nodeup", Path::new(NODEUP));
        vm.sh("curl -fsSo /usr/local/bin/nodeup http://files.test/nodeup; chmod +x /usr/local/bin/nodeup; sync")
            .unwrap();
        let token = cluster.create_token().unwrap();
        let base = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), "wait: {timeout: 10m}"]);
        Self { vm, cluster, base }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.vm.sh(script).unwrap()
    }

    fn configure(&self, layer: &str) {
        self.sh(&format!("cat >/run/node.yaml <<'END'\n{}\nEND", layers(&[&self.base, layer])));
    }

    fn run(&self, layer: &str, flags: &str) -> RunResult {
        self.configure(layer);
        let output = self
            .sh(&format!("set +e; nodeup --conf /run/node.yaml --output json {flags} 2>/run/nodeup.log; echo -n @$?"));
        let ((report, status), log) = (output.rsplit_once('@').unwrap(), self.sh("cat /run/nodeup.log"));
        let report = serde_json::from_str(report).unwrap_or_else(|error| panic!("{error}:\n{output}{log}"));
        RunResult { status: status.parse().unwrap(), report, log }
    }

    #[track_caller]
    fn apply(&self, layer: &str) -> RunResult {
        let ran = self.run(layer, "");
        assert_eq!(ran.status, 0, "{}", ran.log);
        ran
    }

    /// Waits until the agent's unit has run once in this boot.
    #[track_caller]
    fn agent_succeeds(&self) {
        let ended = "systemctl show nodeup -p ExecMainCode | grep -q =1";
        wait_for("nodeup.service to end", TIMEOUT * 2, || self.vm.sh(ended)).unwrap();
        let status = self.sh("systemctl show nodeup --value -p ExecMainStatus");
        assert_eq!(status, "0\n", "{}", self.sh("journalctl --boot --unit nodeup"));
    }

    /// Starts a pod, and checks that its sandbox and its container are in cgroup v2.
    #[track_caller]
    fn runs_a_pod(&self, name: &str) {
        let overrides = r#"--overrides={"spec": {"nodeName": "vm", "tolerations": [{"operator": "Exists"}]}}"#;
        self.cluster.kubectl(&["run", name, "--image=images.test/busybox:1", overrides]).unwrap();
        let is_ready = || self.cluster.kubectl(&["wait", "--for=condition=Ready", "pod", name]);
        wait_for("the pod", TIMEOUT, is_ready).unwrap();
        let uid = self.cluster.kubectl(&["get", "pod", name, "-o=jsonpath={.metadata.uid}"]).unwrap().replace('-', "_");
        let scopes =
            format!("find /sys/fs/cgroup/kubepods.slice -path '*{uid}*' -name 'cri-containerd-*.scope' | wc -l");
        assert_eq!(self.sh(&format!("stat -fc %T /sys/fs/cgroup; {scopes}")), "cgroup2fs\n2\n");
    }

    fn cut_power(&mut self, erased: &[&str], arguments: &str) {
        self.vm.power_cut();
        erased.iter().for_each(|disk| self.vm.erase(disk).unwrap());
        self.vm.power_on(arguments).unwrap();
    }
}

fn volume(disk: &str, path: &str, more: &str) -> String {
    format!("- {{device: /dev/disk/by-id/virtio-{disk}, path: {path}, {more}}}\n")
}

#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_the_kernel_and_the_disks_are_set_up_and_survive_a_power_cut() {
    let mut machine = Machine::new(VmOs::Debian13, &["blank", "used", "parted", "swap", "local"]);
    machine.sh(
        "cd /dev/disk/by-id; mkfs.xfs -q virtio-used; mount virtio-used /mnt; echo precious >/mnt/old; umount /mnt
         echo , | sfdisk -q virtio-parted; mkswap -q virtio-swap; udevadm settle
         echo \"$PWD/virtio-swap none swap sw 0 0\" >>/etc/fstab; swapon -a; sync",
    );

    // A disk that holds data is never formatted.
    let contents = "head -qc 8M /dev/disk/by-id/virtio-{blank,used,parted,swap} | sha256sum";
    let before = machine.sh(contents);
    for (disk, holds) in [("used", "holds xfs"), ("parted", "a dos partition table"), ("swap", "holds swap")] {
        let layer = format!("node: {{swap: false}}\nvolumes:\n{}{}", volume("blank", "/a", ""), volume(disk, "/b", ""));
        machine.run(&layer, "").assert_fails(2, &[holds, "only a blank device"]);
    }
    assert_eq!(machine.sh(contents), before);

    let layer = |mark: &str| {
        let many: String =
            (0..100).map(|n| format!("- {{path: /data/many/{n}, content: {}}}\n", mark.repeat(999))).collect();
        format!(
            "node: {{swap: false}}\nkernelModules: [ip_vs]\nsysctls: {{vm.max_map_count: 262144, net.ipv4.vs.conntrack: 1}}\n\
             kubelet: {{environment: {{MARK: {mark}}}}}\nvolumes:\n{}{}{}{}\
             files:\n- {{path: /etc/cni/net.d/10-pods.conflist, content: '{POD_NETWORK}'}}\n{many}",
            volume("blank", "/var/lib/containerd", "options: [noatime], formatOptions: [-L, 'a $b 100%']"),
            volume("used", "/data", "filesystem: xfs"),
            volume("parted-part1", "/data/a-part", ""),
            volume("local", "/scratch", "filesystem: xfs"),
        )
    };
    let ran = machine.apply(&layer("a"));
    let effects = ran.report["effects"].as_array().unwrap();
    assert_eq!(effects.iter().filter(|effect| effect["action"] == "format").count(), 3, "{}", ran.log);
    assert!(effects.contains(&json!({"action": "disable-swap"})), "{}", ran.log);
    let look = "sysctl -n vm.max_map_count net.ipv4.vs.conntrack net.bridge.bridge-nf-call-iptables; swapon --show
                cat /data/old; findmnt -no LABEL /var/lib/containerd; findmnt -no OPTIONS /var/lib/containerd | grep -o noatime
                for path in /data/many/0 /data/a-part /scratch; do findmnt -no FSTYPE,TARGET -T $path | tr -s ' '; done";
    let expected = "262144\n1\n1\nprecious\na $b 100%\nnoatime\nxfs /data\next4 /data/a-part\nxfs /scratch\n";
    assert_eq!(machine.sh(look), expected);

    machine.runs_a_pod("probe");
    assert_eq!(machine.apply(&layer("a")).report["result"], "unchanged");

    // The power fails in the middle of the renames, and the local disk comes back blank. No nodeup runs at boot.
    machine.configure(&layer("b"));
    machine.sh(
        "systemd-run nodeup --conf /run/node.yaml; until read -rn1 mark </data/many/2; [[ $mark == b ]]; do :; done",
    );
    machine.cut_power(&["local"], "");
    assert_eq!(machine.sh(look), expected);
    let contents =
        "for file in /data/many/*; do grep -Ex 'a{999}|b{999}' $file; done | cut -c1 | sort | uniq -c | tr -s ' '";
    eprintln!("old and new files after the cut:\n{}", machine.sh(contents));
    machine.apply(&layer("b"));
    machine.sh("grep -qz MARK=b /proc/$(pgrep -x kubelet)/environ; ! find /data /etc -name '.nodeup-*' | grep .");

    // What a run has reported as done is on the disk.
    machine.cut_power(&[], "");
    assert_eq!(machine.sh(contents), " 100 b\n");
    assert_eq!(machine.apply(&layer("b")).report["changes"], json!([]));
}

#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_dnf_installs_packages_and_files_get_their_selinux_labels() {
    let mut machine = Machine::new(VmOs::Debian13, &[]);
    machine.sh(
        "printf 'Name: agent\\nVersion: 1\\nRelease: 1\\nSummary: a\\nLicense: a\\nProvides: any-agent\\n%%description\\n%%files\\n' >a.spec
         rpmbuild --quiet -bb --define '_rpmdir /srv/repo' a.spec; createrepo_c -q /srv/repo
         mkdir -p /etc/dnf/vars; echo 9 >/etc/dnf/vars/releasever
         systemctl mask -q selinux-autorelabel-mark; rm -f /.autorelabel; sync",
    );
    machine.cut_power(&[], "security=selinux enforcing=0 audit=0");
    let layer = |packages: &str| {
        format!(
            "node: {{os: rocky}}\npackages: [{packages}]\nfiles:\n\
             - {{path: /etc/yum.repos.d/a.repo, content: \"[a]\\nbaseurl=file:///srv/repo\\ngpgcheck=0\\n\"}}\n\
             - {{path: /root/.ssh/authorized_keys, content: ''}}"
        )
    };
    machine.run(&layer("absent"), "").assert_fails(1, &["cannot install absent", "Unable to find a match"]);
    assert_eq!(machine.apply(&layer("agent")).report["effects"][0], json!({"action": "install", "package": "agent"}));
    assert_eq!(machine.sh("rpm -q --qf '%{name}' agent"), "agent");
    machine.sh("mv /usr/bin/dnf /usr/bin/dnf.gone");
    assert_eq!(machine.apply(&layer("agent, any-agent")).report["result"], "unchanged");

    let types = machine
        .sh("stat -c %C /root/.ssh /root/.ssh/authorized_keys /etc/systemd/system/kubelet.service | cut -d: -f3");
    assert_eq!(types, "ssh_home_t\nssh_home_t\nkubernetes_unit_t\n");
}

/// From version 258 on, systemd does not boot on cgroup v1, so this takes a kernel of its own.
#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_debian_testing_runs_a_pod_takes_a_change_and_survives_a_power_cut() {
    let mut machine = Machine::new(VmOs::DebianTesting, &[]);
    let systemd = machine.sh("systemctl --version | awk 'NR == 1 {printf $2}'");
    eprintln!("systemd {systemd}, Linux {}", machine.sh("uname -r"));
    assert!(systemd.parse::<u32>().unwrap() >= 258, "{systemd}");

    let network = format!("files: [{{path: /etc/cni/net.d/10-pods.conflist, content: '{POD_NETWORK}'}}]");
    machine.configure(&network);
    machine
        .sh("install -D -m 600 /run/node.yaml /etc/nodeup/config.yaml; nodeup install --conf /etc/nodeup/config.yaml");
    machine.agent_succeeds();
    machine.runs_a_pod("first");
    assert_eq!(machine.apply(&network).report["result"], "unchanged");

    let changed = format!("{network}\nkubelet: {{config: {{maxPods: 50}}}}");
    assert_eq!(machine.apply(&changed).units(), ["restart kubelet.service"]);
    machine.sh("cp /run/node.yaml /etc/nodeup/config.yaml; sync");

    machine.cut_power(&[], "");
    machine.agent_succeeds();
    machine.runs_a_pod("second");
    // systemd names a unit's file and line when it no longer knows a setting, or is about to drop it.
    let complaints = "journalctl --output=cat _PID=1 | grep -E '(nodeup|kubelet|containerd)[^ ]*:[0-9]+: ' || true";
    assert_eq!(machine.sh(complaints), "");
}
