//! Lets the kubelet delay a shutdown for as long as the grace period of its pods.

use serde_json::{Map, Value};

use crate::renderer::{Renderer, file_with_banner};
use crate::schema::seconds;

/// This must sort last. The kubelet's own 99-kubelet.conf loses to later files, such as that of unattended-upgrades.
pub const LOGIND_DROP_IN: &str = "/etc/systemd/logind.conf.d/zz-nodeup.conf";

/// No restart is needed, because the kubelet makes logind reload its config if it finds the limit too low.
pub(super) fn render(renderer: &mut Renderer<'_>, config: &Map<String, Value>) {
    let steps = config.get("shutdownGracePeriodByPodPriority").and_then(Value::as_array).into_iter().flatten();
    let by_priority: f64 = steps.filter_map(|step| step["shutdownGracePeriodSeconds"].as_f64()).sum();
    let whole = config.get("shutdownGracePeriod").and_then(|period| seconds(period.as_str()?)).unwrap_or_default();
    let delay = whole.max(by_priority).ceil();
    if delay > 0.0 {
        renderer.file(LOGIND_DROP_IN, file_with_banner(&format!("[Login]\nInhibitDelayMaxSec={delay}\n")));
    }
}
