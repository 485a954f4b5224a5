//! Loads modules and sets sysctls.

use nodeup_host::kernel::{load_module, set_sysctl, sysctl_is};

use crate::observed::{Kernel, Module, Sysctl};
use crate::{Context, Error, observe};

/// Only the kernel can judge a value. So the config's own sysctls are set before any file is written, all or none.
pub(crate) fn try_sysctls(context: &mut Context<'_>, kernel: &Kernel) -> Result<(), Error> {
    let required = kernel.sysctls.iter().filter(|sysctl| sysctl.required);
    let changes: Vec<(&Sysctl, &String)> = required.filter_map(|it| Some((it, it.current.as_ref()?))).collect();
    if changes.is_empty() {
        return Ok(());
    }
    // The run may yet fail untouched, so the old values are all that is saved of what it has noted.
    let stored = context.engine.state()?;
    let mut with_old_values = stored.clone();
    with_old_values.enter_boot(context.state.boot.id.clone());
    for (sysctl, old) in &changes {
        context.state.remember_sysctl(&sysctl.name, old);
        with_old_values.remember_sysctl(&sysctl.name, old);
    }
    with_old_values.save(context.root)?;
    for (index, (sysctl, _)) in changes.iter().enumerate() {
        if let Err(error) = set_sysctl(&sysctl.name, &sysctl.value, false) {
            changes[..index].iter().rev().for_each(|(sysctl, old)| _ = set_sysctl(&sysctl.name, old, false));
            return stored.save(context.root).and(Err(Error::Rejected(error.to_string())));
        }
    }
    changes.iter().for_each(|(sysctl, _)| context.report.set_in_kernel(sysctl.describe()));
    Ok(())
}

/// The rest comes after the files, since one of those may hold a module's options.
pub(crate) fn set_kernel(context: &mut Context<'_>, kernel: &Kernel) -> Result<(), Error> {
    load_modules(context, &kernel.modules)?;
    // A module brings keys of its own, so the sysctls are looked at again.
    for sysctl in observe::sysctls(context.plan) {
        judge(context, set_sysctl(&sysctl.name, &sysctl.value, false), sysctl.required, sysctl.describe())?;
    }
    for sysctl in observe::dropped_sysctls(context.plan, &context.state) {
        if sysctl.current.is_some() && !sysctl_is(&sysctl.name, &sysctl.value) {
            judge(context, set_sysctl(&sysctl.name, &sysctl.value, false), false, sysctl.describe())?;
        }
        context.state.forget_sysctl(&sysctl.name);
    }
    Ok(())
}

pub(super) fn load_modules(context: &Context<'_>, modules: &[Module]) -> Result<(), Error> {
    modules.iter().try_for_each(|it| judge(context, load_module(&it.name, false), it.required, it.describe()))
}

fn judge(
    context: &Context<'_>,
    outcome: Result<(), nodeup_host::Error>,
    required: bool,
    setting: String,
) -> Result<(), Error> {
    match outcome {
        Ok(()) => context.report.set_in_kernel(setting),
        Err(error) if required => return Err(Error::Unhealthy(error.to_string())),
        Err(error) => context.report.warn(error.to_string()),
    }
    Ok(())
}
