//! Kernel modules and sysctls, for now and for the next boot.

use std::net::IpAddr;

use nodeup_plan::KernelSetting;
use nodeup_types::has_only;

use crate::renderer::{Renderer, file_with_banner};
use crate::settings::Settings;

const DEFAULT_MODULES: [&str; 2] = ["overlay", "br_netfilter"];
const DEFAULT_SYSCTLS: [(&str, &str); 3] = [
    ("net.bridge.bridge-nf-call-ip6tables", "1"),
    ("net.bridge.bridge-nf-call-iptables", "1"),
    ("net.ipv4.ip_forward", "1"),
];
/// A machine that forwards IPv6 ignores router advertisements unless `accept_ra` is 2.
const IPV6_SYSCTLS: [(&str, &str); 2] = [("net.ipv6.conf.all.accept_ra", "2"), ("net.ipv6.conf.all.forwarding", "1")];
/// The sysctls that exist only once a module is loaded, by the start of their names.
const SYSCTL_MODULES: [(&str, &str); 4] = [
    ("net.ipv4.vs.", "ip_vs"),
    ("net.netfilter.nf_conntrack_", "nf_conntrack"),
    ("net.nf_conntrack_", "nf_conntrack"),
    ("net.sctp.", "sctp"),
];
/// The kubelet sets these itself; with `protectKernelDefaults` it exits unless they are already so.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("kernel.keys.root_maxbytes", "25000000"),
    ("kernel.keys.root_maxkeys", "1000000"),
    ("kernel.panic", "10"),
    ("kernel.panic_on_oops", "1"),
    ("vm.overcommit_memory", "1"),
    ("vm.panic_on_oom", "0"),
];

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let modules = modules(renderer);
    let lines: String = modules.iter().map(|module| format!("{}\n", module.name)).collect();
    renderer.file("/etc/modules-load.d/nodeup.conf", file_with_banner(&lines));
    renderer.plan.modules = modules;

    let sysctls = sysctls(renderer);
    // The last file by name wins, and the OS's own sysctl.conf is 99-sysctl.conf.
    let lines: String = sysctls.iter().map(|sysctl| format!("{} = {}\n", sysctl.name, sysctl.value)).collect();
    renderer.file("/etc/sysctl.d/zz-nodeup.conf", file_with_banner(&lines));
    renderer.plan.sysctls = sysctls;
}

fn modules(renderer: &mut Renderer<'_>) -> Vec<KernelSetting<()>> {
    let mut modules =
        Vec::from(DEFAULT_MODULES.map(|name| KernelSetting { name: name.into(), value: (), required: false }));
    for name in &renderer.settings.kernel_modules {
        if !is_name(name, "_-") {
            let cause = format!("{:?} is not the name of a kernel module", name.value);
            renderer.problems.error(&name.origin, cause, "give the bare name; options go in a file in /etc/modprobe.d");
        }
        put(&mut modules, KernelSetting { name: name.value.clone(), value: (), required: true });
    }
    for (start, module) in SYSCTL_MODULES {
        let is_needed = renderer.settings.sysctls.iter().any(|pair| pair.0.replace('/', ".").starts_with(start));
        if is_needed && modules.iter().all(|known| known.name != module) {
            modules.push(KernelSetting { name: module.into(), value: (), required: false });
        }
    }
    modules
}

fn sysctls(renderer: &mut Renderer<'_>) -> Vec<KernelSetting<String>> {
    let kubelet = &renderer.settings.kubelet;
    let protected = match kubelet.flag("protect-kernel-defaults") {
        Some(value) => value.starts_with(['1', 't', 'T']),
        None => match kubelet.config.get("protectKernelDefaults") {
            Some(field) => field.boolean() == Some(true),
            None => {
                kubelet.own.as_ref().is_some_and(|own| own.defaults.get("protectKernelDefaults") == Some(&true.into()))
            }
        },
    };
    let for_ipv6 = if uses_ipv6(renderer.settings) { &IPV6_SYSCTLS[..] } else { &[] };
    let for_kubelet = if protected { &KUBELET_SYSCTLS[..] } else { &[] };
    let defaults = DEFAULT_SYSCTLS.iter().chain(for_ipv6).chain(for_kubelet);
    let default =
        |&(name, value): &(&str, &str)| KernelSetting { name: name.into(), value: value.into(), required: false };
    let of_interface = interface_for_router_advertisements(renderer)
        .map(|name| format!("net.ipv6.conf.{}.accept_ra", name.replace('.', "/")));
    let mut sysctls = of_interface.iter().map(|name| default(&(name, "2"))).chain(defaults.map(default)).collect();
    for pair in &renderer.settings.sysctls {
        let (name, value) = (&pair.0, pair.1.trim());
        let separates = |letter| matches!(letter, '.' | '/');
        if !name.contains(separates) || !name.split(separates).all(|part| is_name(part, "_-*")) {
            let cause = format!("{name:?} is not the name of a sysctl");
            renderer.problems.error(&pair.origin, cause, "write it as `sysctl -a` does, such as vm.max_map_count");
        }
        if value.is_empty() || value.chars().any(|letter| letter.is_control() && letter != '\t') {
            renderer.problems.error(&pair.origin, "a sysctl's value is one line of text", "write it on one line");
        }
        let set_by_kubelet =
            KUBELET_SYSCTLS.iter().find(|(own, wanted)| *own == name.replace('/', ".") && *wanted != value);
        if protected && let Some((name, wanted)) = set_by_kubelet {
            let cause = format!("with protectKernelDefaults, the kubelet exits unless {name} is {wanted}");
            renderer.problems.error(&pair.origin, cause, "remove it");
        } else if let Some((name, wanted)) = set_by_kubelet {
            let cause = format!("the kubelet sets {name} to {wanted} each time it starts");
            renderer.problems.warn(&pair.origin, cause, "remove it");
        }
        put(&mut sysctls, KernelSetting { name: name.clone(), value: value.into(), required: true });
    }
    sysctls
}

/// Returns the interface that needs its own `accept_ra`, because the kernel copies `forwarding` from `all` to each
/// interface but not `accept_ra`. With networkd none does, since networkd handles the advertisements itself.
fn interface_for_router_advertisements<'a>(&Renderer { settings, facts, .. }: &Renderer<'a>) -> Option<&'a str> {
    let holder = |address: IpAddr| Some(facts.interfaces.iter().find(|(_, own)| own.contains(&address))?.0.as_str());
    let of_address = settings.node.addresses().iter().copied().filter(IpAddr::is_ipv6).find_map(holder);
    let interface = of_address.or(settings.node.interface.as_ref().map(|name| name.as_str()));
    let is_needed = uses_ipv6(settings) && !facts.systemd_networkd;
    if is_needed { interface.or_else(|| holder(facts.first_ipv6_address?)) } else { None }
}

fn uses_ipv6(Settings { cluster, node, .. }: &Settings) -> bool {
    cluster.networks.iter().any(|network| network.contains(':')) || node.addresses().iter().any(IpAddr::is_ipv6)
}

fn is_name(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && has_only(text, punctuation)
}

/// Appends a setting, or puts it in the place of the default of that name, which comes first.
fn put<V>(settings: &mut Vec<KernelSetting<V>>, setting: KernelSetting<V>) {
    let defaults = settings.iter_mut().take(1 + DEFAULT_SYSCTLS.len() + IPV6_SYSCTLS.len() + KUBELET_SYSCTLS.len());
    match defaults.into_iter().find(|known| known.name == setting.name) {
        Some(known) => *known = setting,
        None => settings.push(setting),
    }
}
