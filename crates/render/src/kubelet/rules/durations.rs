//! The ranges of the kubelet's periods and timeouts.

use super::context::Rules;

pub(super) fn shutdown(rules: &mut Rules<'_>) {
    let (whole, critical) = (rules.seconds("shutdownGracePeriod"), rules.seconds("shutdownGracePeriodCriticalPods"));
    if critical > whole {
        let cause = "this is a part of shutdownGracePeriod, and cannot be longer";
        rules.refuse(&["shutdownGracePeriodCriticalPods"], cause, "set `shutdownGracePeriod` to at least as much");
    }
    if whole.is_some() && rules.get("shutdownGracePeriodByPodPriority").is_some() {
        let cause = "the kubelet refuses this together with shutdownGracePeriod";
        rules.refuse(&["shutdownGracePeriodByPodPriority"], cause, "keep one of the two");
    }
}

pub(super) fn ranges(rules: &mut Rules<'_>) {
    for (path, since, range, words) in [
        ("shutdownGracePeriod", 27, 1.0..=f64::MAX, "1s or more"),
        ("shutdownGracePeriodCriticalPods", 27, 1.0..=f64::MAX, "1s or more"),
        ("cpuCFSQuotaPeriod", 27, 0.001..=1.0, "1ms to 1s"),
        ("containerLogMonitorInterval", 30, 3.0..=f64::MAX, "3s or more"),
        ("crashLoopBackOff/maxContainerRestartPeriod", 32, 1.0..=300.0, "1s to 5m"),
        ("syncFrequency", 27, 1e-9..=f64::MAX, "a duration above 0"),
        ("imageMinimumGCAge", 37, 0.0..=f64::MAX, "0s or more"),
    ] {
        if rules.release >= (1, since) && rules.seconds(path).is_some_and(|seconds| !range.contains(&seconds)) {
            rules.refuse(&[path], "this is outside the range that the kubelet takes", format!("write {words}"));
        }
    }
    // nodeup sets `staticPodPath` by default.
    let has_static_pods = !rules.fields.contains_key("staticPodPath") || rules.get("staticPodPath").is_some();
    if has_static_pods && rules.seconds("fileCheckFrequency").is_some_and(|period| period <= 0.0) {
        let cause = "the kubelet exits unless this is above 0";
        rules.refuse_or_warn_if_unverified("fileCheckFrequency", cause, "write one such as 20s");
    }
}
