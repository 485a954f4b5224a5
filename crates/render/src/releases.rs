//! What `releases.toml` says: the default releases, and how long each line is supported.

use std::sync::LazyLock;

use nodeup_plan::Facts;
use nodeup_types::Version;
use time::{Date, Month};
use toml_edit::{DocumentMut, Item};

static RELEASES: LazyLock<DocumentMut> = LazyLock::new(|| include_str!("releases.toml").parse().unwrap_or_default());

/// Reads the version under `key` in a component's table.
pub(crate) fn version(component: &str, key: &str) -> Option<Version> {
    entry(component, key)?.as_str()?.parse().ok()
}

pub(crate) fn end_of_life(component: &str, version: &Version) -> Option<Date> {
    let lines = entry(component, "end-of-life")?.as_table()?.iter();
    let (_, day) = lines
        .filter_map(|(line, day)| Some((format!("{line}.0").parse::<Version>().ok()?.line(), day)))
        .find(|(line, _)| *line >= version.line())?;
    let day = day.as_datetime()?.date?;
    Date::from_calendar_date(day.year.into(), Month::try_from(day.month).ok()?, day.day).ok()
}

fn entry(component: &str, key: &str) -> Option<&'static Item> {
    RELEASES.get(component)?.get(key)
}

/// Returns the sandbox image for a config that names none. A node keeps the tag that it has, since its mirror may have
/// no other. It does not keep an image of another repository, which an earlier config must have chosen.
pub(crate) fn default_sandbox_image(facts: &Facts) -> &str {
    let default = RELEASES.get("sandbox-image").and_then(Item::as_str).unwrap_or_default();
    let repository = |image: &str| image.rsplit_once(':').map(|(repository, _)| repository.to_owned());
    facts.sandbox_image.as_deref().filter(|kept| repository(kept) == repository(default)).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Component;

    #[test]
    fn every_entry_of_the_file_can_be_read() {
        for component in Component::ALL {
            assert_eq!(component.default_version().is_some(), component != Component::Kubelet);
            assert_eq!(component.assumed_version().is_some(), entry(component.name(), "assumed").is_some());
            // A line that is out of order would get the date of another.
            for (line, day) in entry(component.name(), "end-of-life").and_then(Item::as_table).into_iter().flatten() {
                let found = component.end_of_life(&format!("{line}.7").parse().unwrap());
                assert_eq!(found.unwrap().to_string(), day.to_string().trim());
            }
        }
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 0, 3)).unwrap().to_string(), "2026-06-19");
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 999, 0)), None);
    }
}
