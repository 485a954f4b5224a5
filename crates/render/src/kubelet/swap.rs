//! The kubelet exits on a machine that swaps, unless it is told not to.

use nodeup_plan::Plan;
use nodeup_types::{Invalid, NodePath, Origin, Severity, UNIT_DIRECTORY};
use serde_json::{Map, Value};

use super::effective::EffectiveConfig;
use crate::renderer::{Renderer, file_with_banner};

const FAILS: &str = "failSwapOn";

pub(super) fn render(renderer: &mut Renderer<'_>, config: &mut Map<String, Value>, effective: &EffectiveConfig) {
    let settings = renderer.settings;
    let behavior = config.get("memorySwap").and_then(|swap| swap["swapBehavior"].as_str());
    let pods_swap = matches!(behavior, Some("LimitedSwap" | "UnlimitedSwap"));
    if settings.node.swap.as_ref().map_or(pods_swap, |swap| swap.value) {
        config.entry(FAILS).or_insert(false.into());
    }
    let stated = effective.fields.get(FAILS).and_then(|field| field.boolean());
    let fails = stated.or_else(|| config.get(FAILS)?.as_bool()).unwrap_or(true);
    match &settings.node.swap {
        Some(swap) if swap.value && fails => {
            renderer.problems.error(
                &swap.origin,
                "the kubelet is also told to fail if swap is on",
                "remove failSwapOn",
            );
        }
        Some(swap) if !swap.value && pods_swap => {
            renderer.problems.error(&swap.origin, "memorySwap gives pods the swap that this turns off", "keep one");
        }
        Some(swap) if !swap.value => disable_swap(&mut renderer.plan),
        Some(_) => {}
        None if fails && renderer.facts.swap_on => {
            // A hook may turn it off, and a drop-in may allow it.
            let is_certain = settings.hooks.is_empty() && effective.is_complete;
            let remedy = "write `false` to turn it off, or `true` to run with it";
            let invalid = Invalid::new("this machine has swap on, so the kubelet would exit", remedy);
            let severity = if is_certain { Severity::Error } else { Severity::Warning };
            renderer.problems.add(severity, &Origin::key("node.swap"), invalid);
        }
        None => {}
    }
}

/// Besides `/etc/fstab`, swap comes from units and from generators such as zram's. Most of them are wanted by
/// `swap.target`, which is masked. The drop-in stops those that another target wants.
fn disable_swap(plan: &mut Plan) {
    let units = NodePath::fixed(UNIT_DIRECTORY);
    plan.disables_swap = true;
    plan.links.insert(units.join("swap.target"), NodePath::fixed("/dev/null"));
    plan.files.insert(units.join("swap.d/nodeup.conf"), file_with_banner("[Unit]\nConditionPathExists=!/\n"));
}
