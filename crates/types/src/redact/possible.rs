//! Finds what may be a credential, in text that is cut short, mistyped or in no known format.

use std::ops::Range;

use super::names::ends_like_a_secret;
use super::url::redact_url;
use super::words::{Word, pieces, up_to, words};
use crate::BootstrapToken;

/// Without `Authorization` before it, a shorter word after `Basic` or `Bearer` is taken for prose.
const SHORTEST_BEARER_TOKEN: usize = 16;

/// The ranges may overlap, and are in no order.
pub(super) fn find_possible(text: &str) -> Vec<Range<usize>> {
    let mut found = in_urls(text);
    let (mut before, mut covered) = (["", ""], 0);
    for Word { text: word, start, gap } in words(text) {
        if gap.contains('\n') {
            before = ["", ""];
        }
        if start >= covered && is_introduced(word, gap, before) {
            // A password may hold any character but the one that ends it.
            let quote = gap.chars().next_back().filter(|it| matches!(it, '"' | '\''));
            let value = match quote {
                Some(quote) => up_to(&text[start..], &[quote, '\n']),
                None => up_to(&text[start..], &[' ', '\t', '\r', '\n', '"', '\'']),
            };
            covered = start + value.len();
            found.push(start..covered);
        }
        for (at, part) in pieces(word, |letter| !letter.is_ascii_alphanumeric() && letter != '.') {
            if part.starts_with("eyJ") && word[at..].contains('.') {
                // A JSON web token.
                found.push(start + at..start + word.len());
                break;
            }
            found.extend(bootstrap_token_length(part).map(|length| start + at..start + at + length));
        }
        before = [word, before[0]];
    }
    found
}

/// Whether the words before this one, the nearest first, say that it is a secret.
fn is_introduced(word: &str, gap: &str, [name, earlier]: [&str; 2]) -> bool {
    let is_scheme = |word: &str| ["bearer", "basic"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    let is_assigned = gap.trim_end_matches(['"', '\'', '\\', ' ', '[']).ends_with(['=', ':']);
    let is_harmless = word.starts_with(['/', '<']) || matches!(word, "true" | "false") || is_scheme(word);
    ((is_assigned || name.starts_with("--")) && !is_harmless && ends_like_a_secret(name))
        || (is_scheme(name) && (word.len() >= SHORTEST_BEARER_TOKEN || ends_like_a_secret(earlier)))
}

/// A token with a character too many or too few gives away as much as a valid one.
fn bootstrap_token_length(word: &str) -> Option<usize> {
    let (id, secret) = word.trim_end_matches('.').split_once('.')?;
    let is_random = secret.contains(|it: char| it.is_ascii_digit()) && !secret.contains('.');
    if (5..=7).contains(&id.len()) && secret.len() >= 14 && is_random {
        return Some(id.len() + 1 + secret.len());
    }
    word.get(..BootstrapToken::LENGTH).filter(|it| BootstrapToken::parse(it.as_bytes()).is_ok()).map(str::len)
}

/// The logins and queries of URLs, which need not be well formed.
fn in_urls(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut covered) = (Vec::new(), 0);
    for (start, word) in pieces(text, |letter| letter.is_whitespace() || letter == '"') {
        let host = word.find("://").map_or(0, |at| at + "://".len());
        let rest = &word[host..];
        let authority = up_to(rest, &['/']);
        // An image's digest and a unit's instance have an `@` too.
        let login = rest.rsplit_once('@').filter(|(login, after)| {
            !after.starts_with("sha256:") && (login.contains(':') || (host > 0 && redact_url(word).contains("://***")))
        });
        if let Some((login, _)) = login {
            found.push(start + host..start + host + login.len());
        } else if let Some((name, port)) = authority.split_once(':')
            && (host > 0 && !name.starts_with('[') && port.starts_with(char::is_alphabetic))
            && !port.trim_end_matches(char::is_numeric).eq_ignore_ascii_case("port")
        {
            // A password that has lost its `@` stands where a port would. `PORT` or `Port2` is a placeholder.
            found.push(start + host + name.len() + 1..start + host + authority.len());
        }
        // containerd adds `ns=` to each request to a mirror.
        if let Some((address, query)) = word.split_once('?')
            && (start >= covered && (address.trim_end_matches(':').contains(':') || query.contains('=')))
            && (!query.starts_with("ns=") || query.contains('&'))
        {
            let from = start + address.len() + 1;
            let query = if text[..start].ends_with('"') { up_to(&text[from..], &['"', '\n']) } else { query };
            covered = from + query.trim_end_matches('\'').len();
            found.push(from..covered);
        }
    }
    found
}
