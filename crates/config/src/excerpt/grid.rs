//! A file's text with one byte for each character, so that a line and a column give an offset at once.

use std::ops::Range;

use nodeup_types::Position;

pub(super) struct Grid {
    /// The text with an `x` for each character that is not ASCII.
    pub(super) ascii: String,
    pub(super) letters: Vec<char>,
    line_starts: Vec<u32>,
}

impl Grid {
    pub(super) fn new(text: &str) -> Self {
        let ascii: String = text.chars().map(|letter| if letter.is_ascii() { letter } else { 'x' }).collect();
        let line_starts = [0].into_iter().chain(ascii.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        Self { ascii, letters: text.chars().collect(), line_starts }
    }

    pub(super) fn offset(&self, at: Position) -> usize {
        let start = self.line_starts.get(at.line.saturating_sub(1) as usize);
        start.map_or(usize::MAX, |start| (start + at.column.saturating_sub(1)) as usize).min(self.ascii.len())
    }

    /// The line that holds an offset, without its line break.
    pub(super) fn line_around(&self, offset: usize) -> Range<usize> {
        let next = self.line_starts.partition_point(|start| *start as usize <= offset);
        let end = self.line_starts.get(next).map_or(self.ascii.len(), |start| *start as usize - 1);
        self.line_starts[next - 1] as usize..end
    }
}
