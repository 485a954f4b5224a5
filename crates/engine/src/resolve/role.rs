//! Whether a node that is to be a control plane is one already, joins, or founds the cluster.

use std::time::SystemTime;

use nodeup_kubeadm::{Role, check_may_found};

use super::sources;
use crate::{Context, Error};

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
        for (_, source) in wanted.ca_files.iter().filter(|(name, _)| name.ends_with(".crt")) {
            let pem = sources::read(context, source, "controlPlane.caFiles", context.intent.reach).await?;
            certificates.extend(pem.known().cloned());
        }
        check_may_found(founding, &certificates.join(&b'\n'), SystemTime::now())?;
    }
    Ok(role)
}
