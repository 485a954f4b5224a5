use crate::{Invalid, Sha256Digest, has_only};

/// `oci://HOST/REPOSITORY:TAG` or `oci://HOST/REPOSITORY@DIGEST`, with `#FILE` if the artifact has several.
#[derive(Debug, PartialEq, Eq)]
pub struct OciLocation<'a> {
    /// With its port.
    pub host: &'a str,
    pub repository: &'a str,
    /// A tag or a digest.
    pub reference: &'a str,
    pub file: Option<&'a str>,
}

impl<'a> OciLocation<'a> {
    /// The error quotes nothing of `location`, in which someone may have put a login.
    pub fn parse(location: &'a str) -> Result<Self, Invalid> {
        let parts = || {
            let (host, rest) = location.split_once("://")?.1.split_once('/')?;
            let (name, file) = rest.split_once('#').map_or((rest, None), |(name, file)| (name, Some(file)));
            let (repository, reference) = match name.split_once('@') {
                Some((name, digest)) => {
                    digest.strip_prefix("sha256:")?.parse::<Sha256Digest>().ok()?;
                    (name.split(':').next()?, digest)
                }
                None => name.split_once(':').filter(|(_, tag)| is_word(tag))?,
            };
            let is_valid = !host.is_empty() && has_only(host, "-.:[]") && repository.split('/').all(is_word);
            is_valid.then_some(Self { host, repository, reference, file })
        };
        let remedy = "write oci://HOST/REPOSITORY:TAG, and give a login in `containerd.registries`";
        parts().ok_or_else(|| Invalid::new("it names no artifact of a registry", remedy))
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric() || letter == '_') && has_only(text, "._-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_has_a_tag_or_a_digest() {
        let expected = OciLocation { host: "r.test:5000", repository: "a/b", reference: "v1.2", file: Some("c") };
        assert_eq!(OciLocation::parse("oci://r.test:5000/a/b:v1.2#c"), Ok(expected));
        let digest = format!("sha256:{}", "0".repeat(64));
        assert_eq!(OciLocation::parse(&format!("oci://r.test/a:1@{digest}")).unwrap().reference, digest);
        for bad in
            ["r.test/a", "r.test", "r.test/a:", "r.test/../a:1", "u:pw@r.test/a:1", "r.test/a@sha256:1", "r.test/a:1?b"]
        {
            assert!(OciLocation::parse(&format!("oci://{bad}")).is_err(), "{bad}");
        }
    }
}
