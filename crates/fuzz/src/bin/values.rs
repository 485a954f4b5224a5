//! A duration, a path, a name and the like read back as they print, and none leads out of its directory.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use nodeup_plan::Taint;
use nodeup_types::{BootstrapToken, GoDuration, Mode, NodePath, Sha256Digest, UnitName, Version};

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Mode>(text);
    round_trip::<Sha256Digest>(text);
    round_trip::<Taint>(text);
    round_trip::<Version>(text);
    Version::find_in(text);
    _ = BootstrapToken::parse(text.as_bytes());
    if let Some(path) = round_trip::<NodePath>(text) {
        assert!(path.as_str().starts_with('/') && path.as_str().split('/').all(|name| name != ".."));
    }
    if let Ok(name) = UnitName::or_service(text) {
        assert!(!name.as_str().contains(['/', '\n', ' ']));
        assert_eq!(round_trip(name.as_str()), Some(name));
    }
    // Seconds print as a float, which past a century or so is off by microseconds.
    if let Ok(GoDuration(duration)) = text.parse() {
        let GoDuration(reread) = GoDuration(duration).to_string().parse().unwrap();
        assert!(reread.abs_diff(duration).as_millis() == 0);
    }
});
