//! The sections beneath `rollout`.

use nodeup_plan::{Hours, Limit, Source, Taint, TimeZoneName, Weekday};
use nodeup_types::GoDuration;

use crate::section::sections;
use crate::values::{CanaryCount, DrainWhen};

sections! {
    Rollout {
        /// The pool's name. Nodes with the same name share `maxUnavailable`. Required.
        "pool" pool: String,
        /// How often to look for a changed config, on average. Default: only at boot.
        "every" every: GoDuration,
        /// How many of the pool's nodes may be unavailable at a time: a count, or a percentage. Default: 1.
        "maxUnavailable" max_unavailable: Limit,
        /// A kubeconfig that may write the pool's Leases. Required.
        "kubeconfig" kubeconfig: Source,
        /// Cordon the node and evict its pods before a change that they would not survive. `{}` does so with the defaults.
        /// Without it, such a change is refused. `reboot` and a control plane imply `{}`.
        "drain" drain: Drain,
        /// How many nodes take a change first, and go through `soak`. At most 50. Default: 1 with `soak`, or else none.
        "canary" canary: CanaryCount,
        /// How long each canary has to stay healthy before the other nodes follow. Default: `10m` with `canary`.
        "soak" soak: GoDuration,
        /// Your own check of a node, after each change and through the soak.
        "gate" gate: Gate,
        /// When a node may begin a change or a reboot. Default: at any time.
        "window" window: Window,
        /// `true`: a node is drained and rebooted in its turn when a hook, a setting or the OS asks for that.
        "reboot" reboot: bool,
    }

    Drain {
        /// `always` also drains for a restart that pods would survive. Default: `needed`.
        "when" when: DrainWhen,
        /// How long an evicted pod gets to shut down. Default: the pod's own grace period.
        "gracePeriod" grace_period: GoDuration,
        /// How long the drain may take. After that the node is uncordoned unchanged, and the run fails. Default: `10m`.
        "timeout" timeout: GoDuration,
        /// A taint for the node while it is drained, as `key=value:NoSchedule` or with `PreferNoSchedule`.
        "taint" taint: Taint,
    }

    Gate {
        /// A script that exits with 0 if the node is healthy. Without a `#!` line, `/bin/sh -e` runs it. Required.
        "run" run: String,
        /// How long it may take to pass after a change. Default: `wait.timeout`.
        "timeout" timeout: GoDuration,
        /// The pause between two checks. Default: `10s`.
        "every" every: GoDuration,
    }

    Window {
        /// The days on which it opens, such as `[Sat, Sun]`. Default: all.
        "days" days: Vec<Weekday>,
        /// When it opens and closes, such as `22:00-04:00`. Default: the whole day.
        "hours" hours: Hours,
        /// A name such as `Europe/Berlin`, which the node needs the package `tzdata` for. Default: UTC.
        "timeZone" time_zone: TimeZoneName,
    }
}
