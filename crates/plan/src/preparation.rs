//! A plan less its joining, for a machine image or a warm pool.

use nodeup_types::{NodePath, UnitName};

use crate::{
    Content, Image, KUBELET_CONFIG, KUBELET_DROP_IN, KUBELET_GATE, KUBELET_UNIT, PULLS_IN, Plan, Stage, TIMER, Unit,
    UnitSource, Upkeep, Wanted,
};

impl Plan {
    /// It has nothing that names the machine or lets it in, and nothing that could start the kubelet.
    pub fn without_joining(mut self) -> Self {
        let kubelet = UnitName::fixed(KUBELET_UNIT);
        for script in self.scripts.extract_if(.., |script| script.stage == Stage::AfterReady) {
            self.units.remove(&script.unit);
            script.inputs().iter().for_each(|path| _ = self.files.remove(path));
        }
        // It would run the agent, and so join.
        self.rollout.take().inspect(|_| _ = self.units.remove(&UnitName::fixed(TIMER)));
        let mut absent = vec![kubelet.clone()];
        while let Some(name) = absent.pop() {
            let pulls_it_in =
                |_: &UnitName, unit: &mut Unit| unit.wanted == Wanted::Running && unit.named(&PULLS_IN).contains(&name);
            absent.extend(self.units.extract_if(.., pulls_it_in).map(|(name, _)| name));
        }
        self.scripts.retain(|script| self.units.contains_key(&script.unit));
        // The OS may have a unit of its own, and have enabled it.
        self.units.insert(kubelet, Unit::new(UnitSource::Os(None), Wanted::Disabled));

        // kubeadm may yet join the machine, and would write through the link.
        self.remove_kubeadm_upgrade_inputs();
        let of_the_kubelet = [KUBELET_GATE, KUBELET_CONFIG].map(NodePath::fixed);
        self.files.retain(|path, file| {
            let is_of_kubelet = of_the_kubelet.contains(path) || path.name() == KUBELET_DROP_IN;
            file.upkeep != Upkeep::UntilJoined && file.content != Content::ClusterCa && !is_of_kubelet
        });
        // A node leaves the sandbox image to its first pod, when the registry may be away.
        self.pinned_images.iter().for_each(|name| _ = self.images.entry(name.clone()).or_insert(Image::Pull));
        Self { join: None, control_plane: None, is_preparation: true, ..self }
    }
}
