//! A file's text with one byte for each character, so that a line and a column give an offset at once.

use std::ops::Range;

use nodeup_types::Position;

pub(super) struct Grid {
    /// The text with an `x` for each character that is not ASCII.
    pub(super) ascii: String,
    /// The characters that were replaced, with their offsets.
    replaced: Vec<(u32, char)>,
    line_starts: Vec<u32>,
}

impl Grid {
    pub(super) fn new(text: &str) -> Self {
        let mut grid = Self { ascii: String::with_capacity(text.len()), replaced: Vec::new(), line_starts: vec![0] };
        for (offset, letter) in (0..).zip(text.chars()) {
            grid.ascii.push(if letter.is_ascii() { letter } else { 'x' });
            if letter == '\n' {
                grid.line_starts.push(offset + 1);
            } else if !letter.is_ascii() {
                grid.replaced.push((offset, letter));
            }
        }
        grid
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

    /// The character that the file has at an offset.
    pub(super) fn letter(&self, offset: usize) -> char {
        let replaced = self.replaced.binary_search_by_key(&offset, |(at, _)| *at as usize);
        replaced.map_or(self.ascii.as_bytes()[offset].into(), |index| self.replaced[index].1)
    }
}
