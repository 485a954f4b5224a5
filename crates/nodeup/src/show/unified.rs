//! The hunks of a unified diff. imara-diff's own printer numbers some wrongly, and does not mark a missing newline.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput, Token};

const CONTEXT_LINES: u32 = 3;

pub(crate) fn unified_diff(old: &str, new: &str) -> String {
    let input = InternedInput::new(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let lines = |sign: char, side: &[Token], range: Range<u32>| {
        let line = |token: &Token| match input.interner[*token] {
            line if line.ends_with('\n') => format!("{sign}{line}"),
            line => format!("{sign}{line}\n\\ No newline at end of file\n"),
        };
        side[range.start as usize..range.end as usize].iter().map(line).collect::<String>()
    };
    let (changes, mut text) = (Vec::from_iter(diff.hunks()), String::new());
    for hunk in changes.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let above = first.before.start.min(CONTEXT_LINES);
        let below = (input.before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let before = first.before.start - above..last.before.end + below;
        text += &format!("@@ -{} +{} @@\n", span(&before), span(&(first.after.start - above..last.after.end + below)));
        let mut next = before.start;
        for change in hunk {
            text += &lines(' ', &input.before, next..change.before.start);
            text += &lines('-', &input.before, change.before.clone());
            text += &lines('+', &input.after, change.after.clone());
            next = change.before.end;
        }
        text += &lines(' ', &input.before, next..before.end);
    }
    text
}

fn span(lines: &Range<u32>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hunks_are_those_of_another_implementation() {
        let whole: String = (0..20).map(|number| format!("{number}\n")).collect();
        let mut texts = vec![String::new(), whole.trim_end().into(), whole.replace("\n2\n", "\n")];
        texts.extend(
            (0..20).map(|number| whole.replace("\n4\n", "\nx\n").replace(&format!("\n{number}\n"), "\ny\nz\n")),
        );
        for (old, new) in texts.iter().flat_map(|text| [(&whole, text), (text, &whole)]) {
            assert_eq!(unified_diff(old, new), similar::TextDiff::from_lines(old, new).unified_diff().to_string());
        }
    }
}
