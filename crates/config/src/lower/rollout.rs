//! The `rollout` key.

use std::time::Duration;

use nodeup_plan::{ADMIN_KUBECONFIG, CONTROL_PLANE_POOL, Drain, Limit, Rollout, Source};
use nodeup_render::is_dns_name;
use nodeup_render::settings::Settings;
use nodeup_types::{GoDuration, Located, NodePath, Origin};

use super::checks::nonzero_timeout;
use crate::document;
use crate::findings::Findings;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const DRAIN_TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));
/// A control plane has to run now and then, to renew its certificates.
const CONTROL_PLANE_PERIOD: GoDuration = GoDuration(Duration::from_secs(24 * 3600));

/// `control_plane` is the place of that key, if the node is one.
pub(super) fn lower(
    keys: Option<Located<document::Rollout>>,
    control_plane: Option<&Origin>,
    problems: &mut Findings,
) -> Option<Located<Rollout>> {
    let implied = control_plane.map(|origin| Located { origin: origin.clone(), ..Located::default() });
    let Located { value: keys, origin } = keys.or(implied)?;
    let (every, limit) = (keys.every.located(), keys.max_unavailable.located());
    if let Some(every) = every.as_ref().filter(|every| every.0 < SHORTEST_PERIOD) {
        problems.error(&every.origin, "this is too short for a timer", "give a period such as 10m");
    }
    let mut every = every.map(|every| every.value);
    let mut drain = keys.drain.value().map(|keys| drain(keys, problems));
    let (pool, kubeconfig) = if control_plane.is_some() {
        // Control planes change one at a time, whatever the config says.
        let cause = "control planes change one at a time, in a pool of their own, so that etcd keeps its quorum";
        let pool = keys.pool.located().filter(|pool| pool.value != CONTROL_PLANE_POOL);
        let limit = limit.as_ref().filter(|limit| limit.value != Limit::Count(1));
        for origin in pool.iter().map(|pool| &pool.origin).chain(limit.map(|limit| &limit.origin)) {
            problems.error(origin, cause, "remove this key");
        }
        every.get_or_insert(CONTROL_PLANE_PERIOD);
        drain.get_or_insert(Drain { grace_period: None, timeout: DRAIN_TIMEOUT, taint: None, is_on_demand: true });
        (CONTROL_PLANE_POOL.into(), keys.kubeconfig.value().unwrap_or(Source::File(NodePath::fixed(ADMIN_KUBECONFIG))))
    } else {
        let remedy = "name the nodes that share the limit, such as `workers`";
        let pool = keys.pool.required("pool", &origin, remedy, problems);
        if let Some(pool) = pool.as_ref().filter(|pool| !is_dns_name(pool) || pool.contains('.') || pool.len() > 63) {
            let remedy = "use up to 63 lower-case letters, digits and dashes, with no dash at either end";
            problems.error(&pool.origin, format!("{:?} cannot name a pool", pool.value), remedy);
        }
        let remedy = "give the credential that deploy/rollout-rbac.yaml makes, as `{file: PATH}`";
        let kubeconfig = keys.kubeconfig.required("kubeconfig", &origin, remedy, problems);
        (pool?.value, kubeconfig?.value)
    };
    let max_unavailable = limit.map_or(Limit::Count(1), |limit| limit.value);
    let value = Rollout { pool, config: String::new(), secrets: None, every, max_unavailable, kubeconfig, drain };
    Some(Located { value, origin })
}

fn drain(drain: document::Drain, problems: &mut Findings) -> Drain {
    let timeout = drain.timeout.located().map_or(DRAIN_TIMEOUT, |timeout| nonzero_timeout(timeout, problems));
    let taint = drain.taint.located();
    if let Some(taint) = taint.as_ref().filter(|taint| taint.effect == "NoExecute") {
        problems.error(&taint.origin, "NoExecute ends pods whatever their disruption budgets say", "use NoSchedule");
    }
    let (grace_period, taint) = (drain.grace_period.value(), taint.map(|taint| taint.value));
    Drain { grace_period, timeout, taint, is_on_demand: false }
}

pub(super) fn refuse_public_kubeconfig(settings: &Settings, problems: &mut Findings) {
    let Some(Source::File(path)) = settings.rollout.as_ref().map(|rollout| &rollout.kubeconfig) else { return };
    for entry in settings.files.iter().filter(|entry| entry.path == *path && !entry.file.content.is_secret()) {
        problems.error(&entry.origin, "this is the credential of `rollout.kubeconfig`", "add `secret: true`");
    }
}
