//! The `rollout` key.

use std::mem::take;
use std::time::Duration;

use nodeup_plan::{ADMIN_KUBECONFIG, CONTROL_PLANE_POOL, Drain, Limit, Rollout, Source};
use nodeup_render::settings::Settings;
use nodeup_types::{GoDuration, Located, NodePath, Origin};

use super::checks::nonzero_timeout;
use crate::document;
use crate::findings::Findings;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const DRAIN_TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));
/// A control plane has to run now and then, to renew its certificates.
const CONTROL_PLANE_PERIOD: GoDuration = GoDuration(Duration::from_secs(24 * 3600));

pub(super) fn lower(
    Located { value: mut keys, origin }: Located<document::Rollout>,
    problems: &mut Findings,
) -> Option<Located<Rollout>> {
    let remedy = "name the nodes that share the limit, such as `workers`";
    let pool = take(&mut keys.pool).required("pool", &origin, remedy, problems);
    if let Some(pool) = pool.as_ref().filter(|pool| !is_dns_label(pool)) {
        let remedy = "use up to 63 lower-case letters, digits and dashes, with no dash at either end";
        problems.error(&pool.origin, format!("{:?} cannot name a pool", pool.value), remedy);
    }
    let remedy = "give the credential that deploy/rollout-rbac.yaml makes, as `{file: PATH}`";
    let kubeconfig = take(&mut keys.kubeconfig).required("kubeconfig", &origin, remedy, problems);
    let (every, drain) = (every(&mut keys, problems), drain(&mut keys, problems));
    let value = Rollout {
        pool: pool?.value,
        config: String::new(),
        secrets: None,
        every,
        max_unavailable: keys.max_unavailable.value().unwrap_or(Limit::Count(1)),
        kubeconfig: kubeconfig?.value,
        drain,
    };
    Some(Located { value, origin })
}

/// Control planes change one at a time, whatever the config says. `section` is the place of `controlPlane`.
pub(super) fn of_control_plane(
    keys: Option<Located<document::Rollout>>,
    section: &Origin,
    problems: &mut Findings,
) -> Option<Located<Rollout>> {
    let (mut keys, origin) = keys.map_or((Default::default(), section.clone()), |keys| (keys.value, keys.origin));
    let cause = "control planes change one at a time, in a pool of their own, so that etcd keeps its quorum";
    let pool = take(&mut keys.pool).located().filter(|pool| pool.value != CONTROL_PLANE_POOL);
    let limit = take(&mut keys.max_unavailable).located().filter(|limit| limit.value != Limit::Count(1));
    for origin in pool.map(|pool| pool.origin).into_iter().chain(limit.map(|limit| limit.origin)) {
        problems.error(&origin, cause, "remove this key");
    }
    let on_demand = Drain { grace_period: None, timeout: DRAIN_TIMEOUT, taint: None, is_on_demand: true };
    let value = Rollout {
        pool: CONTROL_PLANE_POOL.into(),
        config: String::new(),
        secrets: None,
        every: every(&mut keys, problems).or(Some(CONTROL_PLANE_PERIOD)),
        max_unavailable: Limit::Count(1),
        drain: drain(&mut keys, problems).or(Some(on_demand)),
        kubeconfig: keys.kubeconfig.value().unwrap_or(Source::File(NodePath::fixed(ADMIN_KUBECONFIG))),
    };
    Some(Located { value, origin })
}

fn every(keys: &mut document::Rollout, problems: &mut Findings) -> Option<GoDuration> {
    let every = take(&mut keys.every).located()?;
    if every.0 < SHORTEST_PERIOD {
        problems.error(&every.origin, "this is too short for a timer", "give a period such as 10m");
    }
    Some(every.value)
}

fn drain(keys: &mut document::Rollout, problems: &mut Findings) -> Option<Drain> {
    let drain = take(&mut keys.drain).value()?;
    let timeout = drain.timeout.located().map_or(DRAIN_TIMEOUT, |timeout| nonzero_timeout(timeout, problems));
    let taint = drain.taint.located();
    if let Some(taint) = taint.as_ref().filter(|taint| taint.effect == "NoExecute") {
        problems.error(&taint.origin, "NoExecute ends pods whatever their disruption budgets say", "use NoSchedule");
    }
    let (grace_period, taint) = (drain.grace_period.value(), taint.map(|taint| taint.value));
    Some(Drain { grace_period, timeout, taint, is_on_demand: false })
}

pub(super) fn refuse_public_kubeconfig(settings: &Settings, problems: &mut Findings) {
    let Some(Source::File(path)) = settings.rollout.as_ref().map(|rollout| &rollout.kubeconfig) else { return };
    for entry in settings.files.iter().filter(|entry| entry.path == *path && !entry.file.content.is_secret()) {
        problems.error(&entry.origin, "this is the credential of `rollout.kubeconfig`", "add `secret: true`");
    }
}

fn is_dns_label(text: &str) -> bool {
    let fits = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    (1..=63).contains(&text.len()) && text.chars().all(fits) && !text.starts_with('-') && !text.ends_with('-')
}
