//! URLs as they are shown.

/// A URL without its login and its query, where tokens and signatures travel. It need not be well formed.
pub fn redact_url(url: &str) -> String {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    let (scheme, rest) = url.split_at(start);
    // A password may hold an unescaped `/` or `?`, so after a colon everything up to the last `@` goes.
    let login = rest.rfind('@').filter(|&at| {
        let authority = rest[..at].split(['/', '?', '#']).next().unwrap_or_default();
        let after_ipv6 = authority.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(_, after)| after);
        let port = after_ipv6.unwrap_or(authority).split_once(':').map(|(_, port)| port);
        authority.len() == at || authority.contains('@') || port.is_some_and(|port| port.parse::<u16>().is_err())
    });
    // With an `@` on each side of a `?`, there is no telling the host from the password or the query.
    if login.and_then(|at| rest[..at].split_once('@')).is_some_and(|(_, after)| after.contains('?')) {
        return format!("{scheme}***");
    }
    let (login, rest) = login.map_or(("", rest), |at| ("***", &rest[at..]));
    match rest.split_once('?') {
        Some((address, _)) => format!("{scheme}{login}{address}?***"),
        None => format!("{scheme}{login}{rest}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_login_and_query() {
        for (url, shown) in [
            ("https://user:pw@host/a", "https://***@host/a"),
            ("user:pw@host", "***@host"),
            ("https://token@host", "https://***@host"),
            ("https://user:p/w?x@host/a?sig=1", "https://***@host/a?***"),
            ("https://user:p:0/w@host/a", "https://***@host/a"),
            ("https://user:pw@host/a?mail=a@b&sig=1", "https://***"),
            ("https://[::1]:5000/a@b", "https://[::1]:5000/a@b"),
            ("https://host:5000/a@b", "https://host:5000/a@b"),
            ("https://host/a#sha256=1", "https://host/a#sha256=1"),
        ] {
            assert_eq!(redact_url(url), shown);
        }
    }
}
