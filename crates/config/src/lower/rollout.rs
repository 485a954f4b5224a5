//! The `rollout` key.

use std::time::Duration;

use nodeup_plan::{
    ADMIN_KUBECONFIG, CONTROL_PLANE_POOL, Canary, Drain, Gate, Hours, Limit, Rollout, Source, Weekday, Window,
};
use nodeup_render::is_dns_name;
use nodeup_render::settings::Settings;
use nodeup_types::{GoDuration, Located, NodePath, Origin};

use super::checks::nonzero_timeout;
use crate::findings::Findings;
use crate::rollout as document;
use crate::values::DrainWhen;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const USUAL_SOAK: GoDuration = GoDuration(Duration::from_secs(600));
/// A control plane has to run now and then, to renew its certificates.
const CONTROL_PLANE_PERIOD: GoDuration = GoDuration(Duration::from_secs(24 * 3600));

/// `control_plane` is the place of that key, if the node is one.
pub(super) fn lower(
    keys: Option<Located<document::Rollout>>,
    control_plane: Option<&Origin>,
    settings: &mut Settings,
    problems: &mut Findings,
) -> Option<()> {
    let implied = control_plane.map(|origin| Located { origin: origin.clone(), ..Located::default() });
    let Located { value: keys, origin } = keys.or(implied)?;
    let (every, limit) = (keys.every.located(), keys.max_unavailable.located());
    if let Some(every) = every.as_ref().filter(|every| every.0 < SHORTEST_PERIOD) {
        problems.error(&every.origin, "this is too short for a timer", "give a period such as 10m");
    }
    let mut every = every.map(|every| every.value);
    let mut drain = keys.drain.value().map(|keys| drain(keys, problems));
    let reboots = keys.reboot.or_default();
    if reboots || control_plane.is_some() {
        drain.get_or_insert_default();
    }
    let (pool, kubeconfig) = if control_plane.is_some() {
        // Control planes change one at a time, whatever the config says.
        let cause = "control planes change one at a time, in a pool of their own, so that etcd keeps its quorum";
        let pool = keys.pool.located().filter(|pool| pool.value != CONTROL_PLANE_POOL);
        let limit = limit.as_ref().filter(|limit| limit.value != Limit::Count(1));
        for origin in pool.iter().map(|pool| &pool.origin).chain(limit.map(|limit| &limit.origin)) {
            problems.error(origin, cause, "remove this key");
        }
        every.get_or_insert(CONTROL_PLANE_PERIOD);
        (
            Some(CONTROL_PLANE_POOL.into()),
            keys.kubeconfig.value().or(Some(Source::File(NodePath::fixed(ADMIN_KUBECONFIG)))),
        )
    } else {
        let remedy = "name the nodes that share the limit, such as `workers`";
        let pool = keys.pool.required("pool", &origin, remedy, problems);
        if let Some(pool) = pool.as_ref().filter(|pool| !is_dns_name(pool) || pool.contains('.') || pool.len() > 63) {
            let remedy = "use up to 63 lower-case letters, digits and dashes, with no dash at either end";
            problems.error(&pool.origin, format!("{:?} cannot name a pool", pool.value), remedy);
        }
        let remedy = "give the credential that deploy/rollout-rbac.yaml makes, as `{file: PATH}`";
        let kubeconfig = keys.kubeconfig.required("kubeconfig", &origin, remedy, problems);
        (pool.map(|pool| pool.value), kubeconfig.map(|kubeconfig| kubeconfig.value))
    };
    let window = keys.window.located().map(|keys| window(keys, every, problems));
    let canary = canary(keys.canary.value().map(|count| count.0), keys.soak.located(), problems);
    let gate = keys.gate.located().map(|keys| gate(keys, settings, problems));
    let max_unavailable = limit.map_or(Limit::Count(1), |limit| limit.value);
    let (pool, kubeconfig, config, secrets) = (pool?, kubeconfig?, String::new(), None);
    let value =
        Rollout { pool, config, secrets, every, max_unavailable, kubeconfig, drain, canary, gate, window, reboots };
    settings.rollout = Some(Located { value, origin });
    Some(())
}

fn canary(nodes: Option<usize>, soak: Option<Located<GoDuration>>, problems: &mut Findings) -> Option<Canary> {
    if let (Some(0), Some(soak)) = (nodes, &soak) {
        problems.warn(&soak.origin, "with `canary: 0`, no node soaks", "remove one of them");
    }
    let nodes = nodes.unwrap_or(soak.is_some().into());
    (nodes > 0).then(|| Canary { nodes, soak: soak.map_or(USUAL_SOAK, |soak| soak.value) })
}

fn gate(
    Located { value: keys, origin }: Located<document::Gate>,
    settings: &mut Settings,
    problems: &mut Findings,
) -> Gate {
    settings.gate = keys.run.required("run", &origin, "add the script that checks the node", problems);
    let [timeout, every] = [keys.timeout, keys.every].map(|key| Some(nonzero_timeout(key.located()?, problems)));
    Gate { timeout: timeout.unwrap_or(settings.timeout()), every: every.unwrap_or(Gate::USUAL_PERIOD) }
}

fn window(
    Located { value: keys, origin }: Located<document::Window>,
    every: Option<GoDuration>,
    problems: &mut Findings,
) -> Window {
    let days = keys.days.located();
    if let Some(days) = days.as_ref().filter(|days| days.is_empty()) {
        problems.error(&days.origin, "the window would never open", "list a day; `nodeup fleet pause` stops a rollout");
    }
    let hours = keys.hours.value().unwrap_or(Hours::WHOLE_DAY);
    // The timer's delay is up to 1.25 times its period.
    if every.is_none_or(|every| every.0.mul_f64(1.25) > hours.length()) {
        let remedy = format!("set `rollout.every` to {} or less", GoDuration(hours.length() / 2));
        problems.error(&origin, "a node might never look at its config while this window is open", remedy);
    }
    let days = days.map_or_else(Weekday::all, |days| days.value.into_iter().collect());
    Window { days, hours, time_zone: keys.time_zone.value().filter(|zone| zone.to_string() != "UTC") }
}

fn drain(drain: document::Drain, problems: &mut Findings) -> Drain {
    let timeout =
        drain.timeout.located().map_or(Drain::default().timeout, |timeout| nonzero_timeout(timeout, problems));
    let taint = drain.taint.located();
    if let Some(taint) = taint.as_ref().filter(|taint| taint.effect == "NoExecute") {
        problems.error(&taint.origin, "NoExecute ends pods whatever their disruption budgets say", "use NoSchedule");
    }
    let (grace_period, taint) = (drain.grace_period.value(), taint.map(|taint| taint.value));
    Drain { grace_period, timeout, taint, is_on_demand: drain.when.value() != Some(DrainWhen::Always) }
}

pub(super) fn refuse_public_kubeconfig(settings: &Settings, problems: &mut Findings) {
    let Some(Source::File(path)) = settings.rollout.as_ref().map(|rollout| &rollout.kubeconfig) else { return };
    for entry in settings.files.iter().filter(|entry| entry.path == *path && !entry.file.content.is_secret()) {
        problems.error(&entry.origin, "this is the credential of `rollout.kubeconfig`", "add `secret: true`");
    }
}
