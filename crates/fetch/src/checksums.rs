//! Publishers' checksum files: a bare hash, or `sha256sum`'s lines, perhaps inside a PGP signature.

use nodeup_types::Sha256Digest;

pub(crate) fn find(listing: &str, file: &str) -> Option<Sha256Digest> {
    let listed = listing.lines().find_map(|line| {
        let (hash, name) = line.trim().split_once(char::is_whitespace)?;
        let name = name.trim_start_matches([' ', '*']).rsplit('/').next()?;
        if name == file { hash.parse().ok() } else { None }
    });
    listed.or_else(|| listing.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_publishers_format() {
        let (a, b) = (Sha256Digest::of("a"), Sha256Digest::of("b"));
        assert_eq!(find(&format!("{a}"), "kubelet"), Some(a));
        assert_eq!(find(&format!("{a} *dist/x.tgz\r\n"), "x.tgz"), Some(a));
        let signed = format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n{a}  runc.amd64\n{b}  runc.arm64\n");
        assert_eq!(find(&signed, "runc.arm64"), Some(b));
        assert_eq!(find(&signed, "runc.s390x"), None);
        assert_eq!(find("<html>", "kubelet"), None);
    }
}
