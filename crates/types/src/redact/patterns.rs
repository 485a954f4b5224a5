//! The credential patterns taken together.

use std::ops::Range;

use super::commands::find_passwords;
use super::named::find_named;
use super::possible::find_possible;
use super::words::is_separator;
use crate::PLACEHOLDER;

/// Where the values are that are very likely credentials, in order.
pub fn find_credentials(text: &str) -> Vec<Range<usize>> {
    merge([find_named(text), find_passwords(text)].concat())
}

/// Like [`find_credentials`], but also with the values that only may be credentials.
pub fn find_possible_credentials(text: &str) -> Vec<Range<usize>> {
    merge([find_credentials(text), find_possible(text)].concat())
}

/// The text with a placeholder for each value that is very likely a credential. None if it has no such value.
pub fn mask_credentials(text: &str) -> Option<String> {
    replace(text, &find_credentials(text), PLACEHOLDER)
}

/// Whether the second of two arguments looks like a credential, as in `--token VALUE`.
pub fn is_secret_after(flag: &str, word: &str) -> bool {
    let is_flag = flag.starts_with("--") && !flag.contains(is_separator);
    is_flag && find_named(&format!("{flag} '{word}'")).first().is_some_and(|it| it.start == flag.len() + 2)
}

/// Sorts ranges, joins those that overlap, and drops empty ones.
pub(super) fn merge(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// Puts the mask in place of each range. They must be sorted and must not overlap. None if there are none.
pub(super) fn replace(text: &str, ranges: &[Range<usize>], mask: &str) -> Option<String> {
    let (mut masked, mut copied) = (String::new(), 0);
    for range in ranges {
        masked.extend([&text[copied..range.start], mask]);
        copied = range.end;
    }
    (copied > 0).then(|| masked + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_looks_like_a_credential_is_masked_and_nothing_else() {
        for text in [
            "export API_TOKEN=SECRET\nrun",
            "join --token SECRET --debug",
            r#"{"Auth":"SECRET"}"#,
            "password: \"SECRET\"\n",
            r#"{"auths": {"r.test": {"auth": "SECRET"}}}"#,
            "curl -H 'Authorization: Bearer SECRET' https://h.test",
            "proxy = http://me:SECRET@p.test:3128/",
            "authorization: token SECRET",
            "Authorization:\n  - token SECRET",
            "app_secret=SECRET; DB_PASS=SECRET passwd=SECRET private_key=SECRET\nsecret: SECRET",
            "echo default login me password SECRET",
            "- name: API_TOKEN\n  value: SECRET",
            "- --token\n- SECRET",
            r#"args: ["--token", "SECRET"]"#,
            "join --token \\\n  SECRET",
            "curl -s -u me:SECRET h.test",
            r#"X-Api-Key = ["SECRET"]"#,
            r#"X-Api-Key = [\"SECRET"#,
        ] {
            let masked = mask_credentials(&text.replace("SECRET", "zq7:zq7=,"));
            assert_eq!(masked.as_deref(), Some(&*text.replace("SECRET", PLACEHOLDER)));
            assert_eq!(
                mask_credentials(&masked.unwrap()).filter(|again| *again != text.replace("SECRET", PLACEHOLDER)),
                None
            );
        }
        assert_eq!(mask_credentials("join abcdef.0123456789abcdef").unwrap(), "join <secret>");
        assert_eq!(mask_credentials("get https://zq7zq7@h.test/a").unwrap(), "get https://<secret>@h.test/a");
        for text in [
            "password requisite pam_pwquality.so",
            "automountServiceAccountToken: false\ntopologyKey: kubernetes.io/hostname",
            "--token-auth-file=/srv/tokens.csv --token=$TOKEN --password=${PASSWORD} --token=$(cat /a)",
            "gpgkey=https://h.test:8443/key.asc\nimage: https://h.test:5000/a@sha256:1234567",
            "token:\n  projected-1: true",
            "# the token: whatever the server gives",
            "# Basic configuration\nBasic troubleshooting is in the wiki\n# Basic sanity-check",
            "# Authorization\n# Bearer authentication",
            r#"[{"secret":false},{"token":true}]"#,
            "get --with-token https://old.test/x",
            "passwd: files\nsecretName: tls-1\nimagePullSecret: login-1\nIMAGE_PULL_SECRET=login-1\nsecret: my-login",
            "me ALL=NOPASSWD:SETENV: ALL\nget --secret=join-1 ${TOKEN:-$OTHER} --token --dry-run=1",
            "run -u 100000:100000 --password=/run/secrets/DB_1 --token\nnext-command",
        ] {
            assert_eq!(mask_credentials(text), None);
        }
    }
}
