//! The order in which systemd starts units, as far as their own files give it.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::Definitions;
use nodeup_types::UnitName;

/// For each unit, those that are ordered directly before it.
#[derive(Default)]
pub(crate) struct Order(BTreeMap<UnitName, Vec<UnitName>>);

impl Order {
    pub(crate) fn of(definitions: &Definitions) -> Self {
        let mut order = Self::default();
        for (name, unit) in definitions.iter() {
            order.0.entry(name.clone()).or_default().extend(unit.file.units("Unit", &["After"]));
            for later in unit.file.units("Unit", &["Before"]) {
                order.0.entry(later).or_default().push(name.clone());
            }
        }
        order
    }

    /// These units and all that are ordered before them, however indirectly, less those that are `done`.
    pub(crate) fn up_to(
        &self,
        last: impl IntoIterator<Item = UnitName>,
        done: &BTreeSet<UnitName>,
    ) -> BTreeSet<UnitName> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(last));
        while let Some(name) = pending.pop() {
            if !done.contains(&name) && found.insert(name.clone()) {
                pending.extend(self.0.get(&name).into_iter().flatten().cloned());
            }
        }
        found
    }
}
