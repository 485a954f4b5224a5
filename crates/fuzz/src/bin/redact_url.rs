//! A URL shows neither its password nor its query, whatever they hold.
#![no_main]

use nodeup_types::redact_url;

libfuzzer_sys::fuzz_target!(|text: &str| {
    const SECRET: &str = "\u{1f511}";
    if text.contains(SECRET) {
        return;
    }
    assert!(!redact_url(text).ends_with('?'));
    for url in [
        format!("https://me:{SECRET}{text}{SECRET}@host/path"),
        format!("https://host/path?{text}{SECRET}"),
        format!("https://me:pw@host/path?{text}{SECRET}"),
    ] {
        assert!(!redact_url(&url).contains(SECRET), "{url}");
    }
});
