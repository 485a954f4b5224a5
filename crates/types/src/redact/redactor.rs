//! Hides the values that are known to be secret, wherever they occur.

use std::collections::BTreeSet;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::patterns::{find_credentials, find_possible_credentials, merge, replace};
use super::possible::find_possible;
use super::words::is_separator;
use crate::BootstrapToken;

/// What stands for a secret in a log or an excerpt.
pub const MASK: &str = "***";
/// Hiding anything shorter would hide ordinary words.
const SHORTEST: usize = 4;
/// The same limit for a value that is only guessed to be a secret.
const SHORTEST_GUESS: usize = 8;

#[derive(Default)]
pub struct Redactor {
    known: BTreeSet<String>,
}

impl Redactor {
    /// Adds one secret value, also as it reads in base64, in JSON and in a shell's trace.
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            // The last letter of the base64 depends on what follows, such as a line break.
            let encoded = STANDARD_NO_PAD.encode(secret);
            let quoted = serde_json::json!(secret).to_string();
            self.known.extend([secret, &encoded[..encoded.len() - 1], &quoted[1..quoted.len() - 1]].map(str::to_owned));
            self.known.insert(secret.replace('\'', r"'\''"));
        }
    }

    /// Adds a text that is secret as a whole: each line, each value, and each word that looks random.
    pub fn add_secret_text(&mut self, text: &str) {
        let is_separator = |letter: char| is_separator(letter) || matches!(letter, '<' | '>');
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
        let words = text.split(is_separator).filter(|word| word.contains(|it: char| it.is_ascii_digit()));
        let pairs = text.split(['\n', ',', ';']).filter_map(|part| part.rsplit_once([':', '=']));
        let values = pairs.map(|(_, value)| value.trim_matches(is_separator)).filter(|value| !value.starts_with('/'));
        lines.chain(words.chain(values).filter(|part| part.len() >= SHORTEST_GUESS)).for_each(|part| self.add(part));
        self.add_possible_credentials(text);
    }

    /// Adds whatever may be a credential in a text that is otherwise public.
    pub fn add_possible_credentials(&mut self, text: &str) {
        for range in find_possible(text) {
            let value = &text[range.clone()];
            // A program may print the password of a login alone, or the second half of a token.
            let password = if text[range.end..].starts_with('@') { value.split_once(':') } else { None };
            let token = BootstrapToken::parse(value.as_bytes()).ok().and(value.split_once('.'));
            let parts = [value].into_iter().chain(password.or(token).map(|(_, secret)| secret));
            parts.filter(|part| part.len() >= SHORTEST_GUESS).for_each(|part| self.add(part));
        }
        self.add_credentials(text);
    }

    /// Adds what a diff would mask in a text.
    pub fn add_credentials(&mut self, text: &str) {
        for value in find_credentials(text).into_iter().map(|range| &text[range]) {
            self.add(value);
            // A shell may end the value sooner than the pattern does.
            self.add(value.split([';', '&', '|', ')', ',', '\\']).next().unwrap_or_default());
        }
    }

    /// Masks only the known values. This is for our own messages, where a pattern would mask ordinary words.
    pub fn hide_known(&self, text: &str) -> String {
        mask(text, self.find_known(text))
    }

    /// Masks the known values, private keys, and whatever may be a credential. This is for text that others wrote.
    pub fn redact(&self, text: &str) -> String {
        let (mut redacted, mut is_in_key) = (String::new(), false);
        for line in text.lines() {
            let is_boundary = line.contains("PRIVATE KEY-----");
            if is_boundary || is_in_key {
                // A key that a log has cut short ends at the first line that is not base64.
                let is_base64 = |word: &str| word.len() >= 40 || word.ends_with('=');
                is_in_key =
                    !line.contains("-----END") && (is_boundary || line.split(' ').next_back().is_some_and(is_base64));
                redacted += MASK;
            } else {
                let mut found = find_possible_credentials(line);
                found.retain(|range| range.len() >= SHORTEST);
                // The line may repeat a value without the name that gave it away.
                let values: BTreeSet<&str> = found.iter().map(|range| &line[range.clone()]).collect();
                found.extend(values.into_iter().flat_map(|value| occurrences(line, value)));
                redacted += &mask(line, [found, self.find_known(line)].concat());
            }
            redacted.push('\n');
        }
        redacted
    }

    fn find_known(&self, text: &str) -> Vec<Range<usize>> {
        let present = self.known.iter().filter(|secret| text.contains(*secret));
        present.flat_map(|secret| occurrences(text, secret)).collect()
    }
}

fn occurrences(text: &str, value: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(value).map(|(start, found)| start..start + found.len())
}

fn mask(text: &str, ranges: Vec<Range<usize>>) -> String {
    replace(text, &merge(ranges), MASK).unwrap_or_else(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_diff_masks_is_known() {
        for text in [
            "sh -c 'API_KEY=zq7zq7zq7; exit 1'",
            "(TOKEN=zq7zq7zq7&&run)",
            "curl -u me:zq7zq7zq7 h.test",
            "docker login -p zq7zq7zq7",
        ] {
            let mut redactor = Redactor::default();
            redactor.add_possible_credentials(text);
            assert_eq!(redactor.redact("bad key zq7zq7zq7"), "bad key ***\n");
        }
    }

    #[test]
    fn what_looks_like_a_secret_goes_and_the_rest_stays() {
        let redactor = Redactor::default();
        for line in [
            "GET https://me:zq7zq7@h.test/a failed",
            "GET https://h.test/a?sig=zq7zq7",
            "DB_PASSWORD=a:b,zq7zq7 run",
            "run --api-key zq7zq7",
            r#"{"auth": "two words zq7zq7"}"#,
            r#"msg="{\"token\":\"zq7zq7\"}""#,
            "Authorization: Bearer zq7zq7zq7zq7zq7zq7",
            "joined with abcdef.zq7zq7zq7zq7zq7z.",
            "got eyJhbGci.zq7zq7.abc",
            "-----BEGIN EC PRIVATE KEY-----\nzq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7\n\
             zq7zq7\n-----END EC PRIVATE KEY-----",
        ] {
            assert!(!redactor.redact(line).contains("zq7"), "{}", redactor.redact(line));
        }
        for line in [
            "--authorization-mode=Webhook --tls-private-key=/etc/k.pem",
            "HEAD https://m.test/v2/a/manifests/1?ns=docker.io: 401 Unauthorized",
            "password = \"<secret, from the config>\"",
        ] {
            assert_eq!(redactor.redact(line).trim_end(), line);
        }
    }
}
