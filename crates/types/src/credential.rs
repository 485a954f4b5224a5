//! Finds the credentials in a text that nobody has marked as a secret.
//!
//! A file in a format that exists to hold one is certain, and is kept private. A value that only looks like one is
//! masked wherever the text is shown; its file keeps its mode, since a wrong guess would lock out the file's reader.

use std::ops::Range;

use crate::BootstrapToken;

const MASK: &str = "<secret>";
const SHORTEST_VALUE: usize = 6;
/// How the name of a secret ends, in lower case and without `-` and `_`.
const NAME_ENDINGS: [&str; 11] = [
    "accesskey",
    "accountkey",
    "apikey",
    "authkey",
    "clientsecret",
    "passphrase",
    "password",
    "presharedkey",
    "privatekey",
    "secretkey",
    "token",
];

/// In PEM, in OpenPGP's armour, or as a kubeconfig has one.
pub fn holds_private_key(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let is_encoded = |rest: &str| rest.trim_start_matches([':', ' ', '"', '\'']).starts_with("LS0tLS1CRUdJTi");
    let is_key = |rest: &str| {
        // Headers may come before the body.
        let start = &rest.as_bytes()[..rest.len().min(500)];
        let mut runs = start.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
        rest.split('-').next().is_some_and(|label| label.contains("PRIVATE KEY"))
            && runs.any(|run| run.len() >= 40 && run.iter().any(u8::is_ascii_uppercase))
    };
    text.split("client-key-data").skip(1).any(is_encoded) || text.split("-----BEGIN ").skip(1).any(is_key)
}

/// Whether a file has a private key, or is Docker's config, a kubeconfig, a netrc or AWS's credentials with a login.
pub fn holds_credential(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let has = |words: &str| text.contains(words);
    let has_key = |key: &str| has(&format!("{key}:")) || has(&format!("\"{key}\""));
    let starts_entry =
        |line: &str| line.starts_with("machine ") || line.starts_with("default login ") || line == "default";
    let is_netrc = text.lines().any(starts_entry) && has("login ") && has("password ");
    // systemd-networkd, whose section is `[WireGuard]`, does not read its files as root.
    let sets_key = |line: &str| line.trim_start().starts_with("PrivateKey") && mask_credentials(line).is_some();
    let is_wireguard = text.lines().any(sets_key) && !has("[WireGuard]");
    let is_kubeconfig = ["clusters", "users", "user"].into_iter().all(has_key);
    let is_for_logins = has("\"auths\"") || is_kubeconfig || has("aws_secret_access_key");
    holds_private_key(bytes) || is_netrc || is_wireguard || (is_for_logins && mask_credentials(&text).is_some())
}

/// The text with a placeholder for each value that looks like a credential. None if it has no such value.
pub fn mask_credentials(text: &str) -> Option<String> {
    let (mut masked, mut copied) = (String::new(), 0);
    for secret in find_credentials(text) {
        masked.extend([&text[copied..secret.start], MASK]);
        copied = secret.end;
    }
    (copied > 0).then(|| masked + &text[copied..])
}

/// Whether the second of two arguments looks like a credential, as in `--token VALUE`.
pub fn is_secret_after(flag: &str, word: &str) -> bool {
    let is_flag = flag.starts_with("--") && !flag.contains(is_break);
    is_flag && find_credentials(&format!("{flag} '{word}'")).first().is_some_and(|it| it.start == flag.len() + 2)
}

/// Where the values are that look like credentials, in order.
pub fn find_credentials(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut before) = (Vec::<Range<usize>>::new(), Before::default());
    let (mut start, mut end) = (0, 0);
    for piece in text.split_inclusive(is_break) {
        let (at, word) = (start, piece.trim_end_matches(is_break));
        start += piece.len();
        // The dash of a list's item belongs to the gap.
        if word.is_empty() || word == "-" {
            continue;
        }
        before.gap = &text[end..at];
        if before.ends_line() {
            (before.has_authorization, before.has_curl) = (false, false);
        }
        if found.last().is_none_or(|last| last.end <= at) {
            found.extend(before.secret(word, &text[at..]).map(|it| at + it.start..at + it.end));
        }
        before.has_authorization |= word.to_ascii_lowercase().contains("authorization");
        before.has_curl |= word.ends_with("curl");
        before.words = [word, before.words[0], before.words[1]];
        end = at + word.len();
    }
    found
}

fn is_break(letter: char) -> bool {
    letter.is_whitespace() || "\"'\\=:,;{}[]".contains(letter)
}

/// What comes before a word.
#[derive(Default)]
struct Before<'a> {
    /// The nearest is first.
    words: [&'a str; 3],
    /// What lies between the nearest and the word.
    gap: &'a str,
    /// On the same line.
    has_authorization: bool,
    has_curl: bool,
}

impl Before<'_> {
    /// A backslash or a list carries a line on.
    fn ends_line(&self) -> bool {
        self.gap.contains('\n') && !self.gap.contains(['\\', '-', '[', ','])
    }

    /// The secret at the start of `rest`, whose first word is `word`.
    fn secret(&self, word: &str, rest: &str) -> Option<Range<usize>> {
        let (name, gap) = (self.words[0], self.gap);
        let up_to = |ends: &[char]| &rest[..rest.find(ends).unwrap_or(rest.len())];
        if BootstrapToken::parse(word.as_bytes()).is_ok() {
            return Some(0..word.len());
        } else if gap == ":" && name.starts_with("//") && !name[2..].contains('/') {
            // `//user:password@host`, unless that is a port.
            let end = up_to(&['@', '/', ' ', '\n', '"', '\'']).len();
            return (end > 0 && rest[end..].starts_with('@') && !rest.starts_with('$')).then_some(0..end);
        } else if gap == ":" && ["http", "https"].iter().any(|scheme| name.ends_with(scheme)) {
            let (login, _) = word.strip_prefix("//")?.split('/').next()?.split_once('@')?;
            let is_token = login.contains(|it: char| it.is_ascii_digit() || it.is_ascii_uppercase());
            return (is_token && is_opaque(login) && !login.starts_with(['$', '%'])).then_some(2..2 + login.len());
        } else if !self.introduces_a_secret() || self.is_reference(rest) {
            return None;
        }
        let value = match gap.chars().next_back() {
            Some(quote @ ('"' | '\'')) => up_to(&[quote, '\n']),
            _ => up_to(&[' ', '\t', '\r', '\n', '"', '\'']).trim_end_matches(';'),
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
        let is_argument = name.starts_with("--") && !gap.contains(['=', ':', '{', '[', ']', ';']) && !self.ends_line();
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

fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['-', '_'], "");
    match name.rsplit(['-', '_', '.']).next() {
        // These count only as words of their own, unlike in `bypass`, `NOPASSWD` and `existingSecret`.
        Some("pass" | "passwd") => true,
        // A flag such as `--secret` says which one to fetch.
        Some("secret") if !name.starts_with("--") => !joined.ends_with("pullsecret"),
        _ => NAME_ENDINGS.iter().any(|ending| joined.ends_with(ending)),
    }
}

/// Not `true`, and no word of prose.
fn is_opaque(value: &str) -> bool {
    let is_word = value.chars().skip(1).all(|letter| letter.is_ascii_lowercase()) && value.len() < 2 * SHORTEST_VALUE;
    value.len() >= SHORTEST_VALUE && !is_word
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
            assert_eq!(masked.as_deref(), Some(&*text.replace("SECRET", MASK)));
            assert_eq!(mask_credentials(&masked.unwrap()).filter(|again| *again != text.replace("SECRET", MASK)), None);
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

    #[test]
    fn a_file_for_logins_holds_a_credential_only_with_a_login_in_it() {
        for (text, holds) in [
            (r#"{"auths":{"r.test":{"auth":"bWU6enE3"}}}"#, true),
            (r#"{"auths":{},"credsStore":"ecr-login"}"#, false),
            ("clusters: []\ncontexts: []\nusers:\n- user:\n    token: zq7zq7zq7", true),
            ("clusters: []\ncontexts: []\nusers:\n- user:\n    tokenFile: /etc/token", false),
            ("machine h.test\n  login me\n  password secret\n", true),
            ("[default]\naws_secret_access_key = zq7/zq7zq7", true),
            ("password = zq7zq7zq7", false),
            ("clusters: [a]\ncontexts: [b]\ntoken: ServiceAccount", false),
            ("alias a='k config get-contexts'\nalias b='k config get-clusters'\nTOKEN=zq7zq7", false),
            (r#"patterns: ["-----BEGIN RSA PRIVATE KEY-----"]"#, false),
            ("aws_secret_access_key = /zq7zq7/K7MDENG", true),
            (r#"{"auths":{"r.test":{"password":"-zq7zq7"}}}"#, true),
            ("[Interface]\nPrivateKey = /q7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7z=", true),
            ("[WireGuard]\nPrivateKey = zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7zq7z=", false),
            ("default login me password secret", true),
        ] {
            assert_eq!(holds_credential(text.as_bytes()), holds, "{text}");
        }
    }
}
