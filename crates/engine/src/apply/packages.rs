//! Installs the packages that are missing.

use nodeup_fetch::{Retryable, retry};
use nodeup_host::packages::{self, Extent};
use nodeup_plan::{Effect, PackageManager};

use super::effects::execute;
use super::files::{decide_files, write_ahead};
use crate::changeset::Prerequisites;
use crate::{Context, Error};

pub(super) async fn download(context: &Context<'_>, packages: &[String]) -> Result<(), Error> {
    let (Some(wanted), Ok(proxy), false) = (&context.plan.packages, &context.package_proxy, packages.is_empty()) else {
        return Ok(());
    };
    let download = async || Ok::<_, Error>(packages::install(wanted.manager, packages, proxy, Extent::Download).await?);
    context.report.step("download packages", retry(context.plan.timeout.0, download)).await
}

pub(super) async fn install(context: &mut Context<'_>, prerequisites: &Prerequisites) -> Result<(), Error> {
    let plan = context.plan;
    let manager = plan.packages.as_ref().map(|wanted| wanted.manager).or(prerequisites.repair);
    let (Some(manager), true) = (manager, prerequisites.has_packages()) else { return Ok(()) };
    // The inputs of earlier runs are brought up to date too, since a source that has been dropped may be a broken one.
    context.state.add_package_inputs(plan);
    let is_input = |path: &_| context.state.effects.package_inputs.contains(path) || plan.trusted_cas.contains(path);
    let inputs = decide_files(context)?.only(is_input);
    write_ahead(context, &inputs)?;
    // The package manager may need the private CAs. Their command stays pending, so a failure is reported later.
    if let Some(command) = plan.trusted_cas.first().and_then(|path| plan.files.get(path)?.on_change.first()) {
        _ = execute(context, command).await;
    }
    context.state.record_package_install(Some(manager));
    context.save()?;

    let outcome = context.report.step("install packages", run(context, manager, prerequisites)).await;
    // A repair that could not be tried stays pending.
    let was_put_off = outcome.as_ref().is_err_and(Retryable::is_retryable);
    context.state.record_package_install(if was_put_off { prerequisites.repair } else { None });
    context.save().and(outcome)
}

async fn run(context: &Context<'_>, manager: PackageManager, prerequisites: &Prerequisites) -> Result<(), Error> {
    let Prerequisites { repair, packages, optional_packages, .. } = prerequisites;
    let proxy = context.package_proxy.as_deref();
    let proxy = proxy.map_err(|cause| Error::Failed(format!("cannot install packages: {cause}")))?;
    let install = async |names: &[String]| {
        if !names.is_empty() {
            tracing::info!("installing {}", names.join(", "));
        }
        let attempt = async || match packages::install(manager, names, proxy, Extent::Install).await {
            Err(nodeup_host::Error::Failed(cause)) => Err(Error::Rejected(cause)),
            outcome => Ok(outcome?),
        };
        retry(context.plan.timeout.0, attempt).await?;
        names.iter().for_each(|package| context.report.did(Effect::Install { package: package.clone() }));
        Ok::<_, Error>(())
    };
    if repair.is_some() || !packages.is_empty() {
        install(packages).await?;
    }
    if repair.is_some() {
        context.report.did(Effect::RepairPackages);
    }
    if !optional_packages.is_empty()
        && let Err(error) = install(optional_packages).await
    {
        context.report.warn(error.to_string());
    }
    Ok(())
}
