//! A parsed file of a config, which can be quoted without its secrets.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;

use nodeup_types::{Origin, Position, Problems, Severity};

use crate::excerpt::MaskedText;
use crate::text;
use crate::yaml::{self, Budget, Node, Repeats};

/// A file of a config, before it is read.
#[derive(Clone)]
pub struct Input {
    /// The name that errors give for it.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Input {
    /// The name of the layer that flags make. Nobody has seen its text, so its errors cite no line.
    pub const FLAGS: &str = "--set";
}

pub(crate) struct SourceFile {
    pub(crate) name: String,
    /// None if it could not be parsed.
    pub(crate) documents: Option<Vec<Node>>,
    /// The keys that a map has twice. The documents have only the first of each.
    pub(crate) repeated_keys: Vec<Rc<str>>,
    /// The `content` keys that are known to hold no secret.
    pub(crate) public_contents: HashSet<Position>,
    index: u32,
    text: String,
    repeats: Repeats,
    masked: OnceCell<MaskedText>,
}

impl SourceFile {
    pub(crate) fn parse(
        repeats: Repeats,
        index: u32,
        input: &Input,
        budget: &mut Budget,
        problems: &mut Problems,
    ) -> Self {
        let (text, parsed) = match text::decode_text(&input.bytes) {
            Ok(text) => {
                let parsed = yaml::parse(repeats, &text, index, budget, problems);
                (text, parsed)
            }
            Err(invalid) => {
                problems.add(Severity::Error, &Origin::start_of(index), invalid);
                (String::new(), None)
            }
        };
        let (documents, repeated_keys) = parsed.map(|parsed| (parsed.documents, parsed.repeated_keys)).unzip();
        Self {
            name: input.name.clone(),
            documents,
            repeated_keys: repeated_keys.unwrap_or_default(),
            public_contents: HashSet::new(),
            index,
            text,
            repeats,
            masked: OnceCell::new(),
        }
    }

    /// None if the file could not be parsed, since there is then no telling where its secrets are.
    pub(crate) fn masked(&self) -> Option<&MaskedText> {
        let documents = self.documents.as_deref()?;
        Some(self.masked.get_or_init(|| {
            // The value of a repeated key may be a secret too, so the masks need a tree that has it.
            let (budget, problems) = (&mut Budget::default(), &mut Problems::default());
            let reparse = || yaml::parse(Repeats::Kept, &self.text, self.index, budget, problems);
            let complete = (!self.repeated_keys.is_empty()).then(reparse).flatten();
            let documents = complete.as_ref().map_or(documents, |parsed| &parsed.documents);
            MaskedText::new(&self.text, documents, &self.public_contents, self.repeats == Repeats::Refused)
        }))
    }
}
