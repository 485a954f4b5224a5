//! A node whose disk has been built, and the user data that its next boot gets.

use anyhow::Result;
use nodeup_testbed::Node;

const SEED: &str = "/var/lib/cloud/seed/nocloud";
/// The add-on is to bring the network, and a machine that has just been made has none of its programs in memory.
const MAKE_NEW: &str = "rm /etc/cloud/cloud-init.disabled /etc/cni/net.d/*; sync --file-system /
for name in kubelet containerd containerd-shim-runc-v2 runc nodeadm nodeup; do
  if path=$(command -v $name); then dd if=$path iflag=nocache count=0 status=none; fi
done";

pub(super) struct Machine {
    pub(super) node: Node,
    pub(super) node_name: String,
    pub(super) user_data: String,
}

impl Machine {
    /// Its next boot is then its first as an instance.
    pub(super) fn make_new(&self) -> Result<()> {
        let (node, user_data) = (&self.node, &self.user_data);
        node.write(&format!("{SEED}/user-data"), user_data, 0o600)?;
        node.write(
            &format!("{SEED}/meta-data"),
            format!("instance-id: i-1\nlocal-hostname: {}\n", node.name()),
            0o600,
        )?;
        node.sh(MAKE_NEW).map(drop)
    }
}
