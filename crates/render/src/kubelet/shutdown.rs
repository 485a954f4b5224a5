//! Lets the kubelet hold up a shutdown for as long as its pods are promised.

use nodeup_plan::File;
use nodeup_types::NodePath;
use serde_json::{Map, Value};

use crate::renderer::{BANNER, Renderer};
use crate::schema::seconds;

/// The kubelet writes a 99-kubelet.conf, and gives up when a later file, such as that of unattended-upgrades, wins.
const DROP_IN: &str = "/etc/systemd/logind.conf.d/zz-nodeup.conf";

/// The kubelet has logind read this again if it finds the limit too low.
pub(super) fn render(renderer: &mut Renderer<'_>, config: &Map<String, Value>) {
    let steps = config.get("shutdownGracePeriodByPodPriority").and_then(Value::as_array).into_iter().flatten();
    let by_priority: f64 = steps.filter_map(|step| step["shutdownGracePeriodSeconds"].as_f64()).sum();
    let whole = config.get("shutdownGracePeriod").and_then(|period| seconds(period.as_str()?)).unwrap_or_default();
    let delay = whole.max(by_priority).ceil();
    if delay > 0.0 {
        let text = format!("{BANNER}[Login]\nInhibitDelayMaxSec={delay}\n");
        renderer.plan.files.insert(NodePath::fixed(DROP_IN), File::text(text));
    }
}
