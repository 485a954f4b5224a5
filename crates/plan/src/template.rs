//! A text with secrets in it, which can be shown without them.

use nodeup_types::Invalid;
use serde::{Deserialize, Serialize};

use crate::Source;

/// TOML or YAML. Each secret becomes a quoted string, which both read alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Piece {
    Text(String),
    /// `key` is its place in the config.
    Secret {
        source: Source,
        key: String,
    },
}

impl Template {
    pub fn text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.into())),
        }
    }

    /// Ends a line with a value. One that is read on the node is always a secret.
    pub fn value(&mut self, source: &Source, is_secret: bool, key: &str) {
        match source {
            Source::Inline(value) if !is_secret => self.text(&Self::quote(value.expose()).unwrap_or_default()),
            _ => self.0.push(Piece::Secret { source: source.clone(), key: key.into() }),
        }
        self.text("\n");
    }

    pub fn edit_text(&mut self, edit: impl Fn(&str) -> String) {
        for piece in &mut self.0 {
            if let Piece::Text(text) = piece {
                *text = edit(text);
            }
        }
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.iter().filter_map(|piece| if let Piece::Secret { source, .. } = piece { Some(source) } else { None })
    }

    pub fn masked(&self) -> String {
        let shown = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Secret { source, .. } => serde_json::json!(format!("<secret, from {source}>")).to_string(),
        };
        self.0.iter().map(shown).collect()
    }

    /// The line break that a file or a command ends in is dropped. The error quotes nothing.
    pub fn quote(value: &[u8]) -> Result<String, Invalid> {
        let text = str::from_utf8(value).map(|text| text.trim_end_matches(['\r', '\n']));
        match text {
            Ok("") => Err(Invalid::new("the value is empty", "give one")),
            Ok(text) if !text.contains(char::is_control) => Ok(serde_json::json!(text).to_string()),
            _ => {
                Err(Invalid::new("the value is not one line of text", "remove its line breaks and control characters"))
            }
        }
    }
}
