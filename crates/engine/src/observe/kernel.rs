//! Compares the plan's modules and sysctls with the kernel. Every run does, so none has to be noted as pending.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::kernel::{has_module, load_module, matching_sysctls, read_sysctl, set_sysctl, sysctl_is};
use nodeup_plan::{KernelSetting, Plan};

use crate::observed::{Kernel, Module, Sysctl};
use crate::state::State;

pub(super) fn observe(plan: &Plan, state: &State) -> Kernel {
    let module = |KernelSetting { name, required, .. }: &KernelSetting<()>| Module {
        name: name.clone(),
        required: *required,
        obstacle: load_module(name, true).err().map(|error| error.to_string()),
    };
    let mut dropped_sysctls = dropped_sysctls(plan, state);
    dropped_sysctls.retain(|sysctl| sysctl.current.is_some() && !sysctl_is(&sysctl.name, &sysctl.value));
    Kernel {
        modules: plan.modules.iter().filter(|module| !has_module(&module.name)).map(module).collect(),
        sysctls: sysctls(plan),
        dropped_sysctls,
    }
}

/// The plan's sysctls whose values differ.
pub(crate) fn sysctls(plan: &Plan) -> Vec<Sysctl> {
    let sysctl = |KernelSetting { name, value, required }: KernelSetting<String>| {
        let obstacle = set_sysctl(&name, &value, true).err().map(|error| error.to_string());
        Sysctl { current: read_sysctl(&name), name, value, required, obstacle }
    };
    expanded_sysctls(plan).into_iter().filter(|it| !sysctl_is(&it.name, &it.value)).map(sysctl).collect()
}

/// Those that the config no longer has, each with the value that it had before nodeup.
pub(crate) fn dropped_sysctls(plan: &Plan, state: &State) -> Vec<Sysctl> {
    let wanted: BTreeSet<String> = expanded_sysctls(plan).into_iter().map(|sysctl| sysctl.name).collect();
    let sysctl = |(name, value): (&String, &String)| Sysctl {
        name: name.clone(),
        value: value.clone(),
        current: read_sysctl(name),
        ..Sysctl::default()
    };
    state.boot.sysctls.iter().filter(|(name, _)| !wanted.contains(*name)).map(sysctl).collect()
}

/// As in sysctl.d(5), a name with `*` in it stands for each match that the plan does not name by itself.
fn expanded_sysctls(plan: &Plan) -> Vec<KernelSetting<String>> {
    let named: BTreeSet<&String> = plan.sysctls.iter().map(|sysctl| &sysctl.name).collect();
    let (globs, plain): (Vec<_>, Vec<_>) = plan.sysctls.iter().cloned().partition(|it| it.name.contains('*'));
    let mut matched = BTreeMap::new();
    for glob in globs {
        let names = matching_sysctls(&glob.name).into_iter().filter(|name| !named.contains(name));
        matched.extend(names.map(|name| (name.clone(), KernelSetting { name, ..glob.clone() })));
    }
    plain.into_iter().chain(matched.into_values()).collect()
}
