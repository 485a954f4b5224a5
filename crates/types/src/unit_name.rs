use std::str::FromStr;

use derive_more::Display;

use crate::{Invalid, NodePath};

pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";

const KINDS: [&str; 11] =
    ["service", "socket", "target", "device", "mount", "automount", "swap", "timer", "path", "slice", "scope"];
const LONGEST: usize = 255;

/// The name of a systemd unit, with its suffix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct UnitName(String);

impl UnitName {
    /// The path of its unit file in `/etc/systemd/system`, which is also where a mask goes.
    pub fn path(&self) -> NodePath {
        NodePath::fixed(UNIT_DIRECTORY).join(self.as_str())
    }

    /// For a name that is a constant of this program. It is checked only in debug builds.
    pub fn fixed(name: &'static str) -> Self {
        debug_assert!(name.parse::<Self>().is_ok());
        Self(name.to_owned())
    }

    /// Reads a name as `systemctl` does: one without a unit suffix is a service.
    pub fn or_service(text: &str) -> Result<Self, Invalid> {
        if has_suffix(text) { text.parse() } else { format!("{text}.service").parse() }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without its suffix.
    pub fn stem(&self) -> &str {
        self.0.rsplit_once('.').map_or(&self.0, |(stem, _)| stem)
    }

    /// The suffix, such as `service`.
    pub fn kind(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or_default()
    }

    /// Whether it is a template such as `getty@.service`, which cannot run, rather than an instance of one.
    pub fn is_template(&self) -> bool {
        self.stem().ends_with('@')
    }

    /// The template that an instance comes from.
    pub fn template(&self) -> Option<Self> {
        let (prefix, instance) = self.stem().split_once('@')?;
        (!instance.is_empty()).then(|| Self(format!("{prefix}@.{}", self.kind())))
    }
}

fn has_suffix(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, suffix)| KINDS.contains(&suffix))
}

impl FromStr for UnitName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = Self(text.to_owned());
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ":-_.\\@".contains(letter);
        let (cause, remedy) = if !has_suffix(text) {
            (format!("{text:?} has no unit suffix"), "add one, such as .service")
        } else if let Some(letter) = text.chars().find(|&letter| !is_allowed(letter)) {
            (format!("the unit name {text:?} holds {letter:?}"), "use letters, digits and `-_.:@`")
        } else if name.stem().is_empty() || text.starts_with(['@', '.']) {
            (format!("the unit name {text:?} does not start with a name"), "start it with a letter or a digit")
        } else if text.len() > LONGEST {
            (format!("systemd limits a unit name to {LONGEST} characters"), "shorten it")
        } else {
            return Ok(name);
        };
        Err(Invalid::new(cause, remedy))
    }
}

crate::serde_as_text!(UnitName);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_without_a_unit_suffix_is_a_service() {
        for (text, name) in [("a", "a.service"), ("a.timer", "a.timer"), ("a.v2", "a.v2.service")] {
            assert_eq!(UnitName::or_service(text).unwrap().as_str(), name);
        }
        for text in ["", "a b", "../a", "a\nb", "@a", "ü"] {
            assert!(UnitName::or_service(text).is_err(), "{text:?}");
        }
    }
}
