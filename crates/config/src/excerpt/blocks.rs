//! The lines that follow a secret's key. They may be the secret's even where a slip of indentation or a stray quote
//! has made YAML read them as something else, or not at all.

use nodeup_types::Position;

use super::spelling::{is_our_key, is_secret_key, is_word};
use super::tree::Survey;
use crate::shape::KEY_NAMES;

/// Without its `content:` line, a file's content reads as more of one of these.
const BESIDE_CONTENT: [&str; 5] = ["group", "mode", "owner", "path", "secret"];

/// Reads only as far as it is asked to, since the fault of a huge file is often near its start.
#[derive(Default)]
pub(super) struct Blocks {
    /// Each line's offset, and the column from which it is masked. They are small, for files of many lines.
    lines: Vec<(u32, Option<u16>)>,
    offset: usize,
    open: Option<Block>,
}

#[derive(Clone, Copy)]
struct Block {
    /// The indentation of its key.
    indent: usize,
    /// Its value was not complete on the key's line.
    goes_on: bool,
    /// A `---` has come since, so what YAML takes for the keys of a new document may be more of the secret.
    is_cut: bool,
}

impl Blocks {
    /// The line at a position, and the column, from 0, from which it must be masked.
    pub(super) fn line<'a>(
        &mut self,
        text: &'a str,
        at: Position,
        survey: &Survey,
    ) -> Option<(&'a str, Option<usize>)> {
        while self.lines.len() < at.line as usize && self.offset < text.len() {
            let line = text[self.offset..].split('\n').next()?;
            let masked_from = self.read(line, Position { line: self.lines.len() as u32 + 1, ..at }, survey);
            self.lines.push((self.offset as u32, masked_from.map(|column| column.try_into().unwrap_or(0))));
            self.offset += line.len() + 1;
        }
        let (start, masked_from) = *self.lines.get((at.line as usize).checked_sub(1)?)?;
        let end = self.lines.get(at.line as usize).map_or(self.offset, |next| next.0 as usize) - 1;
        Some((&text[start as usize..end], masked_from.map(usize::from)))
    }

    fn read(&mut self, line: &str, at: Position, survey: &Survey) -> Option<usize> {
        let content = line.trim_start_matches([' ', '\t', '-', '{', ',']);
        if content.is_empty() {
            self.open.iter_mut().for_each(|block| block.is_cut |= block.goes_on && line.starts_with("---"));
            return None;
        }
        let indent = line.len() - content.len();
        let name = content.trim_start_matches(['"', '\'']);
        let (word, rest) =
            name.split_at(name.find(|letter| !is_word(letter) && !"./".contains(letter)).unwrap_or(name.len()));
        let value = rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':');
        let value = value.filter(|value| value.is_empty() || value.starts_with(' ') || content.starts_with('"'));
        let at = Position { column: indent as u32 + 1, ..at };
        if survey.is_harmless_key(at) {
            self.open = None;
            return None;
        }
        let is_secret = is_secret_key(word);
        if let Some(block) = self.open {
            // Deeper down, only the tree can tell our keys from those of a kubeconfig.
            let has_ended = match value {
                Some(_) if indent <= block.indent => !block.goes_on || is_our_key(word),
                Some(_) => !block.goes_on && KEY_NAMES.contains(word),
                None if content.starts_with("[plugins.") => true,
                None => !block.goes_on && indent <= block.indent && KEY_NAMES.contains(word),
            };
            if !has_ended {
                let shows_key = survey.is_key(at) && word.len() < 20 && !block.is_cut;
                return Some(value.filter(|_| shows_key).map_or(indent, |value| line.len() - value.trim_start().len()));
            }
        }
        let value = value.unwrap_or(rest).trim();
        // A `|` after any word but ours may follow what is left of a secret's key.
        let is_stray_block = line.ends_with(['|', '>']) && !KEY_NAMES.contains(word) && !is_our_key(word);
        let goes_on =
            is_stray_block || ends_with_secret_key(line) || is_login_table(content) || is_secret && goes_on(value);
        self.open = (goes_on || is_secret || BESIDE_CONTENT.contains(&word)).then_some(Block {
            indent,
            goes_on,
            is_cut: false,
        });
        None
    }
}

fn goes_on(value: &str) -> bool {
    value.is_empty()
        || value.starts_with(['|', '>', '&', '#', '!'])
        || value.ends_with(['|', '>'])
        || value.matches(['"', '\'']).count() % 2 == 1
        || value.matches('{').count() > value.matches('}').count()
}

/// A header in containerd's TOML.
fn is_login_table(line: &str) -> bool {
    line.starts_with('[') && line.contains(".auth")
}

/// As where two lines were joined, or braces span lines.
fn ends_with_secret_key(line: &str) -> bool {
    let before = line.trim_end_matches([' ', '|', '>', '{']).strip_suffix(':');
    before
        .and_then(|before| before.trim_end_matches('"').rsplit(|letter| !is_word(letter)).next())
        .is_some_and(is_secret_key)
}
