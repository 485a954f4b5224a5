//! What a node keeps in place of the defaults, where its config is silent.

use std::collections::BTreeMap;

use nodeup_host::{Root, facts};
use nodeup_plan::{CONTAINERD_CONFIG, Plan, Tree};
use nodeup_render::sandbox_image_in;
use nodeup_types::{NodePath, Version};
use serde::{Deserialize, Serialize};

use crate::state::State;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Installed {
    pub versions: BTreeMap<String, Version>,
    pub sandbox_image: Option<String>,
}

impl Installed {
    pub fn by(plan: &Plan) -> Self {
        let config = plan.layout().text(&NodePath::fixed(CONTAINERD_CONFIG));
        Self { versions: plan.versions(), sandbox_image: config.and_then(|text| sandbox_image_in(&text)) }
    }
}

impl State {
    /// A generation that has not passed may have failed because of what it installed, so nothing is kept from it.
    pub(crate) fn installed(&self, root: &Root) -> Installed {
        self.history.installed_before.clone().unwrap_or_else(|| {
            let Installed { versions, sandbox_image } = self.standing_plan().map(Installed::by).unwrap_or_default();
            // The state may be lost, and it has no copy of a config.toml that is a secret.
            let on_disk = || sandbox_image_in(&root.text(&NodePath::fixed(CONTAINERD_CONFIG))?);
            Installed { versions, sandbox_image: sandbox_image.or_else(on_disk) }
        })
    }

    /// What the node keeps until `next` has passed.
    pub(crate) fn installed_before(&self, root: &Root, next: &Plan) -> Installed {
        match &self.generation {
            Some(_) => self.installed(root),
            // In a take-over, the plan has the versions that were found, unless its config names others.
            None if facts::is_live(root) => Installed { versions: next.versions(), ..self.installed(root) },
            None => Installed::default(),
        }
    }
}
