//! The transitions of a control plane that kubeadm builds.

use nodeup_host::Root;
use nodeup_kubeadm::{Applied, Operation, Record, Role};
use nodeup_plan::Plan;
use nodeup_types::Sha256Digest;

use super::fields::State;

impl State {
    /// Whether this plan's control plane is yet to be founded or joined, though its kubelet may have a certificate.
    pub fn is_building(&self, root: &Root, plan: &Plan) -> bool {
        plan.control_plane.is_some() && Role::known(root, &self.control_plane) != Some(Role::Member)
    }

    /// Whether a rollback would have to take the control plane back too, which it never does by itself.
    pub fn has_changed_control_plane(&self) -> bool {
        let previous = self.history.previous.as_ref().and_then(|previous| previous.plan.control_plane.as_ref());
        previous.is_some_and(|previous| self.control_plane.differs_from(previous))
    }

    pub fn is_renewal_urgent(&self, root: &Root) -> bool {
        let seconds_left = self.control_plane.applied.as_ref().and_then(|_| nodeup_kubeadm::seconds_left(root));
        seconds_left.is_some_and(|left| nodeup_kubeadm::is_renewal_urgent(&self.control_plane, left))
    }

    /// Comes before kubeadm's first write.
    pub(crate) fn begin_kubeadm(&mut self, operation: &Operation) {
        self.0.control_plane.pending = Some(operation.clone());
    }

    pub(crate) fn pass_kubeadms_preflight(&mut self) {
        self.0.control_plane.has_passed_preflight = true;
    }

    pub(crate) fn record_join_patches(&mut self, patches: Option<Sha256Digest>) {
        self.0.control_plane.join_patches = patches;
    }

    pub(crate) fn finish_kubeadm(&mut self, applied: Applied) {
        self.0.control_plane = Record { applied: Some(applied), ..Record::default() };
    }

    /// The control plane is as it was before the operation.
    pub(crate) fn undo_kubeadm(&mut self) {
        self.0.control_plane.pending = None;
    }

    pub(crate) fn forget_control_plane(&mut self) {
        self.0.control_plane = Record::default();
    }
}
