//! Reads typed values from a document. A wrong type is an error, and an unknown key a warning.

use nodeup_render::nearest;
use nodeup_render::settings::{Data, Fields};
use nodeup_types::{Located, Problems};

pub(crate) type Text = Option<Located<String>>;
pub(crate) type Texts = Vec<Located<String>>;

/// A map, which may be absent.
#[derive(Clone, Copy)]
pub(super) struct Section<'a>(Option<&'a Fields>);

impl<'a> Section<'a> {
    pub(super) fn get(self, key: &str) -> Option<&'a Located<Data>> {
        self.0?.get(key)
    }

    pub(super) fn entries(self) -> impl Iterator<Item = (&'a String, &'a Located<Data>)> {
        self.0.into_iter().flatten()
    }
}

pub(super) struct Reader<'a> {
    pub(super) problems: &'a mut Problems,
}

impl Reader<'_> {
    /// None for an absent value or a null, and after an error.
    fn typed<'a, T>(
        &mut self,
        field: Option<&'a Located<Data>>,
        convert: impl Fn(&'a Data) -> Option<T>,
        (expected, remedy): (&str, &str),
    ) -> Option<T> {
        let field = field.filter(|field| !matches!(field.value, Data::Null))?;
        let value = convert(field);
        if value.is_none() {
            self.problems.error(&field.origin, format!("this has to be {expected}"), remedy);
        }
        value
    }

    pub(super) fn map<'a>(&mut self, field: Option<&'a Located<Data>>) -> Section<'a> {
        Section(self.typed(field, Data::fields, ("a map", "write `key: value` lines, indented beneath it")))
    }

    /// A map with these keys. nodeadm passes over any other in silence, so user data that works may have one.
    pub(super) fn section<'a>(&mut self, field: Option<&'a Located<Data>>, keys: &[&str]) -> Section<'a> {
        let section = self.map(field);
        for (name, field) in section.entries().filter(|(name, _)| !keys.contains(&name.as_str())) {
            let remedy = match nearest(name, keys.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("the keys here are {}", keys.join(", ")),
            };
            self.problems.warn(&field.origin, "this key is unknown, and has no effect", remedy);
        }
        section
    }

    pub(super) fn boolean(&mut self, field: Option<&Located<Data>>) -> Option<bool> {
        self.typed(field, Data::boolean, ("a boolean", "write true or false"))
    }

    /// None if it is empty.
    pub(super) fn text(&mut self, field: Option<&Located<Data>>) -> Text {
        let text = self.typed(field, Data::text, ("text", "write it in quotes, or after `|`"))?;
        let origin = field?.origin.clone();
        if !field?.to_json().is_string() {
            self.problems.warn(&origin, "nodeup takes this for text, but nodeadm refuses it", "put it in quotes");
        }
        (!text.is_empty()).then_some(Located { value: text.to_owned(), origin })
    }

    pub(super) fn texts(&mut self, field: Option<&Located<Data>>) -> Texts {
        let items = self.typed(field, Data::items, ("a list", "start each item with `- `")).unwrap_or_default();
        items.iter().filter_map(|item| self.text(Some(item))).collect()
    }

    pub(super) fn set_text(&mut self, known: &mut Text, field: Option<&Located<Data>>) {
        *known = self.text(field).or(known.take());
    }

    pub(super) fn set_texts(&mut self, known: &mut Texts, field: Option<&Located<Data>>) {
        let texts = self.texts(field);
        if !texts.is_empty() {
            *known = texts;
        }
    }
}
