//! Other dialects' YAML, read within this one's limits and with its errors.

use nodeup_render::settings::Data;
use nodeup_types::{Located, Origin, Problems};

use crate::source_file::SourceFile;
use crate::yaml::{Budget, Repeats};
use crate::{Diagnostics, Input, foreign};

/// The files that have been read, so that a problem can show its line.
#[derive(Default)]
pub struct Documents(Vec<SourceFile>);

impl Documents {
    /// The first document of a file, typed as Kubernetes' YAML reader would. The last of two equal keys wins.
    pub fn read(&mut self, input: &Input, problems: &mut Problems) -> Option<Located<Data>> {
        let index = self.0.len() as u32;
        let file = SourceFile::parse(Repeats::Kept, index, input, &mut Budget::default(), problems);
        let origin = Origin::start_of(index);
        let document = file.documents.as_ref().map(|documents| match documents.first() {
            Some(first) => foreign::data(first, origin),
            None => Located { value: Data::Null, origin },
        });
        self.0.push(file);
        document
    }

    pub fn diagnostics(&self, problems: &Problems) -> Diagnostics {
        Diagnostics::new(problems, &self.0)
    }
}
