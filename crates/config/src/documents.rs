//! Other dialects' YAML, read within this one's limits and with its errors.

use nodeup_render::settings::Data;
use nodeup_types::{Located, Origin, Problems};

use crate::source_file::SourceFile;
use crate::yaml::{Budget, Node, Repeats};
use crate::{Diagnostics, Input, foreign};

/// The files that have been read, so that a problem can show its line.
#[derive(Default)]
pub struct Documents(pub(crate) Vec<SourceFile>);

impl Documents {
    /// The first document of a file, typed as Kubernetes' YAML reader would. The last of two equal keys wins.
    pub fn read(&mut self, input: &Input, problems: &mut Problems) -> Option<Located<Data>> {
        let first = self.read_all(input, problems)?.into_iter().next();
        Some(Located { value: first.map_or(Data::Null, |first| first.value), origin: self.start_of_last() })
    }

    /// Every document of a file. None if it cannot be parsed.
    pub fn read_all(&mut self, input: &Input, problems: &mut Problems) -> Option<Vec<Located<Data>>> {
        let file = SourceFile::parse(Repeats::Kept, self.0.len() as u32, input, &mut Budget::default(), problems);
        let data = |document: &Node| foreign::data(document, Origin::at(document.start));
        let documents = file.documents.as_ref().map(|documents| documents.iter().map(data).collect());
        self.0.push(file);
        documents
    }

    pub fn start_of_last(&self) -> Origin {
        Origin::start_of(self.0.len().saturating_sub(1) as u32)
    }

    pub fn diagnostics(&self, problems: &Problems) -> Diagnostics {
        Diagnostics::new(problems, &self.0)
    }
}
