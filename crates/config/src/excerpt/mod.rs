//! The text of a parsed file with its secrets masked: the values of secret keys, and whatever may be a credential.

mod grid;
mod secret_values;

use std::collections::HashSet;
use std::ops::Range;

use nodeup_types::{MASK, Position, find_possible_credentials};

use self::grid::Grid;
use self::secret_values::SecretValues;
use crate::yaml::Node;

/// How many characters are shown before the place, and after it.
const WINDOW: usize = 100;
/// Credentials are looked for this far around what is shown, so that the cut cannot hide their names.
const CONTEXT: usize = 2000;

pub(crate) struct MaskedText {
    grid: Grid,
    secrets: SecretValues,
}

impl MaskedText {
    /// Only a file that `is_handwritten` is expected to have typing mistakes.
    pub(crate) fn new(
        text: &str,
        documents: &[Node],
        public_contents: &HashSet<Position>,
        is_handwritten: bool,
    ) -> Self {
        let grid = Grid::new(text);
        Self { secrets: SecretValues::find(&grid, documents, public_contents, is_handwritten), grid }
    }

    /// The line at a position, and where in it the position falls, in characters from 0.
    pub(crate) fn excerpt(&self, at: Position) -> Option<(String, usize)> {
        let line = self.grid.line_around(self.grid.offset(Position { column: 1, ..at }));
        let place = self.grid.offset(at).min(line.end);
        let window = place.saturating_sub(WINDOW).max(line.start)..line.end.min(place + WINDOW);
        let (start, end) =
            (if window.start > line.start { "…" } else { "" }, if window.end < line.end { "…" } else { "" });
        let letters = self.letters(window.clone());
        let through_place = letters.get(..=place - window.start);
        let caret = match through_place {
            Some(letters @ [.., last]) => show(letters).chars().count() - last.map_or(MASK.len(), |_| 1),
            _ => show(&letters).chars().count(),
        };
        let printable = |letter: char| if letter.is_control() { '\u{fffd}' } else { letter };
        let shown: String = show(&letters).replace('\t', "→").chars().map(printable).collect();
        (line.start < self.grid.ascii.len()).then(|| (format!("{start}{shown}{end}"), start.chars().count() + caret))
    }

    pub(crate) fn whole(&self) -> String {
        show(&self.letters(0..self.grid.ascii.len())).lines().map(|line| format!("{line}\n")).collect()
    }

    /// The masked words of the value at a position, which a message about that value must not quote. Those of its
    /// neighbours are left out: a message quotes none of them, and a mask in its own words would give them away.
    pub(crate) fn masked_words(&self, at: Position) -> HashSet<String> {
        let start = self.grid.offset(at);
        let value = self.secrets.ends.get(&start).map_or_else(|| self.grid.line_around(start), |end| start..*end);
        let value = value.start.max(start.saturating_sub(CONTEXT))..value.end.min(start + 10 * CONTEXT);
        let masked = self.letters(value.clone()).into_iter().zip(value);
        let text: String =
            masked.map(|(shown, at)| if shown.is_none() { self.grid.letters[at] } else { ' ' }).collect();
        text.replace("\\n", " ").split(|letter: char| !letter.is_alphanumeric()).map(str::to_owned).collect()
    }

    /// The characters in a range, with None for each that is masked. Line breaks and indentation never are.
    fn letters(&self, range: Range<usize>) -> Vec<Option<char>> {
        let text = &self.grid.ascii;
        let searched = range.start.saturating_sub(CONTEXT)..text.len().min(range.end + CONTEXT);
        let mut is_masked = self.secrets.is_secret[searched.clone()].to_vec();
        // Each escape is replaced by what it means, padded to the same length.
        for found in find_possible_credentials(&text[searched.clone()].replace("\\n", " \n").replace("\\t", "  ")) {
            if !self.secrets.flags.contains(&(searched.start + found.start)) {
                is_masked[found].fill(true);
            }
        }
        let mut is_indentation = self.grid.line_around(range.start).start == range.start;
        let letter = |at: usize| {
            let letter = self.grid.letters[at];
            is_indentation = letter == '\n' || (is_indentation && letter.is_whitespace());
            (is_indentation || !is_masked[at - searched.start]).then_some(letter)
        };
        range.map(letter).collect()
    }
}

fn show(letters: &[Option<char>]) -> String {
    let runs = letters.chunk_by(|left, right| left.is_some() == right.is_some());
    runs.map(|run| run.iter().copied().collect::<Option<String>>().unwrap_or_else(|| MASK.into())).collect()
}
