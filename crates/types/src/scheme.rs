//! The kinds of location that files are fetched from.

use crate::{Invalid, OciLocation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// `file://`, or an absolute path.
    File,
    Http,
    Https,
    S3,
    /// Another provider's store that speaks S3's protocol, at `S3_ENDPOINT`.
    S3Compatible,
    Gcs,
    AzureBlob,
    Swift,
    /// An artifact in a registry of container images.
    Oci,
}

const NAMES: [(&str, Scheme); 12] = [
    ("https", Scheme::Https),
    ("http", Scheme::Http),
    ("file", Scheme::File),
    ("s3", Scheme::S3),
    ("do", Scheme::S3Compatible),
    ("hos", Scheme::S3Compatible),
    ("scw", Scheme::S3Compatible),
    ("linode", Scheme::S3Compatible),
    ("gs", Scheme::Gcs),
    ("azureblob", Scheme::AzureBlob),
    ("swift", Scheme::Swift),
    ("oci", Scheme::Oci),
];

impl Scheme {
    /// The error quotes nothing of `location` but its scheme, since the rest may hold a secret.
    pub fn of(location: &str) -> Result<Self, Invalid> {
        if location.starts_with('/') {
            return Ok(Self::File);
        }
        let is_name = |name: &&str| !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric());
        let name = location.split_once("://").map(|(name, _)| name).filter(is_name).map(str::to_ascii_lowercase);
        let cause = match name.as_deref() {
            None => "it is neither a URL nor an absolute path".into(),
            Some("k8s") => "k8s:// names objects in kOps' experimental API server, which nodeup does not read".into(),
            Some("memfs") => "memfs:// exists only in the memory of kOps' own tests".into(),
            Some(name) => match NAMES.iter().find(|(known, _)| *known == name) {
                Some((_, scheme)) => return Ok(*scheme),
                None => format!("nodeup cannot fetch {name}:// URLs"),
            },
        };
        Err(Invalid::new(cause, format!("use one of {}", NAMES.map(|(name, _)| format!("{name}://")).join(", "))))
    }

    /// The bucket and the key, still escaped, of a store's URL. For Azure they are the account and `CONTAINER/KEY`.
    pub fn bucket_and_key(self, location: &str) -> Result<(&str, &str), Invalid> {
        let (name, rest) = location.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_container =
            key.split_once('/').is_some_and(|(container, key)| !container.is_empty() && !key.is_empty());
        let is_dots = |part: &str| matches!(part.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..");
        // The bucket may become part of a host name. Only Swift's never does.
        let fits = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter) || self == Self::Swift;
        let cause = if bucket.contains(['@', ':']) || rest.contains(['?', '#']) {
            "a store's URL takes no login, port, query or fragment"
        } else if bucket.is_empty() || !bucket.chars().all(fits) {
            "it does not start with a bucket's name"
        } else if key.is_empty() || (self == Self::AzureBlob && !has_container) {
            "it names no object"
        } else if rest.replace("%2F", "/").replace("%2f", "/").split('/').any(is_dots) {
            "it has `.` or `..` in its path"
        } else {
            return Ok((bucket, key));
        };
        let form = if self == Self::AzureBlob { "ACCOUNT/CONTAINER/KEY" } else { "BUCKET/KEY" };
        Err(Invalid::new(cause, format!("write {name}://{form}")))
    }

    /// Like [`Self::of`], for the location of one file, which is checked as far as it can be offline.
    pub fn of_file(location: &str) -> Result<Self, Invalid> {
        let scheme = Self::of(location)?;
        let path = location.split_once("://").map_or(location, |(_, rest)| rest.trim_start_matches("localhost"));
        if scheme.is_store() {
            scheme.bucket_and_key(location)?;
        } else if scheme == Self::Oci {
            OciLocation::parse(location)?;
        } else if scheme == Self::File && !location.starts_with('/') && !path.starts_with('/') {
            return Err(Invalid::new("a file's URL takes no host and no relative path", "write file:///PATH"));
        }
        Ok(scheme)
    }

    /// Whether it is an object store, which is read with a cloud's login.
    pub fn is_store(self) -> bool {
        !matches!(self, Self::File | Self::Http | Self::Https | Self::Oci)
    }

    /// Whether the source proves who it is, so that what it serves can be trusted without a hash.
    pub fn is_authenticated(self) -> bool {
        self != Self::Http
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_is_known_by_its_start() {
        for (location, scheme) in [
            ("/srv/a://b", Scheme::File),
            ("HTTPS://host/a", Scheme::Https),
            ("hos://bucket/key", Scheme::S3Compatible),
            ("azureblob://account/container/key", Scheme::AzureBlob),
        ] {
            assert_eq!(Scheme::of(location), Ok(scheme));
        }
    }

    #[test]
    fn a_refusal_says_why_and_quotes_no_secret() {
        for (location, cause) in [
            ("k8s://hunter2/a", "API server"),
            ("memfs://hunter2/a", "tests"),
            ("ftp://user:hunter2@host", "ftp://"),
            ("user:hunter2@host/?next=https://a", "neither"),
            ("s3://key:hunter2@bucket/a", "no login"),
            ("gs://bucket/a?token=hunter2", "query"),
            ("s3://other.example\\/a", "bucket's name"),
            ("s3:///a", "bucket's name"),
            ("swift://container/", "no object"),
            ("azureblob://account/container", "ACCOUNT/CONTAINER/KEY"),
            ("do://bucket/a/%2E./b", "`..`"),
            ("file://relative/a", "file:///PATH"),
        ] {
            let error = Scheme::of_file(location).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
