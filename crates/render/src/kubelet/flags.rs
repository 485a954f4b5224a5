//! The kubelet's command line.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use nodeup_plan::{BOOTSTRAP_KUBECONFIG, Bootstrap, Taint};
use nodeup_types::{Invalid, Severity, go_boolean};

use super::identity::Identity;
use super::paths::{CONFIG, DROP_INS, KUBECONFIG};
use super::providers::{CONFIG_FLAG, DIRECTORY_FLAG};
use super::values::is_pseudo_filesystem;
use super::version::severity_of_unknown;
use crate::renderer::{BANNER, Renderer};
use crate::schema::{Absence, Cursor, Entry, Release, not_a_duration, seconds, suggest};

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("flags.txt")));

pub(super) fn arguments(renderer: &mut Renderer<'_>, identity: &Identity) -> Vec<String> {
    check_together(renderer);
    let kubelet = &renderer.settings.kubelet;
    let mut flags = BTreeMap::from([("config", CONFIG), ("kubeconfig", KUBECONFIG)]);
    let bootstrap = &renderer.settings.cluster.bootstrap;
    if !matches!(bootstrap, Some(Bootstrap::Direct(_))) {
        flags.insert("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG);
    }
    if *bootstrap == Some(Bootstrap::Kubeadm) && kubelet.flag("config-dir").is_none() {
        flags.insert("config-dir", DROP_INS);
    }
    flags.extend((!identity.name.is_empty()).then_some(("hostname-override", identity.name.as_str())));
    flags.extend(kubelet.root_dir.iter().map(|directory| ("root-dir", directory.as_str())));
    flags.extend(identity.address.iter().map(|address| ("node-ip", address.as_str())));
    if let Some(providers) = &renderer.plan.credential_providers {
        flags.insert(CONFIG_FLAG, providers.config.as_str());
        flags.extend(kubelet.flag(DIRECTORY_FLAG).is_none().then_some((DIRECTORY_FLAG, providers.directory.as_str())));
    }
    if renderer.settings.node.cloud.is_some() && kubelet.flag("cloud-provider").is_none() {
        flags.insert("cloud-provider", "external");
    }

    for pair in &kubelet.flags {
        let name = pair.0.trim_start_matches('-');
        let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter);
        if name.is_empty() || !name.chars().all(is_allowed) {
            let cause = format!("{:?} is not the name of a flag", pair.0);
            renderer.problems.error(&pair.origin, cause, "write each flag as `name: value`");
        } else if let Some(key) = key_in_place_of(name, renderer.release) {
            renderer.problems.error(&pair.origin, format!("nodeup manages what --{name} sets"), format!("use `{key}`"));
        } else if flags.insert(name, &pair.1).is_some() {
            renderer.problems.error(&pair.origin, format!("--{name} is already set"), "keep one of the two");
        } else if let Some((severity, invalid)) = problem_with(name, &pair.1, renderer.release) {
            renderer.problems.add(severity, &pair.origin, invalid);
        }
    }
    flags.into_iter().map(|(name, value)| format!("--{name}={value}")).collect()
}

/// Checks the flags that a dialect writes itself.
pub(super) fn check_own(renderer: &mut Renderer<'_>) {
    check_together(renderer);
    for pair in &renderer.settings.kubelet.flags {
        if let Some((severity, invalid)) = problem_with(&pair.0, &pair.1, renderer.release) {
            renderer.problems.add(severity, &pair.origin, invalid);
        }
    }
}

/// The key that sets what a flag would, if nodeup manages that flag.
pub(super) fn key_in_place_of(name: &str, release: Release) -> Option<&'static str> {
    let entry = Cursor::top(&TABLE, release).key(&name.replace('_', "-")).ok()?.entry();
    entry.choices().next().filter(|_| entry.kind == "managed")
}

/// Checks one flag. The message never quotes the value, which may be a password.
pub(super) fn problem_with(name: &str, value: &str, release: Release) -> Option<(Severity, Invalid)> {
    let error = |cause: &str, remedy: &str| Some((Severity::Error, Invalid::new(cause, remedy)));
    let (flags, name) = (Cursor::top(&TABLE, release), name.replace('_', "-"));
    let entry = match flags.key(&name) {
        Ok(flag) => flag.entry(),
        Err(Absence::RemovedAfter(_)) => {
            let cause = format!("kubelet {}.{} no longer has --{name}, and would exit", release.0, release.1);
            return error(&cause, "remove it");
        }
        Err(Absence::Until((major, minor))) => {
            return error(&format!("the kubelet has no --{name} before {major}.{minor}, and would exit"), "remove it");
        }
        Err(Absence::Unknown) => {
            let cause = format!("--{name} is not a known flag; the kubelet exits if it does not have it");
            let remedy = suggest(&name, flags.names(), "check `kubelet --help`");
            return Some((Severity::Warning, Invalid::new(cause, remedy)));
        }
    };
    match entry.kind {
        _ if value.contains('\0') => error("an argument cannot hold a NUL character", "remove it"),
        "bool" if go_boolean(value).is_err() => error("this flag takes a boolean", "write true or false"),
        "int" if !go_integer(value).is_some_and(|number| entry.range().contains(&number)) => {
            error("this flag takes a whole number, of a limited size", "write digits only, with no unit or leading 0")
        }
        "address" if !value.is_empty() && value.parse::<IpAddr>().is_err() => {
            error("this flag takes an IP address", "write one such as 0.0.0.0")
        }
        _ if value.is_empty() && flags.names_of("nonempty").contains(&name.as_str()) => {
            error("in a flag, the empty text is not the default", "remove it")
        }
        _ if name == "node-ip" && is_bad_node_ip(value) => {
            error("the kubelet takes one address, or one of each family", "set `node.address` instead")
        }
        "period" if seconds(value) <= Some(0.0) => error("this flag takes a duration above 0", "write one such as 1m"),
        "level" if !(value.bytes().all(|byte| byte.is_ascii_digit()) && value.parse::<i32>().is_ok()) => {
            error("this flag takes a whole number of 0 or more", "write one such as 2")
        }
        _ if name == "cert-dir" && is_pseudo_filesystem(value) => {
            error("the kubelet cannot make a directory there", "write one such as /var/lib/kubelet/pki")
        }
        _ if name == "minimum-container-ttl-duration" && seconds(value) < Some(0.0) => {
            error("this flag takes a duration of 0 or more", "write one such as 1m")
        }
        "duration" if seconds(value).is_none() => Some((Severity::Error, not_a_duration())),
        "choice" => {
            entry.check_choice(value, "the kubelet").err().map(|invalid| (severity_of_unknown(release), invalid))
        }
        _ if name == "cloud-provider" && release >= (1, 31) && !matches!(value, "" | "external") => {
            error("the kubelet has no cloud providers built in since 1.31", "write `external`")
        }
        _ => None,
    }
}

/// Parses an integer as Go does in a flag: a prefix gives the base, and a leading 0 means octal.
pub(super) fn go_integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let digits = unsigned.replace('_', "").to_ascii_lowercase();
    let bases = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = bases
        .iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix).filter(|it| !it.is_empty())?, *radix)))?;
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    i64::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

/// Checks the flags that need another flag.
fn check_together(renderer: &mut Renderer<'_>) {
    let kubelet = &renderer.settings.kubelet;
    let lacks = |name: &str| kubelet.flag(name).is_none_or(str::is_empty);
    if let Some(pair) = kubelet.find_flag("exit-on-lock-contention").filter(|pair| go_boolean(&pair.1) == Ok(true))
        && lacks("lock-file")
    {
        renderer.problems.error(&pair.origin, "the kubelet refuses this without a lock file", "add `lock-file`");
    }
    for (name, partner) in [(CONFIG_FLAG, DIRECTORY_FLAG), (DIRECTORY_FLAG, CONFIG_FLAG)] {
        if let Some(pair) = kubelet.find_flag(name).filter(|pair| !pair.1.is_empty())
            && lacks(partner)
            && kubelet.credential_providers.is_empty()
        {
            let remedy = "add that flag, or use `kubelet.credentialProviders`";
            renderer.problems.error(&pair.origin, format!("the kubelet exits on this without --{partner}"), remedy);
        }
    }
}

/// The kubelet skips an item that is not an address, and accepts at most one address of each family.
fn is_bad_node_ip(list: &str) -> bool {
    let addresses: Vec<IpAddr> = list.split(',').filter_map(|address| address.trim().parse().ok()).collect();
    match addresses[..] {
        [] | [_] => false,
        [one, other] => one.is_ipv4() == other.is_ipv4() || one.is_unspecified() || other.is_unspecified(),
        _ => true,
    }
}

/// Labels and taints have been checked, and hold nothing that needs quoting.
pub(super) fn registration(identity: &Identity) -> String {
    let labels: Vec<String> = identity.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let taints: Vec<String> = identity.taints.iter().map(Taint::to_string).collect();
    let flags = [("node-labels", labels), ("register-with-taints", taints)].into_iter();
    let flags = flags.filter(|(_, values)| !values.is_empty());
    let flags: Vec<String> = flags.map(|(name, values)| format!("--{name}={}", values.join(","))).collect();
    format!("{BANNER}KUBELET_REGISTRATION_ARGS=\"{}\"\n", flags.join(" "))
}
