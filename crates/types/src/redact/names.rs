//! Which names of keys, flags, headers and variables introduce a secret.

/// How the name of a credential ends, in lower case and without `-` and `_`.
const CREDENTIAL_ENDINGS: [&str; 11] = [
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
/// Endings that many harmless names have too.
const POSSIBLE_ENDINGS: [&str; 11] = [
    "auth",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "key",
    "key-data",
    "pass",
    "passwd",
    "secret",
    "signature",
];

/// Whether a value with this name is very likely a credential.
pub(super) fn names_a_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['-', '_'], "");
    match name.rsplit(['-', '_', '.']).next() {
        // These count only as words of their own, unlike in `bypass`, `NOPASSWD` and `existingSecret`.
        Some("pass" | "passwd") => true,
        // A flag such as `--secret` says which one to fetch.
        Some("secret") if !name.starts_with("--") => !joined.ends_with("pullsecret"),
        _ => CREDENTIAL_ENDINGS.iter().any(|ending| joined.ends_with(ending)),
    }
}

/// Whether a value with this name may be a secret. `DB_PASSWORD` ends like one, and `--authorization-mode` does not.
pub fn ends_like_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name != "key" && CREDENTIAL_ENDINGS.iter().chain(&POSSIBLE_ENDINGS).any(|ending| name.ends_with(ending))
}

/// Whether the value of a header or a variable with this name is taken for a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["api", "auth", "cookie", "credential", "key", "pass", "secret", "session", "signature", "token"]
        .iter()
        .any(|word| name.contains(word))
}
