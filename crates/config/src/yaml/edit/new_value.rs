//! A value to add to a file, written in the file's own style.

use nodeup_types::has_only;

use crate::yaml::Node;
use crate::yaml::emit::quoted;

#[derive(Clone, Debug)]
pub(crate) enum NewValue {
    Text(String),
    List(Vec<String>),
    Map(Vec<(String, NewValue)>),
}

#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub(super) is_json: bool,
    pub(super) newline: &'a str,
    /// One level of indentation.
    pub(super) step: &'a str,
}

impl NewValue {
    /// This value beneath further keys.
    pub(super) fn beneath(self, keys: &[&str]) -> Self {
        keys.iter().rev().fold(self, |value, key| Self::Map(vec![((*key).into(), value)]))
    }

    pub(super) fn equals(&self, node: &Node) -> bool {
        match self {
            Self::Text(text) => node.text() == Some(text),
            Self::List(items) => node.items().iter().map(Node::text).eq(items.iter().map(|item| Some(item.as_str()))),
            Self::Map(pairs) => {
                node.pairs().len() == pairs.len()
                    && pairs.iter().all(|(key, value)| node.get(key).is_some_and(|node| value.equals(node)))
            }
        }
    }
}

impl Layout<'_> {
    /// Quoted unless every YAML reader takes it for text. A hash may read as a number.
    pub(super) fn scalar(self, text: &str) -> String {
        let is_word = has_only(text, ".-+");
        if is_word && !self.is_json && text.parse::<f64>().is_err() { text.to_owned() } else { quoted(text) }
    }

    /// What follows the colon of a key with this indentation.
    pub(super) fn block(self, value: &NewValue, indent: &str) -> String {
        let NewValue::Map(pairs) = value else { return format!(" {}", self.flow(value, None)) };
        let (newline, deeper) = (self.newline, format!("{indent}{}", self.step));
        pairs.iter().map(|(key, value)| format!("{newline}{deeper}{key}:{}", self.block(value, &deeper))).collect()
    }

    /// On one line or, given the indentation of its key, with a line for each pair.
    pub(super) fn flow(self, value: &NewValue, indent: Option<&str>) -> String {
        let pairs = match value {
            NewValue::Text(text) => return self.scalar(text),
            NewValue::List(items) => {
                return format!("[{}]", items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", "));
            }
            NewValue::Map(pairs) => pairs,
        };
        let (newline, deeper) = (self.newline, indent.map(|indent| format!("{indent}{}", self.step)));
        let pairs: Vec<String> =
            pairs.iter().map(|(key, value)| self.flow_pair(key, value, deeper.as_deref())).collect();
        match indent.zip(deeper) {
            Some((indent, deeper)) => {
                format!("{{{newline}{deeper}{}{newline}{indent}}}", pairs.join(&format!(",{newline}{deeper}")))
            }
            None => format!("{{{}}}", pairs.join(", ")),
        }
    }

    pub(super) fn flow_pair(self, key: &str, value: &NewValue, indent: Option<&str>) -> String {
        format!("{}: {}", self.scalar(key), self.flow(value, indent))
    }
}
