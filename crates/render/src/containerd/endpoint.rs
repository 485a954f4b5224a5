//! Mirror endpoints, read as containerd reads them: with Go's `net/url`.
//!
//! One endpoint that containerd cannot parse makes it discard the whole hosts.toml and pull from the upstream.
//! The `url` crate would repair much of what Go rejects, so it cannot be the judge.

use std::net::{IpAddr, Ipv6Addr};

use nodeup_types::{Invalid, has_only, redact_url};
use percent_encoding::percent_decode_str;

const EXAMPLE: &str = "https://mirror.example.com:5000";
const SCHEME_RULE: &str = "rule 1: the scheme is lower-case http or https";
const HOST_RULE: &str = "rule 2: an endpoint is a URL with a host";
pub(super) const REPEAT_RULE: &str = "rule 3: a registry lists an endpoint once";
const LOOPBACK_RULE: &str = "rule 4: a loopback endpoint has a scheme";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    pub(super) rule: &'static str,
    pub(super) cause: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Endpoint {
    /// The endpoint as written, but without a login, because containerd ignores that and anyone can read the file.
    pub(super) key: String,
    /// The cleaned path, unless it is empty or `/`.
    pub(super) path: Option<String>,
    /// The host and its port, as written.
    pub(super) address: String,
    pub(super) is_loopback: bool,
    pub(super) is_ipv6: bool,
    pub(super) warnings: Vec<Invalid>,
}

impl Endpoint {
    pub(super) fn parse(text: &str) -> Result<Self, Refusal> {
        let malformed = |cause| Refusal { rule: HOST_RULE, cause };
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return Err(malformed("it holds a tab, a line break or another control character"));
        }
        let (scheme, rest) = match split_scheme(text) {
            Some((scheme @ ("http" | "https"), rest)) => (Some(scheme), rest),
            Some(_) => return Err(Refusal { rule: SCHEME_RULE, cause: "containerd cannot use this scheme" }),
            None if text.starts_with("http") => {
                return Err(malformed(
                    "containerd adds no https:// to text that starts with `http`, and so finds no host",
                ));
            }
            None => (None, text),
        };
        let (rest, fragment) = rest.split_once('#').map_or((rest, None), |(rest, fragment)| (rest, Some(fragment)));
        let (rest, has_query) = rest.split_once('?').map_or((rest, false), |(rest, _)| (rest, true));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (login, address) = authority.rsplit_once('@').map_or((None, authority), |(login, at)| (Some(login), at));
        if login.is_some_and(|login| !is_login(login)) {
            return Err(malformed("the part before `@` holds a character that needs escaping"));
        }
        let (host, port) = split_port(address).map_err(malformed)?;
        let bad_escape = || malformed("a `%` is not followed by two hexadecimal digits");
        decode(fragment.unwrap_or_default()).ok_or_else(bad_escape)?;
        let path = clean_path(&decode(path).ok_or_else(bad_escape)?);
        if scheme.is_none() && is_loopback(host) {
            let cause = "containerd now assumes https for it, where it once assumed http";
            return Err(Refusal { rule: LOOPBACK_RULE, cause });
        }

        let mut warnings = Vec::new();
        let mut key = text.to_owned();
        if let Some(login) = login {
            let start = scheme.map_or(0, |scheme| scheme.len() + "://".len()) + login.len() + 1;
            key = format!("{}://{}", scheme.unwrap_or("https"), &text[start..]);
            warnings.push(Invalid::new(
                "containerd ignores a login in an endpoint, so it is left out",
                "move it to `auth` in `containerd.registries`",
            ));
        }
        if has_query || fragment.is_some() {
            warnings.push(Invalid::new("containerd ignores an endpoint's query and fragment", "remove them"));
        }
        if !port.is_empty() && !port.parse::<u16>().is_ok_and(|port| port > 0) {
            warnings.push(Invalid::new(format!("nothing can listen on port {port}"), "use a port from 1 to 65535"));
        }
        let (is_loopback, is_ipv6) = (is_loopback(host), address.starts_with('['));
        Ok(Self { key, path, address: address.into(), is_loopback, is_ipv6, warnings })
    }

    pub(super) fn has_tls(&self) -> bool {
        !self.key.starts_with("http://")
    }
}

/// Returns a remedy that gives the right spelling of what `text` seems to mean.
pub(super) fn remedy(text: &str, rule: &str) -> String {
    let compact: String = text.chars().filter(|letter| !letter.is_whitespace() && !letter.is_control()).collect();
    if rule == LOOPBACK_RULE {
        let shown = redact_url(&compact);
        return format!("write `http://{shown}`, or `https://{shown}` if it speaks TLS");
    }
    let lower = compact.to_ascii_lowercase();
    let scheme = if lower.starts_with("http:") { "http" } else { "https" };
    let rest = match split_scheme(&compact) {
        Some((_, rest)) => rest,
        None if lower.starts_with("http:") || lower.starts_with("https:") => {
            compact[scheme.len() + 1..].trim_start_matches(['/', '\\'])
        }
        None => compact.strip_prefix("//").unwrap_or(&compact),
    };
    let guess =
        if rest.parse::<Ipv6Addr>().is_ok() { format!("{scheme}://[{rest}]") } else { format!("{scheme}://{rest}") };
    match Endpoint::parse(&guess) {
        Ok(endpoint) => format!("write `{}`", redact_url(&endpoint.key)),
        Err(_) => format!("write a host and, if need be, a numeric port, as in `{EXAMPLE}`"),
    }
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://").filter(|(scheme, _)| {
        scheme.starts_with(|letter: char| letter.is_ascii_alphabetic()) && has_only(scheme, "+-.")
    })
}

fn is_login(login: &str) -> bool {
    has_only(login, "-._:~!$&'()*+,;=%@") && decode(login).is_some()
}

/// The host without brackets, and the port, which may be empty.
fn split_port(address: &str) -> Result<(&str, &str), &'static str> {
    let (host, port) = if let Some(bracketed) = address.strip_prefix('[') {
        let (host, after) = bracketed.rsplit_once(']').ok_or("its `[` is not closed")?;
        let (literal, zone) = host.split_once("%25").unwrap_or((host, "none"));
        literal.parse::<Ipv6Addr>().map_err(|_| "its brackets do not hold an IPv6 address")?;
        check_host_name(zone)?;
        (literal, if after.is_empty() { after } else { after.strip_prefix(':').ok_or("text follows its `]`")? })
    } else {
        let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
        check_host_name(host)?;
        (host, port)
    };
    if port.bytes().all(|byte| byte.is_ascii_digit()) { Ok((host, port)) } else { Err("its port is not a number") }
}

fn check_host_name(host: &str) -> Result<(), &'static str> {
    let is_allowed =
        |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_.~!$&'()*+,;=<>\"%".contains(&byte);
    // Go accepts an escape in a host only for a byte outside ASCII, and for `%` itself.
    let escapes_well = |after: &str| after.starts_with("25") || after.bytes().next().is_some_and(|high| high >= b'8');
    if host.is_empty() {
        Err("it has no host")
    } else if host.contains(':') {
        Err("its host holds a colon; an IPv6 address needs brackets")
    } else if !host.bytes().all(is_allowed) || decode(host).is_none() || !host.split('%').skip(1).all(escapes_well) {
        Err("its host holds a space or another character that a host cannot have")
    } else {
        Ok(())
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

fn decode(text: &str) -> Option<String> {
    let is_escape = |after: &str| after.get(..2).is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
}

/// Go's `path.Clean` of an absolute path, or None if that is `/`.
pub fn clean_path(path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    (!names.is_empty()).then(|| format!("/{}", names.join("/")))
}
