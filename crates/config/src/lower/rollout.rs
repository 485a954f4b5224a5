//! The `rollout` key.

use std::time::Duration;

use nodeup_plan::{Drain, Limit, Rollout, Source};
use nodeup_render::settings::Settings;
use nodeup_types::{GoDuration, Located};

use super::checks::nonzero_timeout;
use crate::document;
use crate::findings::Findings;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const DRAIN_TIMEOUT: GoDuration = GoDuration(Duration::from_secs(600));

pub(super) fn lower(
    Located { value: keys, origin }: Located<document::Rollout>,
    problems: &mut Findings,
) -> Option<Located<Rollout>> {
    let pool = keys.pool.required("pool", &origin, "name the nodes that share the limit, such as `workers`", problems);
    if let Some(pool) = pool.as_ref().filter(|pool| !is_dns_label(pool)) {
        let remedy = "use up to 63 lower-case letters, digits and dashes, with no dash at either end";
        problems.error(&pool.origin, format!("{:?} cannot name a pool", pool.value), remedy);
    }
    let remedy = "give the credential that deploy/rollout-rbac.yaml makes, as `{file: PATH}`";
    let kubeconfig = keys.kubeconfig.required("kubeconfig", &origin, remedy, problems);
    let every = keys.every.located();
    if let Some(every) = every.as_ref().filter(|every| every.0 < SHORTEST_PERIOD) {
        problems.error(&every.origin, "this is too short for a timer", "give a period such as 10m");
    }
    let drain = keys.drain.value().map(|drain| {
        let timeout = drain.timeout.located().map_or(DRAIN_TIMEOUT, |timeout| nonzero_timeout(timeout, problems));
        let taint = drain.taint.located();
        if let Some(taint) = taint.as_ref().filter(|taint| taint.effect == "NoExecute") {
            problems.error(
                &taint.origin,
                "NoExecute ends pods whatever their disruption budgets say",
                "use NoSchedule",
            );
        }
        Drain { grace_period: drain.grace_period.value(), timeout, taint: taint.map(|taint| taint.value) }
    });
    let value = Rollout {
        pool: pool?.value,
        config: String::new(),
        secrets: None,
        every: every.map(|every| every.value),
        max_unavailable: keys.max_unavailable.value().unwrap_or(Limit::Count(1)),
        kubeconfig: kubeconfig?.value,
        drain,
    };
    Some(Located { value, origin })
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
