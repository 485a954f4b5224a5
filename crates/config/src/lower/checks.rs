//! Checks that several sections share.

use nodeup_plan::Source;
use nodeup_types::{GoDuration, Invalid, Located, Problems};

/// Content that is in the config is checked now. Any other source is checked when the node reads it.
pub(super) fn checked(
    source: Located<Source>,
    check: impl Fn(&[u8]) -> Result<(), Invalid>,
    problems: &mut Problems,
) -> Source {
    if let Source::Inline(content) = &source.value {
        problems.check(&source.origin, check(content.expose()));
    }
    source.value
}

pub(super) fn nonzero_timeout(timeout: Located<GoDuration>, problems: &mut Problems) -> GoDuration {
    if timeout.0.is_zero() {
        problems.error(&timeout.origin, "nothing can finish in no time", "give a duration such as 5m");
    }
    timeout.value
}
