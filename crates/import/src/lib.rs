//! `nodeup import`: a native config for a node that kubeadm or Kubespray has set up. It changes nothing.
//!
//! The config starts with the cluster and the programs. It is then rendered, and given whatever the node has and the
//! plan lacks, until the two agree. So nodeup's defaults are known only to the renderer.

mod carry;
mod check;
mod cluster;
mod control_plane;
mod draft;
mod found;
mod programs;
mod registration;
mod spelling;
mod yaml;

use nodeup_agent::config::facts;
use nodeup_agent::{Failure, Memory};
use nodeup_engine::Engine;
use nodeup_plan::Facts;

use self::cluster::Membership;
use self::control_plane::ControlPlane;
use self::draft::Draft;
use self::found::Found;

pub struct Imported {
    /// YAML, with comments.
    pub config: String,
    /// What could not be carried over or found out, each with what to do about it.
    pub notes: Vec<String>,
    /// The keys for which a take-over with this config would still be refused.
    pub lost: Vec<String>,
}

pub async fn import(engine: &Engine) -> Result<Imported, Failure> {
    let (root, mut draft) = (engine.root(), Draft::default());
    let mut found = Found::read(root, &mut draft)?;
    // The node would keep its sandbox image unasked, but a new node gets it only from the config.
    let mut facts = Facts { sandbox_image: None, ..facts::measure(root, &Memory::of(engine)?, None)? };

    let membership = Membership::read(&found)?;
    found.endpoint = Some(membership.kubeconfig.endpoint());
    let control_plane = ControlPlane::read(root);
    let endpoint = control_plane.as_ref().and_then(|it| it.endpoint(root, &mut draft));
    membership.describe(root, endpoint.as_deref(), &mut draft);
    let node = membership.node(root, &mut draft).await;
    let version = programs::describe(&found, &facts, node.as_ref(), &mut draft);
    registration::describe(&found, node.as_ref(), &mut draft);
    if let Some(control_plane) = control_plane {
        control_plane.describe(version.as_ref(), node.as_ref(), &mut draft);
    }
    if let Some(version) = version.filter(|_| node.is_some()) {
        facts.inherited = membership.inherited(root, &version, &mut draft).await;
    }

    carry::carry_settings(&found, &facts, &mut draft);
    let lost = check::check(&found, &facts, &mut draft);
    Ok(Imported { config: draft.text(), notes: draft.notes, lost })
}
