//! The limits and the result of a call to systemd, whether it goes over D-Bus or through `systemctl`.

use std::collections::BTreeMap;
use std::time::Duration;

/// The longest that one call may take. A reload on a busy machine takes seconds.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(90);
/// The bus allows a connection 128 calls that await their answers.
pub(super) const MAX_IN_FLIGHT: usize = 64;

/// A unit's properties by name, with their values as `systemctl show` prints them.
pub(super) type Properties = BTreeMap<&'static str, String>;
