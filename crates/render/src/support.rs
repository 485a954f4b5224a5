//! What `releases.toml` says: the default releases, and how long each line is supported.

use std::sync::LazyLock;

use nodeup_plan::Facts;
use nodeup_types::Version;
use time::{Date, Month};
use toml_edit::{DocumentMut, Item};

use crate::release::Component;

static RELEASES: LazyLock<DocumentMut> = LazyLock::new(|| include_str!("releases.toml").parse().unwrap_or_default());

impl Component {
    pub fn default_version(self) -> Option<Version> {
        self.entry("default")?.as_str()?.parse().ok()
    }

    /// The version that is meant where a config depends on one and does not name it. It is the same in every
    /// release of nodeup.
    pub fn assumed_version(self) -> Option<Version> {
        self.entry("assumed")?.as_str()?.parse().ok()
    }

    /// The last day of support for this version's line. A line older than all that are listed has the oldest one's.
    pub fn end_of_life(self, version: &Version) -> Option<Date> {
        let lines = self.entry("end-of-life")?.as_table()?.iter();
        let (_, day) = lines
            .filter_map(|(line, day)| Some((format!("{line}.0").parse::<Version>().ok()?.line(), day)))
            .find(|(line, _)| *line >= version.line())?;
        let day = day.as_datetime()?.date?;
        Date::from_calendar_date(day.year.into(), Month::try_from(day.month).ok()?, day.day).ok()
    }

    fn entry(self, key: &str) -> Option<&'static Item> {
        RELEASES.get(self.name())?.get(key)
    }
}

/// The sandbox image of a config that names none. A node keeps the tag that it has, since its mirror may have no
/// other. An image of another repository was a config's choice, and goes with that config.
pub(crate) fn default_sandbox_image(facts: &Facts) -> &str {
    let default = RELEASES.get("sandbox-image").and_then(Item::as_str).unwrap_or_default();
    let repository = |image: &str| image.rsplit_once(':').map(|(repository, _)| repository.to_owned());
    facts.sandbox_image.as_deref().filter(|kept| repository(kept) == repository(default)).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_of_the_file_can_be_read() {
        for component in Component::ALL {
            assert_eq!(component.default_version().is_some(), component != Component::Kubelet);
            assert_eq!(component.assumed_version().is_some(), component.entry("assumed").is_some());
            // A line that is out of order would get the date of another.
            for (line, day) in component.entry("end-of-life").and_then(Item::as_table).into_iter().flatten() {
                let found = component.end_of_life(&format!("{line}.7").parse().unwrap());
                assert_eq!(found.unwrap().to_string(), day.to_string().trim());
            }
        }
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 0, 3)).unwrap().to_string(), "2026-06-19");
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 999, 0)), None);
    }
}
