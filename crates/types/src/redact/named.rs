//! Finds credentials by the name before them (`token=…`), or by their own form.
//!
//! Nodes store digests and file modes that depend on what this finds, so new patterns belong in the other modules.

use std::ops::Range;

use super::names::names_a_credential;
use super::words::{Word, ends_line, up_to, words};
use crate::BootstrapToken;

const SHORTEST_VALUE: usize = 6;

pub(super) fn find_named(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut before) = (Vec::<Range<usize>>::new(), Before::default());
    for Word { text: word, start, gap } in words(text) {
        before.gap = gap;
        if ends_line(gap) {
            before.has_authorization = false;
            before.has_curl = false;
        }
        if found.last().is_none_or(|last| last.end <= start) {
            found.extend(before.secret(word, &text[start..]).map(|it| start + it.start..start + it.end));
        }
        before.has_authorization |= word.to_ascii_lowercase().contains("authorization");
        before.has_curl |= word.ends_with("curl");
        before.words = [word, before.words[0], before.words[1]];
    }
    found
}

/// What comes before a word.
#[derive(Default)]
struct Before<'a> {
    /// The last three words, the nearest first.
    words: [&'a str; 3],
    /// What lies between the nearest and the word.
    gap: &'a str,
    /// Whether the line has had the word `authorization`, and whether it has had `curl`.
    has_authorization: bool,
    has_curl: bool,
}

impl Before<'_> {
    /// The secret at the start of `rest`, whose first word is `word`.
    fn secret(&self, word: &str, rest: &str) -> Option<Range<usize>> {
        let (name, gap) = (self.words[0], self.gap);
        if BootstrapToken::parse(word.as_bytes()).is_ok() {
            return Some(0..word.len());
        } else if gap == ":" && name.starts_with("//") && !name[2..].contains('/') {
            // `//user:password@host`, unless that is a port.
            let end = up_to(rest, &['@', '/', ' ', '\n', '"', '\'']).len();
            return (end > 0 && rest[end..].starts_with('@') && !rest.starts_with('$')).then_some(0..end);
        } else if gap == ":" && ["http", "https"].iter().any(|scheme| name.ends_with(scheme)) {
            let (login, _) = word.strip_prefix("//")?.split('/').next()?.split_once('@')?;
            let is_token = login.contains(|it: char| it.is_ascii_digit() || it.is_ascii_uppercase());
            return (is_token && is_opaque(login) && !login.starts_with(['$', '%'])).then_some(2..2 + login.len());
        } else if !self.introduces_a_secret() || self.is_reference(rest) {
            return None;
        }
        let value = match gap.chars().next_back() {
            Some(quote @ ('"' | '\'')) => up_to(rest, &[quote, '\n']),
            _ => up_to(rest, &[' ', '\t', '\r', '\n', '"', '\'']).trim_end_matches(';'),
        };
        // As in `{secret: false}`.
        let bare = value.trim_end_matches([',', '{', '}', ']']);
        let names_an_object = name == "secret" && bare.chars().all(|it| it.is_ascii_lowercase() || it == '-');
        (is_opaque(bare) && !names_an_object).then_some(0..value.len())
    }

    fn introduces_a_secret(&self) -> bool {
        let ([name, second, third], gap) = (self.words, self.gap);
        let is_scheme = gap == " " && ["bearer", "basic", "token"].iter().any(|it| name.eq_ignore_ascii_case(it));
        let is_assigned = gap.contains(['=', ':']) && !gap.contains(['\n', '{', '[', ',', ';']);
        let is_argument = name.starts_with("--") && !gap.contains(['=', ':', '{', '[', ']', ';']) && !ends_line(gap);
        let is_listed =
            (gap.contains(['=', ':']) && !gap.contains([']', ',']) && gap.contains('[') && gap.ends_with('"'))
                || (name.starts_with("X-") && gap.starts_with(':') && gap.contains('-'));
        (is_scheme && self.has_authorization)
            || ((is_assigned || is_argument || is_listed) && names_a_credential(name))
            // Docker's config, a pod's variable, a netrc and curl's login.
            || (is_assigned && name.eq_ignore_ascii_case("auth") && gap.starts_with(['"', '\\']))
            || (is_assigned && name == "value" && third == "name" && names_a_credential(second))
            || (gap == " " && name == "password" && third == "login")
            || (gap == ":" && self.has_curl && ["-u", "--user"].contains(&second))
    }

    /// A variable, a command, a placeholder, a path, a plain URL or the next flag is no secret.
    fn is_reference(&self, rest: &str) -> bool {
        if let Some(path) = rest.strip_prefix('/') {
            // A key in base64 may start with a slash too.
            let mut directory = path.chars().take_while(char::is_ascii_alphanumeric);
            let is_key = self.words[0].to_ascii_lowercase().ends_with("secret_access_key")
                || (rest.as_bytes().get(43) == Some(&b'=') && self.words[0].ends_with("Key"));
            return !is_key && !directory.any(|letter| letter.is_ascii_uppercase());
        } else if rest.starts_with("https://") || rest.starts_with("http://") {
            let mut url = rest.chars().take(2000).take_while(|it| !it.is_whitespace() && !"\"'".contains(*it));
            return !url.any(|letter| "@?".contains(letter));
        }
        // A bare colon is the shell's `${TOKEN:-default}`.
        let is_flag = rest.starts_with('-') && (self.gap == ":" || !self.gap.contains(['=', ':']));
        is_flag || ["$", "`", "<", "%", "./", "~/"].iter().any(|start| rest.starts_with(start))
    }
}

/// Whether a value is long enough for a credential, and is no ordinary word.
fn is_opaque(value: &str) -> bool {
    let is_word = value.chars().skip(1).all(|letter| letter.is_ascii_lowercase()) && value.len() < 2 * SHORTEST_VALUE;
    value.len() >= SHORTEST_VALUE && !is_word
}
