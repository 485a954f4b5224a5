//! What looks like a secret in one line, whatever surrounds the line.

use std::ops::Range;

use nodeup_render::nearest;

use crate::shape::KEY_NAMES;

const SECRET_KEYS: [&str; 4] = ["base64", "bootstrapToken", "content", "kubeconfig"];
/// Secrets only by these very names, since other programs have many that resemble them.
const EXACT_SECRET_KEYS: [&str; 3] = ["client", "headers", "value"];
/// A section of the kubelet's config in YAML, but a header with a login in containerd's TOML.
const KUBELET_AUTHORIZATION: &str = "authorization";
const SECRET_ENDINGS: [&str; 11] = [
    "token",
    "password",
    "passwd",
    "secret",
    "key-data",
    "credential",
    "credentials",
    "privatekey",
    "_key",
    "auth",
    "authorization",
];

pub(super) fn is_secret_key(key: &str) -> bool {
    let ends_with = |ending: &&str| {
        let start = key.len().checked_sub(ending.len());
        start.is_some_and(|start| key.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    let is_misspelt = || resembles(key, SECRET_KEYS) && (SECRET_KEYS.contains(&key) || !KEY_NAMES.contains(key));
    // The dialect's own `secret` only says that there is one, and its kind is no misspelt `kubeconfig`.
    key != "secret"
        && key != KUBELET_AUTHORIZATION
        && !key.eq_ignore_ascii_case("NodeConfig")
        && (SECRET_ENDINGS.iter().any(ends_with) || EXACT_SECRET_KEYS.contains(&key) || is_misspelt())
}

/// Whether a word is one of the dialect's keys, or a misspelling of one.
pub(super) fn is_our_key(word: &str) -> bool {
    KEY_NAMES.contains(word) || resembles(word, KEY_NAMES.iter().copied())
}

/// This may run for each line of a large file, so words with quite other letters are ruled out first.
fn resembles<'a>(word: &str, keys: impl IntoIterator<Item = &'a str>) -> bool {
    let letters = |word: &str| word.bytes().fold(0u32, |set, byte| set | 1 << (byte % 32));
    let is_close = |key: &&str| key.len().abs_diff(word.len()) <= 3 && (letters(key) ^ letters(word)).count_ones() <= 4;
    let mut close = keys.into_iter().filter(is_close).peekable();
    close.peek().is_some() && nearest(word, close).is_some()
}

pub(super) fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '-'
}

/// What follows a secret's key, unless the tree has that key; what is quoted in a secret file that has lost its
/// `content` key; a bootstrap token; and a URL's login and query.
pub(super) fn masks(
    line: &[char],
    is_parsed: bool,
    may_have_slips: bool,
    is_in_tree: impl Fn(usize) -> bool,
) -> Vec<Range<usize>> {
    let mut masks = Vec::from_iter(after_secret_key(line, is_in_tree).map(|start| start..line.len()));
    let text: String = line.iter().collect();
    if text.contains("secret: true") && !text.contains("content:") {
        let mut quotes = (0..line.len()).filter(|&at| "\"'".contains(line[at]));
        masks.extend(quotes.next().map(|first| first..quotes.next_back().map_or(line.len(), |last| last + 1)));
    }
    for (range, word) in runs(line, |letter| letter.is_ascii_alphanumeric() || letter == '.') {
        let halves = word.split_once('.').filter(|(_, secret)| !secret.contains('.'));
        if halves.is_some_and(|(id, secret)| (5..=7).contains(&id.len()) && secret.len() >= 14) {
            masks.push(range);
        }
    }
    // In a file that does not parse, a quote or a space may be a stray one, inside a password.
    let scheme = line.windows(3).position(|three| three == [':', '/', '/']).filter(|_| !is_parsed);
    masks.extend(scheme.zip(line.iter().rposition(|letter| *letter == '@')).map(|(scheme, at)| scheme + 3..at));
    for (range, word) in runs(line, |letter| !letter.is_whitespace() && letter != '"') {
        let find = |wanted: char| range.clone().filter(move |&index| line[index] == wanted);
        let scheme = line[range.clone()].windows(3).position(|three| three == [':', '/', '/']);
        let host = range.start + scheme.map_or(0, |scheme| scheme + 3);
        // An image's digest and a unit's instance have an `@` too.
        let has_login =
            word.rsplit_once('@').is_some_and(|(before, after)| before.contains(':') && !after.starts_with("sha256:"));
        masks.extend(find('@').next_back().filter(|_| has_login).map(|at| host..at));
        // A password whose `@` is lost stands where a port would.
        let path = find('/').find(|&at| at >= host).unwrap_or(range.end);
        let port = find(':').find(|at| scheme.is_some() && (host..path).contains(at) && line[host] != '[');
        let is_no_port = |at: &usize| line.get(at + 1).is_some_and(|first| first.is_alphabetic());
        masks.extend(port.filter(|at| may_have_slips && is_no_port(at) && !has_login).map(|at| at + 1..path));
        // Where quotes are in doubt, so is the end of a query.
        let is_quoted = range.start > 0 && line[range.start - 1] == '"';
        let end =
            (range.end..line.len()).find(|&at| is_parsed && (!is_quoted || line[at] == '"')).unwrap_or(line.len());
        masks.extend(find('?').next().filter(|_| word.contains([':', '='])).map(|at| at + 1..end));
    }
    masks
}

fn after_secret_key(line: &[char], is_in_tree: impl Fn(usize) -> bool) -> Option<usize> {
    let words = runs(line, is_word);
    words.iter().enumerate().find_map(|(index, (range, word))| {
        let is_quoted = range.start > 0 && "\"'".contains(line[range.start - 1]);
        if is_in_tree(range.start) || is_quoted && is_in_tree(range.start - 1) {
            return None;
        }
        // A stray character may have split the key.
        let rejoined = || words[..index].last().map(|(_, before)| format!("{before}{word}"));
        let is_rejoined = || rejoined().is_some_and(|key| key == "password" || SECRET_KEYS.contains(&key.as_str()));
        let after = range.end + line[range.end..].iter().take_while(|letter| "\"' \t".contains(**letter)).count();
        match line.get(after) {
            Some('=') if word == KUBELET_AUTHORIZATION => Some(after + 1),
            _ if !is_secret_key(word) && !is_rejoined() => None,
            Some(':' | '=') => Some(after + 1 + usize::from(line.get(after + 1) == Some(&' '))),
            _ => (is_quoted || SECRET_KEYS.contains(&word.as_str()) && line.get(range.end) != Some(&'/'))
                .then_some(after),
        }
    })
}

pub(super) fn runs(line: &[char], belongs: impl Fn(char) -> bool) -> Vec<(Range<usize>, String)> {
    let mut start = 0;
    let runs = line.split(|letter| !belongs(*letter)).map(|run| {
        let range = start..start + run.len();
        start = range.end + 1;
        (range, run.iter().collect::<String>())
    });
    runs.filter(|(range, _)| !range.is_empty()).collect()
}
