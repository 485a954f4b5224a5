//! `kubeadm upgrade` replaces the kubelet's config with the cluster's, and whoever ran it restarts the kubelet next.
//! kubeadm keeps a copy first, so the kubelet's unit puts that back before it starts.

use nodeup_plan::{KUBEADM_BACKUPS, KUBELET_CONFIG};

use crate::renderer::BANNER;

/// The lines for `[Service]`. kubeadm keeps no comment, so only nodeup's config has the banner. The newest such copy is
/// used, and all of them are removed, so that none takes the place of a later config.
pub fn lines() -> String {
    let is_ours = format!("grep -q \"^{}\"", BANNER.split(',').next().unwrap_or_default());
    format!(
        "# Puts nodeup's config back if `kubeadm upgrade` has replaced it.\n\
         ExecStartPre=-/bin/sh -ec 'config={KUBELET_CONFIG}; \\\n  \
         for copy in $$(ls -t {KUBEADM_BACKUPS} 2>/dev/null); do \\\n    \
         {is_ours} $$copy || continue; \\\n    \
         {is_ours} $$config || cp -v $$copy $$config; \\\n    \
         rm $$copy; \\\n  \
         done'\n"
    )
}
