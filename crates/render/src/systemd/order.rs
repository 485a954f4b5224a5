//! Ordering cycles. At boot systemd breaks one by dropping a job of its choice, which may be the kubelet's.
//!
//! A cycle is an error only if every unit in it starts at every boot. Otherwise it depends on the machine.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{PULLS_IN, Wanted};
use nodeup_types::{Invalid, Severity, UnitName};

use super::cycles;
use super::source::{Location, Unit};
use crate::renderer::{AGENT_UNIT, CONTAINERD_UNIT, KUBELET_UNIT, Renderer};

const MULTI_USER: &str = "multi-user.target";
const BASIC: &str = "basic.target";
const SYSINIT: &str = "sysinit.target";
const ONLINE: &str = "network-online.target";

/// In each row, a unit starts after the one before it. The agent is not ordered after the kubelet, but waits for it.
const KNOWN_ORDER: [&[&str]; 9] = [
    &["local-fs-pre.target", "local-fs.target", SYSINIT, BASIC, MULTI_USER, "graphical.target"],
    &["swap.target", SYSINIT],
    &["sockets.target", BASIC],
    &["paths.target", BASIC],
    &["network-pre.target", "network.target", ONLINE, "cloud-config.service", "cloud-final.service"],
    &[BASIC, "cloud-config.service"],
    &[MULTI_USER, "cloud-final.service", "cloud-init.target"],
    &["network.target", CONTAINERD_UNIT],
    &[KUBELET_UNIT, AGENT_UNIT],
];
const IN_EVERY_BOOT: [&str; 11] = [
    MULTI_USER,
    BASIC,
    SYSINIT,
    "local-fs.target",
    "swap.target",
    "sockets.target",
    "paths.target",
    "timers.target",
    "network.target",
    CONTAINERD_UNIT,
    AGENT_UNIT,
];
/// The OS's targets that wait for what they want, as any target does unless it drops its default dependencies.
const WAITING_TARGETS: [&str; 9] = [
    MULTI_USER,
    BASIC,
    SYSINIT,
    ONLINE,
    "network.target",
    "sockets.target",
    "paths.target",
    "graphical.target",
    "cloud-init.target",
];
const LOCAL_FILESYSTEMS: [&str; 12] =
    ["", "auto", "none", "bind", "btrfs", "ext2", "ext3", "ext4", "f2fs", "tmpfs", "vfat", "xfs"];
const MAX_NAMED_UNITS: usize = 12;

struct Edge<'a> {
    earlier: usize,
    later: usize,
    /// This is None for an order that exists whatever the config says.
    location: Option<Location<'a>>,
}

#[derive(Default)]
struct Graph<'a> {
    names: Vec<String>,
    numbers: BTreeMap<String, usize>,
    edges: Vec<Edge<'a>>,
    /// Each unit, and one that it starts.
    pulls: BTreeSet<(usize, usize)>,
}

pub(super) fn check(renderer: &mut Renderer<'_>, units: &BTreeMap<&UnitName, Unit<'_>>) {
    let mut graph = Graph::default();
    for pair in KNOWN_ORDER.iter().flat_map(|row| row.windows(2)) {
        graph.order(pair[0], pair[1], None);
    }
    let is_masked = |name: &UnitName| renderer.plan.units.get(name).is_some_and(|unit| unit.wanted == Wanted::Masked);
    let units: Vec<&Unit<'_>> =
        units.values().filter(|unit| !unit.name.is_template() && !is_masked(unit.name)).collect();
    for unit in &units {
        graph.add_written(unit);
        graph.add_implied(unit);
    }
    graph.add_waiting_targets(&units);
    // A cycle is reported at its first edge, so the config's own lines go first, starting with the last one.
    graph.edges.reverse();
    graph
        .edges
        .sort_by_key(|edge| (edge.location.is_none(), edge.location.is_some_and(|location| location.line.is_none())));

    let certain = graph.in_every_boot(&units);
    let is_certain = |edge: &&Edge<'_>| certain.contains(&edge.earlier) && certain.contains(&edge.later);
    let passes: [(Severity, Vec<&Edge<'_>>); 2] = [
        (Severity::Error, graph.edges.iter().filter(is_certain).collect()),
        (Severity::Warning, graph.edges.iter().collect()),
    ];
    for (severity, edges) in passes {
        let pairs: Vec<(usize, usize)> = edges.iter().map(|edge| (edge.later, edge.earlier)).collect();
        let cycles = cycles::find(graph.names.len(), &pairs);
        for (cycle, location) in cycles.iter().filter_map(|cycle| Some((cycle, edges[cycle[0]].location?))) {
            let names: Vec<&str> = cycle.iter().map(|&edge| graph.names[edges[edge].later].as_str()).collect();
            location.report(severity, describe(&names, severity), renderer.problems);
        }
        // The second pass would find the same ones again.
        if !cycles.is_empty() {
            break;
        }
    }
}

/// Each of `names` waits for the next, and the last for the first.
fn describe(names: &[&str], severity: Severity) -> Invalid {
    let mut chain = names[..names.len().min(MAX_NAMED_UNITS)].to_vec();
    chain.extend((names.len() > MAX_NAMED_UNITS).then_some("…"));
    chain.push(names[0]);
    let condition = if severity == Severity::Error { "" } else { " wherever they all start" };
    let cause = format!("these units wait for each other{condition}: {}", chain.join(" after "));
    let remedy = if names.contains(&AGENT_UNIT) {
        "nodeup waits for the kubelet, so order nothing that the kubelet needs after nodeup.service"
    } else if names.contains(&SYSINIT) || names.contains(&BASIC) {
        "a unit starts after basic.target, unless it has DefaultDependencies=no in [Unit]; add that, or drop this order"
    } else if names.contains(&"cloud-final.service") && names.contains(&KUBELET_UNIT) {
        "cloud-init ends after the kubelet has started; for a script, use the stage after-ready"
    } else if names.contains(&"cloud-final.service") {
        "multi-user.target waits for each unit that it wants; give the hook WantedBy=cloud-init.target in [Install]"
    } else if names.contains(&MULTI_USER) {
        "multi-user.target waits for each unit that it wants; order none of these after it"
    } else {
        "drop one of these orders; `requires` also means after, and a container hook runs after containerd"
    };
    Invalid::new(cause, remedy)
}

impl<'a> Graph<'a> {
    fn node(&mut self, name: &str) -> usize {
        *self.numbers.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    fn order(&mut self, earlier: &str, later: &str, location: Option<Location<'a>>) {
        if earlier != later {
            let (earlier, later) = (self.node(earlier), self.node(later));
            self.edges.push(Edge {
                earlier,
                later,
                location: location.filter(|location| location.source.is_from_config()),
            });
        }
    }

    fn pull(&mut self, by: &str, pulled: &str) {
        let pair = (self.node(by), self.node(pulled));
        self.pulls.insert(pair);
    }

    fn add_written(&mut self, unit: &Unit<'a>) {
        let name = unit.name.as_str();
        unit.names("Unit", &["After"]).iter().for_each(|other| self.order(other.value, name, Some(other.location)));
        unit.names("Unit", &["Before"]).iter().for_each(|other| self.order(name, other.value, Some(other.location)));
        let pulled = unit.names("Unit", &PULLS_IN);
        pulled.iter().for_each(|other| self.pull(name, other.value));
        if unit.is_enabled
            && let Some(file) = unit.sources.first()
        {
            let wanted_by = file.file.units("Install", &["WantedBy", "RequiredBy", "UpheldBy"]);
            wanted_by.iter().for_each(|by| self.pull(by.as_str(), name));
            if wanted_by.is_empty() {
                self.pull(MULTI_USER, name);
            }
        }
    }

    /// Adds the orders that systemd implies for this type of unit.
    fn add_implied(&mut self, unit: &Unit<'a>) {
        let Some(file) = unit.file() else { return };
        let (name, location) = (unit.name.as_str(), Some(file.whole()));
        let (after, before, trigger) = match unit.name.kind() {
            "service" => (Some(BASIC), None, None),
            "socket" if unit.boolean("Socket", "Accept") == Some(true) => (Some(SYSINIT), Some("sockets.target"), None),
            "socket" => (Some(SYSINIT), Some("sockets.target"), Some(("Socket", "Service"))),
            "timer" => (Some(SYSINIT), Some("timers.target"), Some(("Timer", "Unit"))),
            "path" => (Some(SYSINIT), Some("paths.target"), Some(("Path", "Unit"))),
            "mount" if is_before_local_fs(unit) => (None, Some("local-fs.target"), None),
            "automount" => (None, Some("local-fs.target"), None),
            _ => (None, None, None),
        };
        if let Some((section, key)) = trigger {
            self.order(name, unit.value(section, key).unwrap_or(&format!("{}.service", unit.name.stem())), location);
        }
        if has_default_dependencies(unit) {
            after.into_iter().for_each(|earlier| self.order(earlier, name, location));
            before.into_iter().for_each(|later| self.order(name, later, location));
        }
    }

    fn add_waiting_targets(&mut self, units: &[&Unit<'a>]) {
        let ordinary = units.iter().filter(|unit| unit.has_file && has_default_dependencies(unit));
        let ordinary: BTreeMap<usize, &Unit<'a>> =
            ordinary.map(|unit| (self.node(unit.name.as_str()), *unit)).collect();
        let mut orders: BTreeSet<(usize, usize)> = self.edges.iter().map(|edge| (edge.earlier, edge.later)).collect();
        // A service is also ordered directly after sysinit.target, not only through basic.target.
        let (basic, sysinit) = (self.node(BASIC), self.node(SYSINIT));
        orders.extend(self.edges.iter().filter(|edge| edge.earlier == basic).map(|edge| (sysinit, edge.later)));
        for &(target, wanted) in &self.pulls {
            let waits = WAITING_TARGETS.contains(&self.names[target].as_str())
                || ordinary.get(&target).is_some_and(|unit| unit.name.kind() == "target");
            // systemd leaves the order out where the opposite one is stated.
            let is_ordered = waits && target != wanted && !orders.contains(&(target, wanted));
            if is_ordered && let Some(unit) = ordinary.get(&wanted) {
                let location = Some(unit.sources[0].whole()).filter(|location| location.source.is_from_config());
                self.edges.push(Edge { earlier: wanted, later: target, location });
                orders.insert((wanted, target));
            }
        }
    }

    fn in_every_boot(&mut self, units: &[&Unit<'a>]) -> BTreeSet<usize> {
        // Any other unit may be missing from the machine.
        let given = units.iter().filter(|unit| unit.has_file).map(|unit| unit.name.as_str());
        let existing: BTreeSet<usize> =
            given.chain([ONLINE, "network-pre.target"]).map(|name| self.node(name)).collect();
        let mut pending: Vec<usize> = IN_EVERY_BOOT.iter().map(|name| self.node(name)).collect();
        let mut started = BTreeSet::new();
        while let Some(node) = pending.pop() {
            if started.insert(node) {
                let pulled = self.pulls.range((node, 0)..(node + 1, 0)).map(|&(_, pulled)| pulled);
                pending.extend(pulled.filter(|pulled| existing.contains(pulled)));
            }
        }
        started
    }
}

fn has_default_dependencies(unit: &Unit<'_>) -> bool {
    unit.boolean("Unit", "DefaultDependencies") != Some(false)
}

fn is_before_local_fs(unit: &Unit<'_>) -> bool {
    let mut options = unit.value("Mount", "Options").unwrap_or_default().split(',');
    let is_part_of_the_os = matches!(unit.name.stem(), "-" | "usr" | "etc")
        || ["proc", "sys", "dev"].contains(&unit.name.stem().split('-').next().unwrap_or_default());
    LOCAL_FILESYSTEMS.contains(&unit.value("Mount", "Type").unwrap_or_default())
        && !is_part_of_the_os
        && !options.any(|option| matches!(option, "nofail" | "_netdev" | "x-initrd.mount") || option.contains("-by="))
}
