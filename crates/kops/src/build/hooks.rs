//! Hooks. As in kOps, a failing hook does not stop the node, so a problem with one is only a warning.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{File, HOSTS_DIRECTORY, Unit, UnitFile, UnitSource, Wanted};
use nodeup_render::parts::{
    CONTAINERD_UNIT, KUBELET_UNIT, check_unit, container_secret, full_image_name, move_secrets,
};
use nodeup_render::quote::expanding_exec_argument;
use nodeup_types::{Located, NodePath, Problems, UnitName};

use super::builder::Builder;
use crate::agent::AGENT_UNIT;
use crate::node::{Container, Hook};

const CTR: &str = "/usr/bin/ctr";
const MOUNTS: [(&str, &str, &str); 3] = [
    ("/", "/rootfs", "rslave"),
    ("/var/run/dbus", "/var/run/dbus", "rprivate"),
    ("/run/systemd", "/run/systemd", "rprivate"),
];
/// These wait for the agent, or for the script that started it.
const AFTER_THE_AGENT: [&str; 5] =
    [AGENT_UNIT, "cloud-final.service", "cloud-init.target", "graphical.target", "multi-user.target"];
const BEFORE_THE_KUBELET: [&str; 4] = [CONTAINERD_UNIT, "docker.service", "network.target", "network-online.target"];

#[derive(Default)]
struct Order {
    /// For each unit, those that are ordered directly after it, and directly before it.
    later: BTreeMap<String, BTreeSet<String>>,
    earlier: BTreeMap<String, BTreeSet<String>>,
    /// The units that are ordered, directly or not, before a unit that is neither a hook nor the kubelet.
    before_other_units: BTreeSet<String>,
}

pub(super) fn build(builder: &mut Builder<'_>) {
    let hooks = named(builder);
    let mut order = Order::of(&hooks);
    for (unit_name, (name, hook)) in &hooks {
        let Some(unit) = unit(builder, (unit_name, name), hook, &mut order, &hooks) else { continue };
        let replaced = builder.plan.units.insert(unit_name.clone(), unit);
        if unit_name.as_str() == AGENT_UNIT || replaced.is_some_and(|own| matches!(own.source, UnitSource::Text(_))) {
            let remedy = "rename the hook; to change that unit, give it a drop-in with fileAssets";
            builder.problems.error(&hook.origin, format!("nodeup writes {unit_name} itself"), remedy);
        }
    }
}

/// The hooks by their units, each with its name as the config has it.
type Hooks<'a> = BTreeMap<UnitName, (String, &'a Located<Hook>)>;

/// The instance group's hooks come first, and the first hook of each name wins.
fn named<'a>(builder: &mut Builder<'a>) -> Hooks<'a> {
    let mut hooks = Hooks::new();
    for (list, listed) in builder.node.hooks.iter().enumerate() {
        for (index, hook) in listed.iter().enumerate() {
            let name = match hook.name.as_str() {
                "" => format!("kops-hook-{index}{}", if list == 0 { "-ig" } else { "" }),
                name => name.to_owned(),
            };
            if let Some(unit) = builder.or_warn(&hook.origin, "skipped", UnitName::or_service(&name)) {
                hooks.entry(unit).or_insert((name, hook));
            }
        }
    }
    hooks
}

fn unit(
    builder: &mut Builder<'_>,
    (unit, name): (&UnitName, &str),
    hook: &Located<Hook>,
    order: &mut Order,
    hooks: &Hooks<'_>,
) -> Option<Unit> {
    if hook.is_enabled == Some(false) {
        return Some(Unit::new(UnitSource::Os(None), Wanted::Disabled));
    }
    if hook.container.as_ref().map_or(hook.manifest.is_empty(), |container| container.image.trim().is_empty()) {
        builder.problems.warn(&hook.origin, "skipped: this hook has nothing to run", "give it a manifest or an image");
        return None;
    }
    if let Some(entry) = hook.requires.iter().chain(&hook.before).find(|entry| entry.contains(char::is_control)) {
        builder.problems.error(&entry.origin, "a unit's name holds a control character", "remove it");
    }
    let lines = |key: &str, units: &[Located<String>]| {
        units.iter().map(|unit| format!("{key}={}\n", unit.value)).collect::<String>()
    };
    // These are the bytes that kOps writes, so that a take-over does not restart a hook that has not changed.
    let mut head = format!(
        "[Unit]\nDescription=Kops Hook {name}\n{}{}",
        lines("Requires", &hook.requires),
        lines("Before", &hook.before)
    );
    let mut required: Vec<&str> = hook.requires.iter().flat_map(|entry| entry.split_whitespace()).collect();
    if hook.container.is_some() {
        head += &format!("Requires={}\n", CONTAINERD_UNIT);
        required.push(CONTAINERD_UNIT);
    }
    for earlier in required {
        if !hook.is_raw && order.try_add(earlier, unit, hooks) {
            head += &format!("After={earlier}\n");
        }
    }
    let mut text = match &hook.container {
        _ if hook.is_raw => hook.manifest.value.clone(),
        None => format!("{head}\n[Service]\n{}", hook.manifest.value),
        Some(container) => {
            let variables = variables(builder, hook, unit, container);
            format!(
                "{head}\n[Service]\n{}\n[Install]\nWantedBy=multi-user.target\n",
                service(name, container, &variables)
            )
        }
    };
    if hook.is_raw || hook.container.is_none() {
        let mut found = Problems::default();
        check_unit(unit, &text, &hook.manifest, &mut found);
        found.iter().cloned().for_each(|found| builder.problems.warn(&found.origin, found.cause, found.remedy));
        if let (without_secrets, Some(file)) = move_secrets(&text, &secrets_path(unit)) {
            builder.file(secrets_path(unit), file);
            text = without_secrets;
        }
    }
    // A template cannot be started, and a new containerd is no reason to run a container again.
    let wanted = if unit.is_template() { Wanted::Defined } else { Wanted::Running };
    Some(Unit { indifferent_to: vec![NodePath::fixed(CTR)], ..Unit::new(UnitSource::Text(text), wanted) })
}

fn secrets_path(unit: &UnitName) -> NodePath {
    NodePath::fixed("/etc/sysconfig/kops-hooks").join(unit.as_str())
}

/// Returns the arguments of `ctr run` that set the container's variables. Secret ones go into a file.
fn variables(builder: &mut Builder<'_>, hook: &Located<Hook>, unit: &UnitName, container: &Container) -> Vec<String> {
    let (mut arguments, mut secrets) = (Vec::new(), String::new());
    for (name, value) in &container.environment {
        match container_secret(name, value) {
            Some(Ok(line)) => secrets += &line,
            unfit => {
                // This is only a warning, because a booting node cannot correct its config.
                if let Some(Err(invalid)) = unfit {
                    builder.problems.warn(&hook.origin, invalid.cause + ", and others can read it", invalid.remedy);
                }
                arguments.extend(["--env".into(), format!("{name}={value}")]);
            }
        }
    }
    if !secrets.is_empty() {
        let path = secrets_path(unit);
        builder.file(&path, File::secret(secrets).restarts(unit.clone()));
        arguments.extend(["--env-file".into(), path.to_string()]);
    }
    arguments
}

fn service(name: &str, container: &Container, variables: &[String]) -> String {
    let ctr = |words: &[&str]| {
        let words: Vec<String> = words.iter().map(|word| expanding_exec_argument(word)).collect();
        format!("{CTR} --namespace k8s.io {}\n", words.join(" "))
    };
    let written = container.image.trim();
    let library = if written.contains('/') { "" } else { "docker.io/library/" };
    let image = format!("{library}{written}{}", if written.contains(':') { "" } else { ":latest" });
    // kOps runs the image under a name that may lack the registry or the tag, which no pull resolves.
    let full_name = full_image_name(written).unwrap_or_else(|_| image.clone());
    let mut before = vec![ctr(&["image", "pull", "--hosts-dir", HOSTS_DIRECTORY, &full_name])];
    before.extend((full_name != image).then(|| ctr(&["image", "tag", "--force", &full_name, &image])));
    // A run that was cut short leaves its container behind.
    before.extend([ctr(&["task", "delete", "--force", name]), ctr(&["container", "delete", name])]);

    let mounts = MOUNTS.map(|(from, to, spread)| format!("type=bind,src={from},dst={to},options=rbind:{spread}"));
    let mut run = vec!["run", "--rm"];
    run.extend(mounts.iter().flat_map(|mount| ["--mount", mount]));
    run.extend(["--net-host", "--privileged"]);
    run.extend(variables.iter().map(String::as_str));
    run.extend([&image, name].into_iter().chain(container.command.iter().map(String::as_str)));
    let before: String = before.iter().map(|command| format!("ExecStartPre=-{command}")).collect();
    format!("{before}ExecStart={}Type=oneshot\n", ctr(&run))
}

impl Order {
    fn of(hooks: &Hooks<'_>) -> Self {
        let mut order = Self::default();
        order.add(CONTAINERD_UNIT, KUBELET_UNIT, hooks);
        for (name, (_, hook)) in hooks {
            let (name, written) = (name.as_str(), UnitFile::parse(&hook.manifest));
            let listed = hook.before.iter().flat_map(|entry| entry.split_whitespace());
            listed.for_each(|later| _ = order.add(name, later, hooks));
            written.units("Unit", &["Before"]).iter().for_each(|later| _ = order.add(name, later.as_str(), hooks));
            written.units("Unit", &["After"]).iter().for_each(|earlier| _ = order.add(earlier.as_str(), name, hooks));
        }
        order
    }

    fn add(&mut self, earlier: &str, later: &str, hooks: &Hooks<'_>) -> bool {
        let is_other_unit = later != KUBELET_UNIT && !is_hook(later, hooks);
        let mut waiting = Vec::from_iter((is_other_unit || self.before_other_units.contains(later)).then_some(earlier));
        while let Some(unit) = waiting.pop() {
            if self.before_other_units.insert(unit.into()) {
                waiting.extend(self.earlier.get(unit).into_iter().flatten().map(String::as_str));
            }
        }
        self.earlier.entry(later.into()).or_default().insert(earlier.into());
        self.later.entry(earlier.into()).or_default().insert(later.into())
    }

    /// `Requires=` alone starts both units at once. An order is added only where it cannot close a cycle:
    /// nothing follows the hook but other hooks and the kubelet, and `earlier` is known to follow none of those.
    fn try_add(&mut self, earlier: &str, hook: &UnitName, hooks: &Hooks<'_>) -> bool {
        let is_known = BEFORE_THE_KUBELET.contains(&earlier) || is_hook(earlier, hooks);
        (is_known || !self.later.contains_key(hook.as_str()))
            && !AFTER_THE_AGENT.contains(&earlier)
            && !self.before_other_units.contains(hook.as_str())
            && !self.leads_to(hook.as_str(), earlier)
            && self.add(earlier, hook.as_str(), hooks)
    }

    fn leads_to(&self, first: &str, last: &str) -> bool {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![first]);
        while self.earlier.contains_key(last)
            && let Some(unit) = waiting.pop()
        {
            let later = self.later.get(unit).into_iter().flatten().map(String::as_str);
            waiting.extend(later.filter(|later| seen.insert(*later)));
        }
        first == last || seen.contains(last)
    }
}

fn is_hook(unit: &str, hooks: &Hooks<'_>) -> bool {
    unit.parse().is_ok_and(|unit| hooks.contains_key(&unit))
}
