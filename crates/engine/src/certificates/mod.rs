//! The files that hold a node's certificates. What is on disk is kept for as long as it is good.

mod enrolment;
mod held;
mod issuance;
mod place;

use std::collections::{BTreeMap, BTreeSet};

use nodeup_cluster::{Keypair, PrivateKey};
use nodeup_plan::{Content, Plan};
use nodeup_types::{Invalid, NodePath};

use self::held::Held;
pub(crate) use self::issuance::register;
use crate::Error;
use crate::context::Context;
use crate::membership::Reach;
use crate::sources::Knowledge;
use crate::state::State;

const GROUP_AND_OTHERS: u32 = 0o077;

#[derive(Default)]
pub(crate) struct Certificates {
    files: BTreeMap<NodePath, Knowledge<Vec<u8>>>,
    /// The files of each certificate that the disk had no good copy of.
    unusable: BTreeSet<NodePath>,
}

impl Certificates {
    pub(crate) async fn gather(context: &Context<'_>, state: &State, reach: Reach) -> Result<Self, Error> {
        refuse_readable_keys(context.plan)?;
        let mut certificates = Self::default();
        certificates.add_stored(context, state, reach);
        // This one first: if it fails, the controller has issued nothing in vain.
        issuance::gather(context, state, reach, &mut certificates).await?;
        enrolment::gather(context, reach, &mut certificates).await?;
        Ok(certificates)
    }

    pub(crate) fn content(&self, path: &NodePath) -> Knowledge<Vec<u8>> {
        self.files.get(path).cloned().unwrap_or_default()
    }

    pub(crate) fn replaces_unusable(&self, path: &NodePath) -> bool {
        self.unusable.contains(path)
    }

    /// Where the store was not read, a preview goes by what the last generation took from it.
    fn add_stored(&mut self, context: &Context<'_>, state: &State, reach: Reach) {
        for (path, file) in &context.plan.files {
            let Content::Stored(stored) = &file.content else { continue };
            let last = state.generation.as_ref().and_then(|plan| plan.files.get(path));
            let is_current = context.root.exists(path) && last.is_none_or(|last| last.content == file.content);
            let content = match &stored.value {
                Some(value) => {
                    // kOps encodes a key anew as it writes it, and that is no reason to restart a pod.
                    let key = PrivateKey::parse(value.expose());
                    let on_disk = context.root.read(path).ok().flatten().and_then(PrivateKey::parse);
                    let kept = on_disk.filter(|on_disk| Some(on_disk) == key.as_ref());
                    Knowledge::Known(kept.as_ref().map_or(value.expose(), PrivateKey::pem).to_vec())
                }
                None if is_current => Knowledge::Withheld,
                None if reach == Reach::Disk => Knowledge::Pending,
                None => {
                    context.report.warn(format!("{path} was not written, since the store was not read"));
                    Knowledge::Withheld
                }
            };
            self.files.insert(path.clone(), content);
        }
    }

    fn add(&mut self, held: &Held<'_>, keypair: Knowledge<&Keypair>) {
        for place in &held.places {
            self.files.insert(place.path.clone(), keypair.clone().map(|keypair| place.content(held.name, keypair)));
            self.unusable.extend(held.usable().is_none().then(|| place.path.clone()));
        }
    }
}

fn refuse_readable_keys(plan: &Plan) -> Result<(), Invalid> {
    let mut keys = plan.files.iter().filter(|(_, file)| file.content.holds_key());
    keys.find(|(_, file)| file.mode.bits() & GROUP_AND_OTHERS != 0).map_or(Ok(()), |(path, file)| {
        Err(Invalid::new(format!("{path} holds a private key, and has the mode {}", file.mode), "use 0600 or 0400"))
    })
}
