use std::str::FromStr;

use derive_more::Display;

use crate::Invalid;

/// A release, such as 1.34.3 or 2.2.0-rc.1.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub struct Version(semver::Version);

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    /// The release line: major and minor.
    pub fn line(&self) -> (u64, u64) {
        (self.0.major, self.0.minor)
    }

    /// The first version in a program's output, without any vendor's suffix (`1.7.24~ds1`, `v1.34.3-eks-1`).
    pub fn find_in(text: &str) -> Option<Self> {
        text.split_whitespace().find_map(|word| {
            let word = word.strip_prefix('v').unwrap_or(word);
            word.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?.parse().ok()
        })
    }

    /// The version in an image's tag, such as `registry.test:5000/etcd:3.5.21-0@sha256:…`.
    pub fn of_image(image: &str) -> Option<Self> {
        Self::find_in(image.split('@').next()?.rsplit(':').next()?)
    }
}

impl FromStr for Version {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let bare = text.strip_prefix('v').unwrap_or(text);
        semver::Version::parse(bare).map(Self).map_err(|_| {
            if semver::Version::parse(&format!("{bare}.0")).is_ok() {
                let cause = format!("`{text}` has no patch number, so it names no one release");
                Invalid::new(cause, format!("write all three numbers, such as {bare}.0"))
            } else {
                Invalid::new(format!("`{text}` is not a version"), "write three numbers, such as 1.34.3")
            }
        })
    }
}

crate::serde_as_text!(Version);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_version_in_what_programs_print() {
        for (text, version) in [
            ("containerd github.com/containerd/containerd 1.7.24~ds1 1.7.24~ds1-6", "1.7.24"),
            ("containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7", "2.1.4"),
            ("runc version 1.3.6+ds1\nspec: 1.2.1", "1.3.6"),
            ("v1.34.3-eks-a1b2", "1.34.3"),
        ] {
            assert_eq!(Version::find_in(text).unwrap().to_string(), version);
        }
    }

    #[test]
    fn a_version_needs_its_patch_number() {
        assert_eq!("v1.34.3".parse(), Ok(Version::new(1, 34, 3)));
        assert!("1.30".parse::<Version>().unwrap_err().remedy.contains("1.30.0"));
    }
}
