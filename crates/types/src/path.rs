use std::borrow::Borrow;
use std::str::FromStr;

use derive_more::Display;

use crate::Invalid;

const NAME_MAX: usize = 255;
const PATH_MAX: usize = 4095;

/// An absolute path on the node, without `.`, `..`, doubled slashes or control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct NodePath(String);

impl NodePath {
    /// Whether the kubelet reads it as a static pod. It skips hidden files.
    pub fn is_manifest(&self) -> bool {
        self.beneath("/etc/kubernetes/manifests") == Some(self.name()) && !self.name().starts_with('.')
    }

    /// For a path that is a constant of this program. It is checked only in debug builds.
    pub fn fixed(path: &'static str) -> Self {
        debug_assert_eq!(path.parse::<Self>().map(|parsed| parsed.0).as_deref(), Ok(path));
        Self(path.to_owned())
    }

    /// Appends relative components. Those that could lead elsewhere (`.`, `..`) are dropped.
    pub fn join(&self, relative: impl AsRef<str>) -> Self {
        let mut path = self.0.trim_end_matches('/').to_owned();
        for name in relative.as_ref().split('/').filter(|name| !matches!(*name, "" | "." | "..")) {
            path.push('/');
            path.push_str(name);
        }
        if path.is_empty() { self.clone() } else { Self(path) }
    }

    /// Returns None for `/`.
    pub fn parent(&self) -> Option<Self> {
        match self.0.rsplit_once('/')? {
            (_, "") => None,
            ("", _) => Some(Self::fixed("/")),
            (parent, _) => Some(Self(parent.to_owned())),
        }
    }

    /// The directories above it, from its parent up to `/`.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// What follows `directory/`, if this path is beneath it.
    pub fn beneath(&self, directory: &str) -> Option<&str> {
        self.0.strip_prefix(directory)?.strip_prefix('/')
    }

    /// Its name in a unit's name, as `systemd-escape --path` gives it.
    pub fn unit_stem(&self) -> String {
        let escaped = |(index, byte): (usize, u8)| match byte {
            b'/' => "-".to_owned(),
            b'.' if index > 0 => ".".to_owned(),
            _ if byte.is_ascii_alphanumeric() || b":_".contains(&byte) => char::from(byte).to_string(),
            _ => format!("\\x{byte:02x}"),
        };
        if self.0 == "/" { "-".into() } else { self.0.bytes().skip(1).enumerate().map(escaped).collect() }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for NodePath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.chars().any(char::is_control) {
            return Err(Invalid::new(format!("the path {text:?} holds a control character"), "remove it"));
        }
        if text.len() > PATH_MAX || text.split('/').any(|name| name.len() > NAME_MAX) {
            let cause = format!("Linux limits a path to {PATH_MAX} bytes and each name in it to {NAME_MAX}");
            return Err(Invalid::new(cause, "shorten it"));
        }
        if !text.starts_with('/') {
            return Err(Invalid::new(format!("the path `{text}` is not absolute"), "start it with `/`"));
        }
        if text.split('/').any(|name| name == "..") {
            return Err(Invalid::new(format!("the path `{text}` holds `..`"), "write the path that it leads to"));
        }
        Ok(Self("/".to_owned()).join(text))
    }
}

impl Borrow<str> for NodePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

crate::serde_as_text!(NodePath);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleans_harmless_spellings_and_refuses_the_rest() {
        assert_eq!("//etc/./a//b/".parse::<NodePath>().unwrap().as_str(), "/etc/a/b");
        for text in ["", "etc/a", "/etc/../a", "/etc/a\nb", "/a\0"] {
            assert!(text.parse::<NodePath>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_path_is_escaped_as_systemd_does() {
        assert_eq!(NodePath::fixed("/.a/b-c/d.e f").unit_stem(), r"\x2ea-b\x2dc-d.e\x20f");
    }

    #[test]
    fn joining_never_leaves_the_directory() {
        assert_eq!(NodePath::fixed("/opt").join("../../etc/passwd").as_str(), "/opt/etc/passwd");
    }

    #[test]
    fn ancestors_end_at_the_root() {
        let ancestors: Vec<String> = NodePath::fixed("/a/b/c").ancestors().map(|path| path.to_string()).collect();
        assert_eq!(ancestors, ["/a/b", "/a", "/"]);
    }
}
