//! YAML as a tree that remembers where each value stands and how it was written.
//!
//! serde stops at the first error and forgets whether `0644` was quoted, so the dialect reads from this instead.

mod edit;
mod emit;
mod explain;
mod limits;
mod parse;

use std::rc::Rc;

use nodeup_types::{Position, yaml_boolean};

pub(crate) use edit::{Editor, NewValue};
pub(crate) use emit::emit;
pub(crate) use limits::Budget;
pub(crate) use parse::{Repeats, parse};

/// Cheap to clone, so that an alias costs nothing.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) value: Value,
    pub(crate) start: Position,
    pub(crate) end: Position,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// Nothing was written after the key.
    Empty,
    Null,
    Scalar(Rc<str>, Style),
    List(Rc<Vec<Node>>),
    Map(Rc<Vec<Pair>>),
    /// The TOML of several layers, in order.
    Fragments(Rc<Vec<Node>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// Unquoted, so it may be a number or a boolean.
    Plain,
    Quoted,
    /// A `|` block.
    Literal,
}

#[derive(Clone, Debug)]
pub(crate) struct Pair {
    pub(crate) key: Rc<str>,
    pub(crate) at: Position,
    /// Where the pair's own text ends: after the alias if its value is one, and after the key if it has none.
    pub(crate) end: Position,
    pub(crate) node: Node,
}

impl Node {
    /// Another value in the same place.
    pub(crate) fn with(&self, value: Value) -> Self {
        Self { value, start: self.start, end: self.end }
    }

    /// This map with another value for each key.
    pub(crate) fn map_values(&self, mut value: impl FnMut(&Pair) -> Self) -> Self {
        let pairs = self.pairs().iter().map(|pair| Pair { node: value(pair), ..pair.clone() });
        self.with(Value::Map(Rc::new(pairs.collect())))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.value, Value::Scalar(_, Style::Plain))
    }

    pub(crate) fn boolean(&self) -> Option<bool> {
        yaml_boolean(self.text()?)
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self.value, Value::Empty | Value::Null)
    }

    pub(crate) fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) | Value::Fragments(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn pairs(&self) -> &[Pair] {
        match &self.value {
            Value::Map(pairs) => pairs,
            _ => &[],
        }
    }

    pub(crate) fn pair(&self, key: &str) -> Option<&Pair> {
        self.pairs().iter().find(|pair| &*pair.key == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.pair(key).map(|pair| &pair.node)
    }

    /// For messages: "expected a list, but this is …".
    pub(crate) fn kind(&self) -> &'static str {
        match self.value {
            Value::Empty => "empty",
            Value::Null => "null",
            Value::Scalar(..) | Value::Fragments(_) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}
