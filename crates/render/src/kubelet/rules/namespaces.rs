//! The pods' user namespaces, and the sysctls that a pod can have to itself.

use std::collections::BTreeSet;

use super::context::Rules;
use crate::kubelet::values::is_namespaced_sysctl;

pub(super) fn user_ids(rules: &mut Rules<'_>) {
    const UNIT: i64 = 1 << 16;
    const ALL: i64 = 1 << 32;
    if rules.release < (1, 33) {
        return;
    }
    let path = "userNamespaces/idsPerPod";
    let pods = rules.stated_integer("maxPods").unwrap_or(110);
    // Before 1.35, the kubelet counts the IDs even while the gate is off.
    let counts_ids = rules.release < (1, 35) || rules.gates.is_on("UserNamespacesSupport") == Some(true);
    if (ALL / UNIT..=i32::MAX.into()).contains(&pods) && counts_ids {
        let cause = "the kubelet exits, since there are not enough user IDs for so many pods";
        return rules.refuse(&["maxPods"], cause, format!("write less than {}", ALL / UNIT));
    }
    let Some(ids) = rules.integer(path) else { return };
    if !(UNIT..ALL).contains(&ids) || ids % UNIT != 0 {
        rules.refuse(
            &[path],
            format!("the kubelet wants a multiple of {UNIT} below {ALL}"),
            "write one such as 131072",
        );
    } else if rules.release >= (1, 35) && (ids.count_ones() != 1 || ALL / ids <= pods) {
        // The IDs of a `kubelet` user in /etc/subuid take the place of the whole range.
        let cause = format!("the kubelet exits unless this divides its range of IDs, at least {pods} times");
        rules.warn(&[path], cause, "write a smaller power of two, such as 131072");
    }
}

pub(super) fn sysctls(rules: &mut Rules<'_>) {
    for item in rules.items("allowedUnsafeSysctls") {
        let name = item.text().unwrap_or_default().replace('/', ".");
        for (start, since) in [("user.", 37), ("kernel.domainname", 37)] {
            if name.starts_with(start) && rules.release < (1, since) {
                let cause = format!("the kubelet knows no namespace for this sysctl before 1.{since}");
                rules.problems.error(&item.origin, cause, "remove it, or use a newer kubelet");
            }
        }
    }
    if rules.release < (1, 37) {
        return;
    }
    let mut seen = BTreeSet::new();
    for (name, sysctl) in rules.entries("defaultPodSysctls") {
        if name.ends_with('*') || !is_namespaced_sysctl(name) {
            let cause = "a pod cannot have this sysctl to itself, since it is in no kernel namespace";
            rules.problems.error(&sysctl.origin, cause, "set it for the whole node, in `sysctls`");
        } else if !seen.insert(name.replace('/', ".")) {
            rules.problems.error(&sysctl.origin, "this sysctl is already set, in another spelling", "keep one");
        }
    }
}
