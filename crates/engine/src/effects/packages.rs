//! Installs the packages that are missing. With none missing, the package manager is not run.

use std::collections::BTreeSet;

use nodeup_fetch::{Retryable, retry};
use nodeup_host::packages::Extent;
use nodeup_host::program::{BRIEF, Program};
use nodeup_host::{kernel, packages};
use nodeup_plan::{Effect, PackageManager};
use nodeup_types::NodePath;

use crate::Error;
use crate::context::Context;
use crate::state::State;

#[derive(Default)]
pub(super) struct Packages {
    missing: Vec<String>,
    /// It may have a module that the kernel lacks, and the run goes on without it.
    extra_modules: Vec<String>,
    interrupted: Option<PackageManager>,
}

impl Packages {
    pub(super) async fn assess(context: &Context<'_>, state: &State) -> Result<Self, Error> {
        let (root, plan) = (context.root, context.plan);
        let interrupted = state.effects.installing_with.filter(|_| root.is_machine());
        let Some(wanted) = plan.packages.as_ref().filter(|_| root.is_machine()) else {
            return Ok(Self { interrupted, ..Self::default() });
        };
        let is_absent = |name: &str| !kernel::has_module(name) && kernel::load_module(name, true).is_err();
        let extra = wanted.extra_modules.iter().filter(|_| plan.modules.iter().any(|module| is_absent(&module.name)));
        let extra = extra.map(|name| format!("{name}-{}", kernel::release())).collect();
        Ok(Self {
            missing: packages::missing(root, wanted.manager, &wanted.names).await?,
            extra_modules: packages::missing(root, wanted.manager, &extra).await?,
            interrupted,
        })
    }

    pub(super) fn effects(&self) -> Vec<Effect> {
        let repair = self.interrupted.map(|_| Effect::RepairPackages);
        repair.into_iter().chain(installs(&self.missing)).chain(installs(&self.extra_modules)).collect()
    }

    pub(super) async fn download(&self, context: &Context<'_>) -> Result<(), Error> {
        let wanted = context.plan.packages.as_ref().filter(|_| !self.missing.is_empty());
        let Some((wanted, proxy)) = wanted.zip(context.package_proxy.as_deref().ok()) else { return Ok(()) };
        let download =
            async || Ok::<_, Error>(packages::install(wanted.manager, &self.missing, proxy, Extent::Download).await?);
        context.report.step("download packages", retry(context.plan.timeout.0, download)).await
    }

    /// `write` brings these paths to what the plan wants of them.
    pub(super) async fn install(
        &self,
        context: &Context<'_>,
        state: &mut State,
        write: impl Fn(&mut State, &BTreeSet<NodePath>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let wanted = context.plan.packages.as_ref();
        let manager = wanted.map(|wanted| wanted.manager).or(self.interrupted);
        let Some(manager) = manager.filter(|_| !self.effects().is_empty()) else { return Ok(()) };
        // Those of earlier runs too, since a source that has been dropped may be a broken one.
        state.effects.package_inputs.extend(wanted.iter().flat_map(|wanted| wanted.inputs.clone()));
        write(state, &state.effects.package_inputs.iter().chain(&context.plan.trusted_cas).cloned().collect())?;
        trust_early(context).await;
        state.effects.installing_with = Some(manager);
        state.save(context.root)?;

        let outcome = context.report.step("install packages", self.run(context, manager)).await;
        // A repair that could not be tried stays owed.
        state.effects.installing_with =
            self.interrupted.filter(|_| outcome.as_ref().is_err_and(Retryable::is_retryable));
        state.save(context.root).and(outcome)
    }

    async fn run(&self, context: &Context<'_>, manager: PackageManager) -> Result<(), Error> {
        let proxy = context
            .package_proxy
            .as_deref()
            .map_err(|cause| Error::Failed(format!("cannot install packages: {cause}")))?;
        let install = async |names: &[String]| {
            if !names.is_empty() {
                tracing::info!("installing {}", names.join(", "));
            }
            retry(context.plan.timeout.0, async || {
                packages::install(manager, names, proxy, Extent::Install).await.map_err(|error| match error {
                    nodeup_host::Error::Failed(cause) => Error::Declined(cause),
                    error => error.into(),
                })
            })
            .await?;
            installs(names).for_each(|effect| context.report.did(effect));
            Ok::<_, Error>(())
        };
        if self.interrupted.is_some() || !self.missing.is_empty() {
            install(&self.missing).await?;
            self.interrupted.inspect(|_| context.report.did(Effect::RepairPackages));
        }
        if !self.extra_modules.is_empty()
            && let Err(error) = install(&self.extra_modules).await
        {
            context.report.warn(error.to_string());
        }
        Ok(())
    }
}

/// The package manager may need the private CAs. The command stays owed, so a failure is reported in its turn.
async fn trust_early(context: &Context<'_>) {
    let ca = context.plan.trusted_cas.first().and_then(|path| context.plan.files.get(path));
    if let Some((program, arguments)) = ca.and_then(|ca| ca.on_change.first()?.0.split_first()) {
        _ = Program::new(program, arguments).run(BRIEF).await;
    }
}

fn installs(names: &[String]) -> impl Iterator<Item = Effect> {
    names.iter().map(|package| Effect::Install { package: package.clone() })
}
