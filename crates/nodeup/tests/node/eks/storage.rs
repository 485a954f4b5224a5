//! `instance.localStorage`, on the NVMe disks of the virtual machine.

use std::path::Path;
use std::thread;
use std::time::Duration;

use nodeup_testbed::{Vm, VmOs, wait_for};

use super::aws::{Aws, CLUSTER_NAME, node_config};
use super::instance::{CONFIG_UNIT, RUN_UNIT};
use crate::world::NODEUP;

const TIMEOUT: Duration = Duration::from_secs(1200);
const DISKS: [&str; 4] = ["nvme-a", "nvme-b", "nvme-c", "nvme-d"];
/// QEMU's disks have a fixed model name. udev gives EC2's disks these two links each.
const LINKS: &str = r#"KERNEL=="nvme*n1", PROGRAM="/bin/sh -c 'echo $$(cat /sys%p/device/serial)'", \
  SYMLINK+="disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_%c disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_%c_1""#;
const MOUNTS: &str = "for path in /mnt/k8s-disks/0 /var/lib/{containerd,kubelet} /var/log/pods; do
                        findmnt -no FSTYPE,FSROOT $path | tr -s ' '
                      done; cat /sys/block/md*/md/{level,raid_disks}";

struct Machine {
    vm: Vm,
    aws: Aws,
}

impl Machine {
    fn new() -> Self {
        let aws = Aws::start(CLUSTER_NAME);
        let vm = aws.cluster.boot_vm(VmOs::Debian13, &DISKS).unwrap();
        aws.cluster.publish("nodeup", Path::new(NODEUP));
        vm.sh(&format!(
            "curl -fsSo /usr/local/bin/nodeup http://files.test/nodeup; chmod +x /usr/local/bin/nodeup
             {}; nodeup install --nodeadm; systemctl daemon-reexec
             cat >/etc/udev/rules.d/90-ec2.rules <<'END'\n{LINKS}\nEND
             udevadm control --reload; udevadm trigger --settle --subsystem-match=block; sync",
            aws.redirection()
        ))
        .unwrap();
        Self { vm, aws }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.vm.sh(script).unwrap()
    }

    fn configure(&self, storage: &str) {
        // The mock's address is that of a node in namespaces.
        let native = self.aws.native("node: {address: 10.0.2.15}\nwait: {timeout: 10m}");
        let storage = node_config(&format!("{{instance: {{localStorage: {storage}}}}}"));
        self.aws.set_user_data(&[storage, native, self.aws.karpenter()]);
    }

    fn log(&self) -> String {
        self.sh(&format!("journalctl --boot --output=cat -u {CONFIG_UNIT} -u {RUN_UNIT}"))
    }

    /// Waits until the unit has run to its end. Under emulation the kubelet may end the test sandbox before that has
    /// started, and the unit then tries again.
    #[track_caller]
    fn assert_succeeds(&self) {
        let has_ended = format!("systemctl show {RUN_UNIT} -P SubState | grep -qx dead");
        let ended = wait_for(RUN_UNIT, TIMEOUT, || {
            thread::sleep(Duration::from_secs(5));
            self.vm.sh(&has_ended)
        });
        let shown = self.sh(&format!("systemctl show {RUN_UNIT} --value -p ExecMainCode,ExecMainStatus"));
        assert!(ended.is_ok() && shown == "1\n0\n", "{shown}{}", self.log());
    }

    /// A stop of an instance erases its disks, and a reboot does not.
    fn power_cycle(&mut self, erased: &[&str]) {
        self.sh("sync");
        self.vm.power_cut();
        erased.iter().for_each(|disk| self.vm.erase(disk).unwrap());
        self.vm.power_on("").unwrap();
    }
}

#[test]
#[ignore = "needs root on Linux, and minutes"]
fn in_a_vm_an_instances_blank_disks_hold_its_pods_data_through_a_reboot_and_are_set_up_again_after_a_stop() {
    let mut machine = Machine::new();
    let array = |level: u8| format!("xfs /\nxfs /containerd\nxfs /kubelet\nxfs /pods\nraid{level}\n4\n");
    machine.configure("{strategy: RAID0}");
    machine.sh("mkdir -p /var/lib/containerd; echo image >/var/lib/containerd/baked; mkfs.ext4 -q /dev/nvme2n1");

    let contents = "head -qc 8M /dev/nvme?n1 | sha256sum";
    let before = machine.sh(contents);
    machine.sh(&format!("if systemctl start {RUN_UNIT}; then false; fi; systemctl stop {RUN_UNIT}"));
    assert!(machine.log().contains("holds ext4"), "{}", machine.log());
    assert_eq!(machine.sh(contents), before);

    machine.sh(&format!("wipefs -qa /dev/nvme2n1; systemctl start {RUN_UNIT} || true"));
    machine.assert_succeeds();
    assert_eq!(machine.sh(MOUNTS), array(0));
    let files = "cat /var/lib/containerd/{baked,pulled} 2>/dev/null || true; systemctl is-active kubelet";
    machine.sh("echo layer >/var/lib/containerd/pulled");

    machine.power_cycle(&[]);
    machine.assert_succeeds();
    assert_eq!(machine.sh(&format!("{MOUNTS}; {files}")), array(0) + "image\nlayer\nactive\n");

    machine.power_cycle(&DISKS);
    machine.assert_succeeds();
    assert_eq!(machine.sh(&format!("{MOUNTS}; {files}")), array(0) + "image\nactive\n");

    // Neither a run nor the script of the mount makes the array anew for another level.
    machine.configure("{strategy: RAID10}");
    machine.sh("echo layer >/var/lib/containerd/pulled");
    let refusal = machine.sh("set -a; . /etc/nodeup/env; if nodeadm init 2>&1; then false; fi");
    assert!(refusal.contains("the disks are a RAID0 array"), "{refusal}");
    let script = "sed 's/ array 0/ array 10/' /etc/nodeup/volumes/mnt-*-0.sh";
    let refusal = machine.sh(&format!("if {script} | sh 2>&1; then false; fi"));
    assert!(refusal.contains("are an array of raid0, not raid10"), "{refusal}");
    assert_eq!(machine.sh(&format!("{MOUNTS}; {files}")), array(0) + "image\nlayer\nactive\n");

    machine.power_cycle(&DISKS);
    machine.assert_succeeds();
    assert_eq!(machine.sh(&format!("{MOUNTS}; {files}")), array(10) + "image\nactive\n");

    machine.configure("{strategy: Mount, mountPath: /mnt/local}");
    machine.power_cycle(&DISKS);
    machine.assert_succeeds();
    let mounted = machine.sh("findmnt -rno TARGET -t xfs | sort");
    assert_eq!(mounted, "/mnt/local/1\n/mnt/local/2\n/mnt/local/3\n/mnt/local/4\n");
}
