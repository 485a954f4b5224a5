//! The kernel modules that a node needs of its host. The testbed loads none: each changes the whole host.

use std::path::Path;

use anyhow::{Result, ensure};

/// nodeup wants `br_netfilter` on every node, and the kernel does not load that on demand.
pub(super) fn require_br_netfilter() -> Result<()> {
    ensure!(
        Path::new("/proc/sys/net/bridge").exists(),
        "a node needs the module br_netfilter; run `sudo modprobe br_netfilter`, after which this host's firewall sees \
         bridged traffic"
    );
    Ok(())
}
