//! A section is a map with fixed keys. One declaration gives its struct, its reader and its shape.

use nodeup_render::{KeyList, nearest};
use nodeup_types::Origin;

use crate::field::{Field, KeyValue, pairs, read_at};
use crate::findings::{Findings, Kind};
use crate::shape::{Key, Shape};
use crate::yaml::{Node, Pair};

/// Declares sections, with the doc comments as the descriptions of their keys. `..plain` stands for the keys that a
/// struct of settings declares itself. A section that several keys share has `as` and the name that describes it once.
macro_rules! sections {
    ($($name:ident $(as $shared:literal)? {
        $($(#[doc = $doc:literal])+ $key:literal $field:ident: $type:ty,)*
        $(..$plain:ident: $settings:ty, $($(#[doc = $next_doc:literal])+ $next_key:literal $next:ident: $next_type:ty,)*)?
    })*) => {$(
        #[derive(Default)]
        pub(crate) struct $name {
            $(pub(crate) $field: $crate::field::KeyValue<$type>,)*
            $(pub(crate) $plain: $settings, $(pub(crate) $next: $crate::field::KeyValue<$next_type>,)*)?
        }

        impl $crate::section::Section for $name {
            $(const SHARED_AS: Option<&str> = Some($shared);)?

            fn list_keys<'a>(&'a mut self, keys: &mut $crate::section::Keys<'a>) {
                $(keys.0.push(($key, concat!($($doc),+), &mut self.$field));)*
                $(self.$plain.list_keys(keys); $(keys.0.push(($next_key, concat!($($next_doc),+), &mut self.$next));)*)?
            }
        }
    )*};
}
pub(crate) use sections;

pub(crate) trait Section: Default {
    const SHARED_AS: Option<&str> = None;

    fn list_keys<'a>(&'a mut self, keys: &mut Keys<'a>);

    fn keys(&mut self) -> Keys<'_> {
        let mut keys = Keys(Vec::new());
        self.list_keys(&mut keys);
        keys
    }
}

/// The name and the description of each key, and where its value goes.
pub(crate) struct Keys<'a>(pub(crate) Vec<(&'static str, &'static str, &'a mut dyn Slot)>);

impl<'a, T: Field + 'a> KeyList<'a, T> for Keys<'a> {
    fn add(&mut self, name: &'static str, description: &'static str, setting: &'a mut T) {
        self.0.push((name, description, setting));
    }
}

pub(crate) trait Slot {
    fn fill(&mut self, node: &Node, key: String, problems: &mut Findings);
    fn value_shape(&self) -> Shape;
    /// Notes that an unknown key was probably meant to be this one.
    fn mark_misspelt(&mut self) {}
}

/// A setting keeps its default if the value is invalid.
impl<T: Field> Slot for T {
    fn fill(&mut self, node: &Node, key: String, problems: &mut Findings) {
        if let Some(given) = read_at(node, key, problems) {
            *self = given.value;
        }
    }

    fn value_shape(&self) -> Shape {
        T::shape()
    }
}

impl<T: Field> Slot for KeyValue<T> {
    fn fill(&mut self, node: &Node, key: String, problems: &mut Findings) {
        *self = read_at(node, key, problems).map_or(Self::Invalid, Self::Given);
    }

    fn value_shape(&self) -> Shape {
        T::shape()
    }

    fn mark_misspelt(&mut self) {
        if self.is_absent() {
            *self = Self::Invalid;
        }
    }
}

impl<T: Section> Field for T {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let mut section = Self::default();
        let (names, mut slots): (Vec<_>, Vec<_>) = section.keys().0.into_iter().map(|key| (key.0, key.2)).unzip();
        let place = |name: &str| names.iter().position(|known| *known == name);
        for pair in pairs(node, origin, problems)? {
            match place(&pair.key) {
                Some(_) if pair.node.is_absent() => {}
                Some(at) => slots[at].fill(&pair.node, pair.origin(origin).key, problems),
                None => {
                    if let Some(meant) = unknown_key(pair, origin, &names, problems).and_then(place) {
                        slots[meant].mark_misspelt();
                    }
                }
            }
        }
        Some(section)
    }

    fn shape() -> Shape {
        let key = |(name, description, slot): (_, &'static str, &mut dyn Slot)| Key {
            name,
            description: description.trim(),
            shape: slot.value_shape(),
        };
        let shape = Shape::Section(Self::default().keys().0.into_iter().map(key).collect());
        match Self::SHARED_AS {
            Some(name) => Shape::Named(name, Box::new(shape)),
            None => shape,
        }
    }
}

/// Records a key that does not belong in its section, and returns the one that was probably meant.
fn unknown_key(pair: &Pair, parent: &Origin, known: &[&'static str], problems: &mut Findings) -> Option<&'static str> {
    // Beside a key of a similar name, the exact name of another section's key is more likely misplaced than misspelt.
    let elsewhere = problems.document.path_of(&pair.key);
    let meant = nearest(&pair.key, known.iter().copied())
        .filter(|meant| elsewhere.is_none() || meant.len().abs_diff(pair.key.len()) < 2);
    let remedy = match (meant, &elsewhere) {
        (Some(meant), _) if pair.key.strip_suffix('+') == Some(meant) => {
            "`+` adds to a list, so put the value in [brackets]; maps merge without it".into()
        }
        (Some(meant), _) => format!("did you mean `{meant}`?"),
        (None, Some(elsewhere)) => format!("did you mean `{elsewhere}`? Check the indentation"),
        (None, None) => format!("the keys here are {}", known.join(", ")),
    };
    problems.error_of_kind(Kind::UnknownKey(elsewhere), &pair.origin(parent), &remedy);
    meant
}
