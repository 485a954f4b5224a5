//! Source lines for error messages, with anything that may be a secret masked.
//!
//! A config that has errors cannot be trusted to have its secrets under the right keys. So three judges each mask
//! what they suspect: the tree, the indentation of the lines, and the spelling of one line. What a diff would take
//! for a credential is masked too.

mod blocks;
mod spelling;
mod tree;
mod words;

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::ops::Range;

use nodeup_types::{Origin, Position, Problems, Severity, find_credentials};

use self::blocks::Blocks;
use self::tree::Survey;
use self::words::MaskedWords;
use crate::yaml::{self, Budget, Node, Repeats};
use crate::{Input, text};

const MASK: &str = "***";
/// How many characters are shown before the place, and after it.
const WINDOW: usize = 100;
/// Masks are found in a wider part than is shown, so that the cut cannot hide a key from them.
const SEARCHED: usize = 20 * WINDOW;
/// A message is cut off before it has quoted this many lines.
const MOST_LINES_QUOTED: u32 = 500;

pub(crate) struct SourceFile {
    pub(crate) name: String,
    text: String,
    /// None if it could not be parsed.
    pub(crate) documents: Option<Vec<Node>>,
    /// The `content` keys that are known to hold no secret.
    pub(crate) public_contents: HashSet<Position>,
    /// A program wrote it and it parses, so no slip has moved a secret from under its key.
    is_regular: bool,
    survey: OnceCell<Survey>,
    blocks: RefCell<Blocks>,
}

/// The characters of a line around a place.
struct Part {
    letters: Vec<char>,
    /// How many characters of the line come before it.
    skipped: usize,
    is_masked: Vec<bool>,
}

impl SourceFile {
    pub(crate) fn parse(
        repeats: Repeats,
        file: u32,
        input: &Input,
        budget: &mut Budget,
        problems: &mut Problems,
    ) -> Self {
        let (text, documents) = match text::decode(&input.bytes).map(|text| text::normalize(&text)) {
            Ok(text) => {
                let documents = yaml::parse_with(repeats, &text, file, budget, problems);
                (text, documents)
            }
            Err(invalid) => {
                let origin = Origin { position: Some(Position { file, line: 1, column: 1 }), ..Origin::default() };
                problems.add(Severity::Error, &origin, invalid);
                (String::new(), None)
            }
        };
        let (name, public_contents) = (input.name.clone(), HashSet::new());
        let is_regular = matches!(repeats, Repeats::Kept) && documents.is_some();
        Self { name, text, documents, is_regular, public_contents, survey: OnceCell::new(), blocks: RefCell::default() }
    }

    /// The line at a position, and where in it the position falls, in characters from 0.
    pub(crate) fn excerpt(&self, at: Position) -> Option<(String, usize)> {
        let part = self.part(at, 2 * SEARCHED)?;
        let column = at.column.saturating_sub(1) as usize - part.skipped;
        let (shown, caret) =
            show(&part, column, column.saturating_sub(WINDOW)..part.letters.len().min(column + WINDOW));
        let printable = |letter: char| if letter.is_control() { '\u{fffd}' } else { letter };
        Some((shown.replace('\t', "→").chars().map(printable).collect(), caret))
    }

    pub(crate) fn masked_text(&self, file: u32) -> String {
        let parts = (1..).map_while(|line| self.part(Position { file, line, column: 1 }, usize::MAX));
        parts.map(|part| show(&part, 0, 0..part.letters.len()).0 + "\n").collect()
    }

    /// What is masked in the value at a position, and so must not be quoted by a message about it.
    pub(crate) fn masked_words(&self, at: Position) -> MaskedWords {
        let last = self.survey().last_line_of(at).min(at.line + MOST_LINES_QUOTED);
        let later = (at.line + 1..=last).map(|line| Position { line, column: 1, ..at });
        let mut words = MaskedWords::default();
        let extent = self.survey().extent_of(at).filter(|_| last == at.line).unwrap_or(0..usize::MAX);
        for mut part in [at].into_iter().chain(later).filter_map(|at| self.part(at, 2 * SEARCHED)) {
            // A message quotes no neighbour, and masking its own words would give that away.
            for (index, is_masked) in part.is_masked.iter_mut().enumerate() {
                *is_masked &= extent.contains(&(part.skipped + index));
            }
            words.add(&part.letters, &part.is_masked);
        }
        words
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Survey::new(self.documents.as_deref().unwrap_or_default(), &self.public_contents))
    }

    fn part(&self, at: Position, length: usize) -> Option<Part> {
        let survey = self.survey();
        let (line, masked_from) = self.blocks.borrow_mut().line(&self.text, at, survey)?;
        let skipped = (at.column as usize).saturating_sub(SEARCHED);
        let letters: Vec<char> = line.chars().skip(skipped).take(length).collect();
        let position = |index: usize| Position { column: (skipped + index + 1) as u32, ..at };
        let in_part =
            |columns: Range<usize>| columns.start.saturating_sub(skipped)..columns.end.saturating_sub(skipped);

        let mut masks = spelling::masks(&letters, self.documents.is_some(), !self.is_regular, |index| {
            survey.is_key(position(index))
        });
        let above = self.blocks.borrow_mut().line(&self.text, Position { line: at.line - 1, ..at }, survey);
        masks.extend(credentials(above.map_or("", |(line, _)| line), &letters));
        masks.extend(survey.masks(at.line).map(in_part));
        masks.extend(masked_from.filter(|_| !self.is_regular).map(|column| in_part(column..usize::MAX)));
        if skipped > 0 && self.documents.is_none() {
            masks.push(0..letters.len());
        }
        let mut is_masked = vec![false; letters.len()];
        for mask in masks {
            let end = mask.end.min(letters.len());
            is_masked[mask.start.min(end)..end].fill(true);
        }
        let indent = letters.iter().take_while(|letter| letter.is_whitespace()).count();
        is_masked[..indent].fill(false);
        Some(Part { letters, skipped, is_masked })
    }
}

/// The columns of what looks like a credential. Its name may be at the end of the line above.
fn credentials(above: &str, line: &[char]) -> Vec<Range<usize>> {
    // One byte stands for each character, and an escape for what it means.
    let narrow = |letter: char| if letter.is_ascii() { letter } else { '?' };
    let above: Vec<char> = above.chars().rev().take(WINDOW).collect();
    let text: String = above.iter().rev().chain(&['\n']).chain(line).copied().map(narrow).collect();
    let found = find_credentials(&text.replace("\\n", " \n").replace("\\t", "  "));
    let column = |at: usize| at.saturating_sub(above.len() + 1);
    found.into_iter().map(|range| column(range.start)..column(range.end)).collect()
}

fn show(Part { letters: line, is_masked, .. }: &Part, column: usize, window: Range<usize>) -> (String, usize) {
    let mut shown = String::from(if window.start > 0 { "…" } else { "" });
    let (mut caret, mut was_masked) = (None, false);
    for index in window.clone() {
        let is_masked = is_masked[index];
        if index == column {
            caret = Some(shown.chars().count() - if is_masked && was_masked { MASK.len() } else { 0 });
        }
        match (is_masked, line[index]) {
            (true, _) if was_masked => {}
            (true, _) => shown.push_str(MASK),
            (false, letter) => shown.push(letter),
        }
        was_masked = is_masked;
    }
    let caret = caret.unwrap_or(shown.chars().count());
    (shown + if window.end < line.len() { "…" } else { "" }, caret)
}
