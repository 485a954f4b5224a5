//! Reads typed values from the tree. An error is recorded and reading goes on, so that all errors are found at once.

use nodeup_render::nearest;
use nodeup_types::{Invalid, Located, Origin};

use crate::findings::{Findings, Kind};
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
        let is_word = self.key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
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
            let remedy = "keep one of the two; a later layer removes a key with `null`";
            problems.error(origin, format!("this cannot be given together with `{other_key}`"), remedy);
        }
    }
}

impl<T: Field> KeyValue<T> {
    pub(crate) fn read(pair: &Pair, parent: &Origin, problems: &mut Findings) -> Self {
        if pair.node.is_absent() {
            return Self::Absent;
        }
        read_at(&pair.node, pair.origin(parent).key, problems).map_or(Self::Invalid, Self::Given)
    }
}

/// Records a key that does not belong in its section, and returns the one that was probably meant.
pub(crate) fn unknown_key(
    pair: &Pair,
    parent: &Origin,
    known: &[&'static str],
    problems: &mut Findings,
) -> Option<&'static str> {
    // Beside a key of a similar name, the exact name of another section's key is more likely misplaced than misspelt.
    let elsewhere = problems.document.path_of(&pair.key);
    let meant = nearest(&pair.key, known.iter().copied())
        .filter(|meant| elsewhere.is_none() || meant.len().abs_diff(pair.key.len()) < 2);
    let remedy = match (meant, &elsewhere) {
        (Some(meant), _) => format!("did you mean `{meant}`?"),
        (None, Some(elsewhere)) => format!("did you mean `{elsewhere}`? Check the indentation"),
        (None, None) => format!("the keys here are {}", known.join(", ")),
    };
    problems.error_of_kind(Kind::UnknownKey(elsewhere), &pair.origin(parent), &remedy);
    meant
}

/// Declares a map with fixed keys: its struct, its reader, and its shape with the doc comments as descriptions.
/// A map that several keys share has `as` and the name under which it is described once.
macro_rules! section {
    ($name:ident $(as $shared:literal)? { $($(#[doc = $doc:literal])+ $key:literal $field:ident: $type:ty,)* }) => {
        #[derive(Default)]
        pub(crate) struct $name {
            $($(#[doc = $doc])+ pub(crate) $field: $crate::field::KeyValue<$type>,)*
        }

        impl $crate::field::Field for $name {
            fn read(
                node: &$crate::yaml::Node,
                origin: &nodeup_types::Origin,
                problems: &mut $crate::findings::Findings,
            ) -> Option<Self> {
                let mut section = Self::default();
                for pair in $crate::field::pairs(node, origin, problems)? {
                    match &*pair.key {
                        $($key => section.$field = $crate::field::KeyValue::read(pair, origin, problems),)*
                        _ => match $crate::field::unknown_key(pair, origin, &[$($key),*], problems) {
                            $(Some($key) if section.$field.is_absent() => {
                                section.$field = $crate::field::KeyValue::Invalid;
                            })*
                            _ => {}
                        },
                    }
                }
                Some(section)
            }

            fn shape() -> $crate::shape::Shape {
                let shape = $crate::shape::Shape::Section(vec![$($crate::shape::Key {
                    name: $key,
                    description: concat!($($doc),+).trim(),
                    shape: <$type as $crate::field::Field>::shape(),
                }),*]);
                $(let shape = $crate::shape::Shape::Named($shared, Box::new(shape));)?
                shape
            }
        }
    };
}
pub(crate) use section;
