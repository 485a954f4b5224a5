//! The dialect's keys and types as data, for the schema and the reference.

#[derive(Clone, Debug)]
pub enum Shape {
    /// Text, for which a number or a boolean may stand. The word says what it is, such as `duration`.
    Text(&'static str),
    Choice(Vec<String>),
    Boolean,
    /// Anything: it belongs to another program.
    Any,
    List(Box<Shape>),
    /// Any keys, each with a value of this shape.
    Map(Box<Shape>),
    Section(Vec<Key>),
    Either(Vec<Shape>),
    /// A shape that several keys share, and that is described once.
    Named(&'static str, Box<Shape>),
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: &'static str,
    /// In Markdown.
    pub description: &'static str,
    pub shape: Shape,
}

impl Shape {
    /// The full path of the first key of this name, in this section or in those beneath it.
    pub(crate) fn path_of(&self, name: &str) -> Option<String> {
        let Self::Section(keys) = self else { return None };
        let here = keys.iter().find(|key| key.name == name).map(|key| key.name.to_owned());
        here.or_else(|| keys.iter().find_map(|key| Some(format!("{}.{}", key.name, key.shape.path_of(name)?))))
    }

    pub(crate) fn key_names(&self) -> Vec<&'static str> {
        match self {
            Self::List(inner) | Self::Map(inner) | Self::Named(_, inner) => inner.key_names(),
            Self::Either(shapes) => shapes.iter().flat_map(Self::key_names).collect(),
            Self::Section(keys) => {
                keys.iter().flat_map(|key| [vec![key.name], key.shape.key_names()].concat()).collect()
            }
            _ => Vec::new(),
        }
    }
}
