//! Generated configs, drop-ins and flags, whose verdicts are compared with the real kubelet's both ways.
//!
//! A seed shuffles the values of `kubelet_values.yaml`, which are then added one by one to a config that grows. A
//! value that nodeup objects to is shown to the kubelet with the config so far, and left out. The others are shown
//! to it together, before any of them is replaced.

use std::collections::BTreeMap;

use nodeup_types::Severity;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::case::{self, Case};
use crate::comparison::validate;
use crate::kubelet_process::{Kubelet, Stage};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Values {
    config: BTreeMap<String, Vec<Value>>,
    flags: BTreeMap<String, Vec<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Config,
    DropIn,
    Flag,
}

#[derive(Clone, Debug)]
struct Setting {
    place: Place,
    /// A flag, or a field such as `logging/format`.
    name: String,
    value: Value,
}

/// What nodeup says that the kubelet will do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Prediction {
    Runs,
    Exits,
    /// It warns that the kubelet may exit, or refuses the config for the pods' sake.
    Either,
}

/// SplitMix64, so that a seed gives the same configs with any version of any crate.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }
}

fn shuffled(random: &mut Random) -> Vec<Setting> {
    let values: Values = serde_saphyr::from_str(include_str!("kubelet_values.yaml")).unwrap();
    let mut settings = Vec::new();
    for (is_flag, table) in [(false, values.config), (true, values.flags)] {
        for (name, value) in table.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value))) {
            let place =
                if is_flag { Place::Flag } else { [Place::DropIn, Place::Config, Place::Config][random.below(3)] };
            settings
                .insert(random.below(settings.len() + 1), Setting { place, name: name.clone(), value: value.clone() });
        }
    }
    settings
}

#[derive(Default)]
struct Tally {
    ran: usize,
    exited: usize,
    either: usize,
    disagreements: Vec<String>,
}

struct Trial {
    kubelet: Kubelet,
    tally: Tally,
}

impl Trial {
    fn case(&self, settings: &[Setting]) -> Case {
        let (mut config, mut drop_in, mut flags) = (json!({}), json!({}), json!({}));
        for Setting { place, name, value } in settings {
            let table = match place {
                Place::Config => &mut config,
                Place::DropIn => &mut drop_in,
                Place::Flag => &mut flags,
            };
            *name.split('/').fold(table, |table, key| &mut table[key]) = value.clone();
        }
        let drop_ins = Vec::from_iter((drop_in != json!({})).then_some(drop_in));
        let (kubelet, cgroup_v1) = (Some(self.kubelet.version.to_string()), self.kubelet.cgroup_v1);
        Case { kubelet, cgroup_v1, config, drop_ins, flags, ..Case::default() }
    }

    fn prediction(&self, settings: &[Setting]) -> Prediction {
        let case = self.case(settings);
        let (_, problems) = case::render_for(&case.settings(), &case.facts());
        let is_for_pods = |cause: &str| cause.starts_with("no pod can");
        if problems.iter().any(|problem| problem.severity == Severity::Error && !is_for_pods(&problem.cause)) {
            Prediction::Exits
        } else if problems.iter().any(|problem| is_for_pods(&problem.cause) || problem.cause.contains("exit")) {
            Prediction::Either
        } else {
            Prediction::Runs
        }
    }

    /// Returns the kubelet's log if it does not do what nodeup predicts.
    fn disagreement(&self, settings: &[Setting], prediction: Prediction) -> Option<String> {
        let (runs, log) = self.kubelet.run(&self.case(settings), Stage::Running, "");
        (runs != (prediction == Prediction::Runs)).then_some(log)
    }

    /// Returns a smallest set of settings on which nodeup and the kubelet disagree, which is empty if they agree.
    fn compare(&mut self, settings: &[Setting]) -> Vec<Setting> {
        let prediction = self.prediction(settings);
        let count = match prediction {
            Prediction::Runs => &mut self.tally.ran,
            Prediction::Exits => &mut self.tally.exited,
            Prediction::Either => &mut self.tally.either,
        };
        *count += 1;
        if prediction == Prediction::Either {
            return Vec::new();
        }
        let Some(mut log) = self.disagreement(settings, prediction) else { return Vec::new() };
        let (mut fewest, mut step) = (settings.to_vec(), settings.len());
        while step > 1 {
            step = step.div_ceil(2);
            for start in (0..fewest.len()).step_by(step).rev() {
                let fewer = [&fewest[..start], &fewest[fewest.len().min(start + step)..]].concat();
                if self.prediction(&fewer) == prediction
                    && let Some(other) = self.disagreement(&fewer, prediction)
                {
                    (fewest, log) = (fewer, other);
                }
            }
        }
        let case = self.case(&fewest);
        let (config, drop_ins, flags) = (&case.config, json!(case.drop_ins), &case.flags);
        let cause = log.lines().find(|line| line.starts_with("panic")).or(log.lines().last()).unwrap_or("it runs");
        let (verdict, messages) = validate(&case);
        let text = format!(
            "config: {config}, drop_ins: {drop_ins}, flags: {flags}\n  nodeup: {verdict:?} {messages}\n  kubelet: {cause:.400}"
        );
        println!("{text}");
        self.tally.disagreements.push(text);
        fewest
    }

    /// Leaves the config without the settings that the kubelet exits on.
    fn compare_accepted(&mut self, config: &mut Vec<Setting>) {
        while let Some(culprit) = self.compare(config).pop() {
            config.retain(|setting| !setting.conflicts_with(&culprit));
            if self.prediction(config) != Prediction::Runs {
                config.clear();
            }
        }
    }
}

impl Setting {
    /// nodeup refuses a bad value even if it is overridden and the kubelet never sees it, so each field is set only
    /// once.
    fn conflicts_with(&self, other: &Self) -> bool {
        let is_within = |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
        self.name == other.name || is_within(&self.name, &other.name) || is_within(&other.name, &self.name)
    }
}

/// `NODEUP_SEED` chooses other configs.
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_kubelet_agrees_on_generated_configs() {
    let seed = std::env::var("NODEUP_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut trial) = (Random(seed), Trial { kubelet: Kubelet::boot(), tally: Tally::default() });
    let (mut config, mut unseen) = (Vec::<Setting>::new(), Vec::<Setting>::new());
    for setting in shuffled(&mut random) {
        if unseen.iter().any(|other| other.conflicts_with(&setting)) {
            trial.compare_accepted(&mut config);
            unseen.clear();
            let thinned: Vec<_> = config.iter().filter(|_| random.below(3) > 0).cloned().collect();
            config = if trial.prediction(&thinned) == Prediction::Runs { thinned } else { config };
        }
        let others = config.iter().filter(|other| !other.conflicts_with(&setting));
        let grown: Vec<_> = others.chain([&setting]).cloned().collect();
        if trial.prediction(&grown) == Prediction::Runs {
            config = grown;
            unseen.push(setting);
        } else if trial.prediction(std::slice::from_ref(&setting)) == Prediction::Runs {
            trial.compare(&grown);
            trial.compare(&[setting]);
        } else {
            // It is tried by itself, since a flag of the config might override it.
            trial.compare(&[setting]);
        }
    }
    trial.compare_accepted(&mut config);

    let Tally { ran, exited, either, disagreements } = &trial.tally;
    let version = &trial.kubelet.version;
    println!("kubelet {version}, seed {seed}: {ran} accepted, {exited} refused, {either} left to a warning or to pods");
    assert!(*ran > 20 && *exited > 100, "too few configs were compared");
    // These are told by the words of a message and never shown to the kubelet. They are about 3% of all.
    assert!(either * 10 <= ran + exited + either, "{either} configs, more than a tenth, were not compared");
    assert!(disagreements.is_empty(), "seed {seed}:\n{}", disagreements.join("\n"));
}
