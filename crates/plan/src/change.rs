//! A change to a path, in a form that is safe to show.

use nodeup_types::{Access, Mode, NodePath, Sha256Digest, holds_credential, holds_private_key, mask_credentials};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: NodePath,
    pub before: Option<View>,
    pub after: Option<View>,
    /// False when only the mode or the owner changes, which restarts nothing.
    pub rewrites: bool,
}

impl Change {
    pub fn kind(&self) -> ChangeKind {
        match (&self.before, &self.after) {
            (None, _) => ChangeKind::Create,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Update,
        }
    }
}

/// What is at a path, less any secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    File {
        mode: Mode,
        owner: String,
        group: String,
        body: Body,
    },
    Link(String),
    Directory,
    /// A directory whose mode and owner the plan sets.
    OwnedDirectory(Access),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Text(String),
    Secret,
    /// A line about content that is not text, or not at hand.
    Summary(String),
}

impl Body {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(_) if holds_credential(bytes) => Self::Secret,
            Ok(text) if !text.contains('\0') => Self::of_text(text),
            _ => Self::Summary(format!("sha256:{}", Sha256Digest::of(bytes))),
        }
    }

    /// For the bytes of a file that may have `secret: false`. Even then a private key is not shown.
    pub fn of_file(bytes: &[u8], shows_whole: bool) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if shows_whole && !text.contains('\0') && !holds_private_key(bytes) => Self::Text(text.to_owned()),
            _ => Self::of_bytes(bytes),
        }
    }

    /// For a text that the config does not make a secret, and that may have one in it all the same.
    pub fn of_text(text: &str) -> Self {
        if holds_private_key(text.as_bytes()) {
            return Self::Secret;
        }
        Self::Text(mask_credentials(text).unwrap_or_else(|| text.to_owned()))
    }
}
