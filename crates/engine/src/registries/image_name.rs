/// `HOST/PATH:TAG` or `HOST/PATH@DIGEST` in its three parts.
pub fn split_image(image: &str) -> (&str, &str, &str) {
    let (registry, rest) = image.split_once('/').unwrap_or((image, ""));
    let (named, digest) = rest.split_once('@').map_or((rest, None), |(named, digest)| (named, Some(digest)));
    let (repository, tag) = named.split_once(':').unwrap_or((named, "latest"));
    (registry, repository, digest.unwrap_or(tag))
}
