//! The kubelet's own server, and how it talks to the API server and registers there.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::context::Rules;
use crate::kubelet::identity::check_pair;
use crate::kubelet::values::is_cipher_suite;

/// HTTP/2 demands one of these below TLS 1.3.
const REQUIRED_CIPHERS: [&str; 2] =
    ["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"];

fn is_serving(rules: &Rules<'_>) -> bool {
    rules.boolean("enableServer") != Some(false)
}

pub(super) fn ports(rules: &mut Rules<'_>) {
    let port = rules.stated_integer("port").unwrap_or(10250);
    if port == 0 {
        return rules.refuse(&["port"], "in a flag, 0 is not the default port", "write 10250, or remove it");
    }
    let port = is_serving(rules).then_some(port);
    let read_only = rules.integer("readOnlyPort").filter(|port| *port != 0);
    if read_only.is_some() && read_only == port {
        rules.refuse(&["readOnlyPort"], "the kubelet exits, since its server has this port", "choose another");
    }
    let healthz = rules.integer("healthzPort").unwrap_or(10248);
    if [port, read_only].contains(&Some(healthz)) {
        let cause = format!("healthzPort is {healthz} too, so the kubelet exits or its health cannot be checked");
        rules.warn(&["healthzPort", "readOnlyPort", "port"], cause, "give each a port of its own");
    }
    if port.or(read_only).is_some() && rules.text("address").is_some_and(|it| it.parse::<IpAddr>().is_err()) {
        rules.refuse(
            &["address"],
            "the kubelet listens only on an IP address",
            "write one such as 0.0.0.0, with no port",
        );
    }
}

pub(super) fn tls(rules: &mut Rules<'_>) {
    let pair = ["tlsCertFile", "tlsPrivateKeyFile"];
    if is_serving(rules) && rules.get(pair[0]).is_some() != rules.get(pair[1]).is_some() {
        rules.refuse(&pair, "the kubelet needs tlsCertFile and tlsPrivateKeyFile together", "set both, or neither");
    }
    let ciphers: Vec<_> = rules.items("tlsCipherSuites").iter().filter_map(|cipher| cipher.text()).collect();
    let has_required = ciphers.is_empty() || ciphers.iter().any(|cipher| REQUIRED_CIPHERS.contains(cipher));
    let are_known = ciphers.iter().all(|cipher| is_cipher_suite(cipher));
    if is_serving(rules) && are_known && !has_required && rules.text("tlsMinVersion") != Some("VersionTLS13") {
        let cause = "the kubelet exits without a cipher suite that HTTP/2 demands";
        let remedy = format!("add {}", REQUIRED_CIPHERS.join(" or "));
        // This rule is Go's, so a kubelet that is built with a later Go may not have it.
        rules.refuse_or_warn_if_unverified("tlsCipherSuites", cause, &remedy);
    }
    let mut seen = BTreeSet::new();
    for curve in rules.items("tlsCurvePreferences") {
        if rules.release >= (1, 36) && !seen.insert(curve.text()) {
            rules.problems.error(&curve.origin, "this curve is already listed", "keep one");
        }
    }
}

pub(super) fn clients(rules: &mut Rules<'_>) {
    if rules.stated_integer("kubeAPIBurst") == Some(0) && rules.integer("kubeAPIQPS") != Some(0) {
        let cause = "the kubelet exits, since in a flag 0 is not the default";
        rules.refuse(&["kubeAPIBurst"], cause, "write 100, or remove it");
    }
}

pub(super) fn taints(rules: &mut Rules<'_>) {
    for item in rules.items("registerWithTaints") {
        let text = |name: &str| item.fields().and_then(|taint| taint.get(name)?.text()).unwrap_or_default();
        rules.problems.check(&item.origin, check_pair("taint", text("key"), text("value")));
        if !text("timeAdded").is_empty() {
            rules.problems.error(&item.origin, "the kubelet refuses a taint with timeAdded", "remove that");
        }
    }
}

pub(super) fn run_once(rules: &mut Rules<'_>) {
    if rules.release >= (1, 33) && rules.boolean("runOnce") == Some(true) {
        rules.refuse(&["runOnce"], "the kubelet no longer has this mode", "remove it");
    }
}
