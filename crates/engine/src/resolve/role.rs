//! Whether a node that is to be a control plane is one already, joins, or founds the cluster.

use std::time::SystemTime;

use nodeup_kubeadm::{Role, check_may_found, why_init_has_lapsed};
use nodeup_plan::{Plan, SHARED_KEYS, Source};
use nodeup_types::{Invalid, NodePath};

use super::sources;
use crate::{Context, Error};

fn ca_certificates() -> impl Iterator<Item = &'static str> {
    SHARED_KEYS.iter().map(|[name, _]| *name).filter(|name| name.ends_with(".crt"))
}

pub(super) async fn find(context: &Context<'_>) -> Result<Option<Role>, Error> {
    let record = &context.state.control_plane;
    let role = Role::find(context.root, context.plan, record).await?;
    // An init that has begun is finished, whatever the date.
    if role == Some(Role::Founder)
        && Role::known(context.root, record).is_none()
        && let Some(wanted) = &context.plan.control_plane
        && let Some(founding) = &wanted.founding
    {
        let mut certificates = Vec::new();
        for name in ca_certificates() {
            certificates.extend(match wanted.ca_files.get(name) {
                Some(source) => {
                    sources::read(context, source, "controlPlane.caFiles", context.intent.reach).await?.known().cloned()
                }
                // kubeadm keeps a CA that the image or the config's `files` have put there.
                None => context.planned().read(&NodePath::fixed("/etc/kubernetes/pki").join(name)),
            });
        }
        check_may_found(founding, &certificates.join(&b'\n'), SystemTime::now())?;
    }
    Ok(role)
}

/// A warning for a preview that has no node to look at. It sees the certificates that are inline or on this machine.
pub fn lapsed_init(plan: &Plan) -> Option<Invalid> {
    let wanted = plan.control_plane.as_ref()?;
    let read = |name| match wanted.ca_files.get(name)? {
        Source::Inline(pem) => Some(pem.expose().to_vec()),
        Source::File(path) => nodeup_host::Root::machine().read(path).ok()?,
        _ => None,
    };
    let certificates = Vec::from_iter(ca_certificates().filter_map(read)).join(&b'\n');
    let why = why_init_has_lapsed(wanted.founding.as_ref()?, &certificates, SystemTime::now())?;
    Some(Invalid::new(
        format!("this config founds no cluster, since {why}"),
        "remove `init`, or give a later `initUntil`",
    ))
}
