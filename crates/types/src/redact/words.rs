//! Splits shell, YAML, JSON, TOML and log lines into words, without knowing which of them a text is.

pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    /// Its offset in bytes.
    pub(super) start: usize,
    /// What lies between the word before and this one.
    pub(super) gap: &'a str,
}

pub(super) fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let mut last_end = 0;
    pieces(text, is_separator).filter_map(move |(start, word)| {
        // The dash of a list's item belongs to the gap.
        if word.is_empty() || word == "-" {
            return None;
        }
        let gap = &text[last_end..start];
        last_end = start + word.len();
        Some(Word { text: word, start, gap })
    })
}

/// The parts between separators, each with its offset.
pub(super) fn pieces(text: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive(is_separator).scan(0, move |end, piece| {
        *end += piece.len();
        Some((*end - piece.len(), piece.trim_end_matches(is_separator)))
    })
}

pub(super) fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || "\"'\\=:,;{}[]".contains(letter)
}

/// Whether a gap has a line break that neither a backslash nor a list continues.
pub(super) fn ends_line(gap: &str) -> bool {
    gap.contains('\n') && !gap.contains(['\\', '-', '[', ','])
}

/// The text before the first of these characters.
pub(super) fn up_to<'a>(text: &'a str, ends: &[char]) -> &'a str {
    &text[..text.find(ends).unwrap_or(text.len())]
}
