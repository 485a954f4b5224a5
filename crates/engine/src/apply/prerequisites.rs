//! Provides what has to be there before the files can be staged: volumes, users and packages.

use nodeup_fetch::retry;
use nodeup_host::{Accounts, facts};
use nodeup_plan::Effect;

use super::files::decide_files;
use super::staging::stage;
use super::{images, packages, volumes};
use crate::changeset::Changeset;
use crate::{Context, Error};

pub(crate) async fn install_prerequisites(context: &mut Context<'_>, changeset: &Changeset) -> Result<(), Error> {
    let prerequisites = &changeset.prerequisites;
    if facts::is_live(context.root) {
        try_staging(context, changeset)?;
    }
    if prerequisites.packages_go_first {
        packages::install(context, prerequisites).await?;
    }
    volumes::mount(context, prerequisites).await?;
    // Users come before the packages, whose own users could take their IDs.
    for (name, account) in &prerequisites.accounts {
        let add = async || Ok::<_, Error>(Accounts::add(context.root, name, account).await?);
        retry(context.plan.timeout.0, add).await?;
        context.report.did(Effect::AddUser { name: name.clone(), uid: account.uid });
    }
    if !prerequisites.packages_go_first {
        packages::install(context, prerequisites).await?;
    }
    Ok(())
}

/// Fetches and tries all that a node of a pool can before its turn, so that the turn is short and seldom fails.
pub(crate) async fn prefetch(context: &mut Context<'_>, changeset: &Changeset) -> Result<(), Error> {
    let (plan, changes) = (context.plan, changeset.files.changes());
    try_staging(context, changeset)?;
    // A script, or a file that the package manager reads, may be what makes a package available.
    let is_input = |path| plan.trusted_cas.contains(path) || plan.packages.iter().any(|it| it.inputs.contains(path));
    if changeset.scripts.before_kubelet.is_empty() && !changes.iter().any(|change| is_input(&change.path)) {
        packages::download(context, &changeset.prerequisites.packages).await?;
    }
    images::prefetch(context, &changeset.images).await
}

/// Stages all that can be staged yet, to find what would fail, and throws it away.
fn try_staging(context: &Context<'_>, changeset: &Changeset) -> Result<(), Error> {
    stage(context, &decide_files(context)?.only(|path| !changeset.prerequisites.will_cover(path))).map(drop)
}
