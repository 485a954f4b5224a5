//! A node's part in a rollout: the pool's label, the gate, and the timer that runs the agent again.

use nodeup_plan::{Gate, POOL_LABEL, Rollout, TIMER, Unit, UnitSource, Wanted};
use nodeup_types::{NodePath, UnitName};

use crate::hooks::script_file;
use crate::renderer::{AGENT_UNIT, BANNER, Renderer};

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let Some(rollout) = &renderer.settings.rollout else { return };
    if let Some(label) = renderer.settings.node.labels.iter().find(|label| label.0 == POOL_LABEL) {
        renderer.problems.error(&label.origin, "nodeup sets this label from `rollout.pool`", "remove it");
    }
    // After a reboot, only the unit would uncordon the node.
    let reboots = rollout.reboots && !renderer.facts.lacks_agent_unit;
    if reboots != rollout.reboots {
        let cause = format!("this machine has no {AGENT_UNIT}, so it does not reboot in its turn");
        renderer.problems.warn(&rollout.origin, cause, "run `nodeup install` with this config");
    }
    renderer.plan.rollout = Some(Rollout { reboots, ..rollout.value.clone() });
    if let Some(script) = &renderer.settings.gate {
        let file = script_file(script, renderer.problems);
        if renderer.plan.files.insert(NodePath::fixed(Gate::PATH), file).is_some() {
            renderer.problems.error(
                &script.origin,
                format!("`files` has {}, which this writes", Gate::PATH),
                "move it",
            );
        }
    }
    let Some(every) = rollout.every else { return };
    let unit = renderer.settings.agent_unit.unwrap_or(AGENT_UNIT);
    // The delay is 0.75 to 1.25 times the period, so that nodes that booted together drift apart.
    let (least, spread) = (every.0.as_millis() * 3 / 4, every.0.as_millis() / 2);
    let text = format!(
        "{BANNER}[Unit]\nDescription=Look for a changed node config about every {every}\n\n\
         [Timer]\nUnit={unit}\nOnActiveSec={least}ms\nOnUnitInactiveSec={least}ms\nRandomizedDelaySec={spread}ms\n\
         AccuracySec=1s\n\n[Install]\nWantedBy=timers.target\n"
    );
    let lacks_unit = renderer.facts.lacks_agent_unit;
    if lacks_unit {
        let purpose =
            if renderer.settings.control_plane.is_some() { "renews its certificates" } else { "reads the config" };
        let cause = format!("this machine has no {AGENT_UNIT}, so no timer {purpose}");
        renderer.problems.warn(&rollout.origin, cause, "run `nodeup install` with this config");
    }
    let timer = Unit::new(UnitSource::Text(text), if lacks_unit { Wanted::Defined } else { Wanted::Running });
    if renderer.plan.units.insert(UnitName::fixed(TIMER), timer).is_some() {
        renderer.problems.error(
            &rollout.origin,
            format!("a hook is named {TIMER}, which this writes"),
            "rename the hook",
        );
    }
}
