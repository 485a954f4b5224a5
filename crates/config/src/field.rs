//! Reading typed values from the tree. A fault is recorded and reading goes on, so that all faults are found.

use std::collections::HashSet;

use nodeup_render::nearest;
use nodeup_types::{Invalid, Located, Origin, Problem, Problems};

use crate::document::DOCUMENT;
use crate::shape::Shape;
use crate::yaml::{Node, Pair, Style, Value};

pub(crate) const UNKNOWN_KEY: &str = "unknown key";
const LONGEST_KEY_SHOWN: usize = 200;

pub(crate) trait Field: Sized {
    /// None only after recording an error.
    fn read(node: &Node, origin: &Origin, problems: &mut Problems) -> Option<Self>;
    fn shape() -> Shape;
}

pub(crate) fn origin_of(node: &Node, key: String) -> Origin {
    Origin { key, position: Some(node.start), is_block: matches!(node.value, Value::Scalar(_, Style::Literal)) }
}

pub(crate) fn read_at<T: Field>(node: &Node, key: String, problems: &mut Problems) -> Option<Located<T>> {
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

pub(crate) fn expected<T>(
    what: &str,
    remedy: &str,
    node: &Node,
    origin: &Origin,
    problems: &mut Problems,
) -> Option<T> {
    problems.error(origin, format!("expected {what}, but this is {}", node.kind()), remedy);
    None
}

pub(crate) fn pairs<'a>(node: &'a Node, origin: &Origin, problems: &mut Problems) -> Option<&'a [Pair]> {
    match &node.value {
        Value::Map(pairs) => Some(pairs),
        _ => expected("a map", "write `key: value` lines, indented beneath it", node, origin, problems),
    }
}

/// One key of a section.
#[derive(Clone, Debug, Default)]
pub(crate) enum Slot<T> {
    #[default]
    Absent,
    /// Its error is on record, so it must not also be called missing.
    Faulty,
    Given(Located<T>),
}

impl<T> Slot<T> {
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

    pub(crate) fn is_faulty(&self) -> bool {
        matches!(self, Self::Faulty)
    }

    pub(crate) fn required(
        self,
        key: &str,
        section: &Origin,
        remedy: &str,
        problems: &mut Problems,
    ) -> Option<Located<T>> {
        if self.is_absent() {
            problems.error(section, missing(key), remedy);
        }
        self.located()
    }
}

impl<T: Field> Slot<T> {
    pub(crate) fn read(pair: &Pair, parent: &Origin, problems: &mut Problems) -> Self {
        if pair.node.is_absent() {
            return Self::Absent;
        }
        read_at(&pair.node, pair.origin(parent).key, problems).map_or(Self::Faulty, Self::Given)
    }
}

/// Records a key that a section lacks, and gives the one that was probably meant.
pub(crate) fn unknown_key(
    pair: &Pair,
    parent: &Origin,
    known: &[&'static str],
    later: &[&'static str],
    problems: &mut Problems,
) -> Option<&'static str> {
    let origin = pair.origin(parent);
    if later.contains(&&*pair.key) {
        if pair.node.is_absent() {
            return None;
        }
        problems.error(&origin, format!("`{}` is not supported yet", pair.key), "remove it");
        return None;
    }
    // Beside a key of a similar name, the exact name of another section's key is more likely misplaced than misspelt.
    let home = home_of(&pair.key, &DOCUMENT);
    let meant = nearest(&pair.key, known.iter().copied())
        .filter(|meant| home.is_none() || meant.len().abs_diff(pair.key.len()) < 2);
    let remedy = match (meant, home) {
        (Some(meant), _) => format!("did you mean `{meant}`?"),
        (None, Some(home)) => format!("did you mean `{home}`? Check the indentation"),
        (None, None) => format!("the keys here are {}", known.join(", ")),
    };
    problems.error(&origin, UNKNOWN_KEY, remedy);
    meant
}

/// The first place in the config where a key of this name belongs.
fn home_of(name: &str, shape: &Shape) -> Option<String> {
    let Shape::Section(keys) = shape else { return None };
    let here = keys.iter().find(|key| key.name == name && key.is_supported()).map(|key| key.name.to_owned());
    here.or_else(|| keys.iter().find_map(|key| Some(format!("{}.{}", key.name, home_of(name, &key.shape)?))))
}

pub(crate) fn missing(key: &str) -> String {
    format!("`{key}` is missing")
}

/// Adds the problems of the whole config, but for a key that is called missing and is only wrongly indented,
/// or may lie beneath a repeated key, which the tree leaves out.
pub(crate) fn add_unless_misplaced(found: &Problems, repeated: &HashSet<String>, problems: &mut Problems) {
    let unknown = problems.iter().filter(|problem| problem.cause == UNKNOWN_KEY);
    let homes = unknown.filter_map(|problem| home_of(problem.origin.key.rsplit('.').next()?, &DOCUMENT));
    let mut explained = HashSet::new();
    for home in homes.collect::<HashSet<_>>() {
        let (section, key) = home.rsplit_once('.').unwrap_or(("", &home));
        explained.extend([(section.to_owned(), missing(key)), (String::new(), missing(section))]);
    }
    for Problem { severity, origin, cause, remedy } in found.iter() {
        let may_be_hidden =
            cause.ends_with("` is missing") && origin.key.split(['.', '[']).any(|key| repeated.contains(key));
        if !may_be_hidden && !explained.contains(&(origin.key.clone(), cause.clone())) {
            problems.add(*severity, origin, Invalid::new(cause, remedy));
        }
    }
}

/// Declares a map with fixed keys: its struct, its reader, and its shape with the doc comments as descriptions.
/// The keys after `later` belong to the dialect but do not work yet, and are refused as such.
macro_rules! section {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[doc = $doc:literal])+ $key:literal $field:ident: $type:ty,)* }
        $(later $later:expr)?
    ) => {
        $(#[$meta])*
        #[derive(Default)]
        pub(crate) struct $name {
            $($(#[doc = $doc])+ pub(crate) $field: $crate::field::Slot<$type>,)*
        }

        impl $crate::field::Field for $name {
            fn read(
                node: &$crate::yaml::Node,
                origin: &nodeup_types::Origin,
                problems: &mut nodeup_types::Problems,
            ) -> Option<Self> {
                let mut section = Self::default();
                let later: &[&[&str]] = &[$(&$later)?];
                for pair in $crate::field::pairs(node, origin, problems)? {
                    match &*pair.key {
                        $($key => section.$field = $crate::field::Slot::read(pair, origin, problems),)*
                        _ => match $crate::field::unknown_key(pair, origin, &[$($key),*], &later.concat(), problems) {
                            $(Some($key) if section.$field.is_absent() => {
                                section.$field = $crate::field::Slot::Faulty;
                            })*
                            _ => {}
                        },
                    }
                }
                Some(section)
            }

            fn shape() -> $crate::shape::Shape {
                let later: &[&[&str]] = &[$(&$later)?];
                $crate::shape::Shape::Section([$($crate::shape::Key {
                    name: $key,
                    description: concat!($($doc),+).trim(),
                    shape: <$type as $crate::field::Field>::shape(),
                }),*].into_iter().chain(later.concat().into_iter().map($crate::shape::Key::reserved)).collect())
            }
        }
    };
}
pub(crate) use section;
