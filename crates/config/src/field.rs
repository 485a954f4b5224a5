//! Reads typed values from the tree. An error is recorded and reading goes on, so that all errors are found at once.

use nodeup_types::{Invalid, Located, Origin, has_only};

use crate::findings::Findings;
use crate::shape::Shape;
use crate::yaml::{Node, Pair, Style, Value};

const LONGEST_KEY_SHOWN: usize = 200;

pub(crate) trait Field: Sized {
    /// Returns None only after recording an error.
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self>;
    fn shape() -> Shape;
}

pub(crate) fn origin_of(node: &Node, key: String) -> Origin {
    Origin { key, position: Some(node.start), is_block: matches!(node.value, Value::Scalar(_, Style::Literal)) }
}

pub(crate) fn read_at<T: Field>(node: &Node, key: String, problems: &mut Findings) -> Option<Located<T>> {
    let origin = origin_of(node, key);
    T::read(node, &origin, problems).map(|value| Located { value, origin })
}

impl Pair {
    /// Points at the key, where the value's own origin points at the value.
    pub(crate) fn origin(&self, parent: &Origin) -> Origin {
        let is_word = has_only(&self.key, "_-");
        let name = if is_word { self.key.to_string() } else { format!("{:?}", nodeup_types::redact_url(&self.key)) };
        let key = match parent.key.len() {
            0 => name,
            length if length + name.len() > LONGEST_KEY_SHOWN => format!("{}…", parent.key.trim_end_matches('…')),
            _ => format!("{}.{name}", parent.key),
        };
        Origin { key, position: Some(self.at), is_block: false }
    }
}

pub(crate) fn expected(what: &str, node: &Node, remedy: &str) -> Invalid {
    Invalid::new(format!("expected {what}, but this is {}", node.kind()), remedy)
}

pub(crate) fn pairs<'a>(node: &'a Node, origin: &Origin, problems: &mut Findings) -> Option<&'a [Pair]> {
    match &node.value {
        Value::Map(pairs) => Some(pairs),
        _ => problems.refuse(origin, expected("a map", node, "write `key: value` lines, indented beneath it")),
    }
}

/// The value of one key of a section.
#[derive(Clone, Debug, Default)]
pub(crate) enum KeyValue<T> {
    #[default]
    Absent,
    /// Its error has been recorded, so it must not also be reported as missing.
    Invalid,
    Given(Located<T>),
}

impl<T> KeyValue<T> {
    pub(crate) fn located(self) -> Option<Located<T>> {
        match self {
            Self::Given(given) => Some(given),
            _ => None,
        }
    }

    pub(crate) fn value(self) -> Option<T> {
        self.located().map(|given| given.value)
    }

    pub(crate) fn or_default(self) -> T
    where
        T: Default,
    {
        self.value().unwrap_or_default()
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Given(given) => Some(&given.origin),
            _ => None,
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(crate) fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid)
    }

    pub(crate) fn required(
        self,
        key: &'static str,
        section: &Origin,
        remedy: &str,
        problems: &mut Findings,
    ) -> Option<Located<T>> {
        if self.is_absent() {
            problems.missing(key, section, remedy);
        }
        self.located()
    }

    /// Records an error if this key is given beside another that it would contradict.
    pub(crate) fn refuse_beside<U>(&self, other_key: &str, other: &KeyValue<U>, problems: &mut Findings) {
        if let (Some(origin), Some(_)) = (self.origin(), other.origin()) {
            problems.refuse_beside(origin, other_key);
        }
    }
}
