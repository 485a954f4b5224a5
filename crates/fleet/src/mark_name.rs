//! The name under which a pool knows a config that has failed.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use nodeup_plan::Rollout;
use nodeup_types::Sha256Digest;

/// The name of any config that has no `rollout`, while a pool takes it.
pub(crate) const UNNAMED: &str = "without-rollout";
const ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).unwrap();

/// The config's name, with a suffix if the config holds secrets or only `inputs` from its sources and its cluster have
/// changed. The suffix is 16 bits of a slow hash: enough to tell two secrets apart, and too few to confirm a guess.
pub fn mark_name(rollout: Option<&Rollout>, inputs: &[Sha256Digest]) -> String {
    let Some(rollout) = rollout else { return UNNAMED.into() };
    let secrets: String = rollout.secrets.iter().chain(inputs).map(ToString::to_string).collect();
    if secrets.is_empty() {
        return rollout.config.clone();
    }
    let mut suffix = [0; 2];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, rollout.config.as_bytes(), secrets.as_bytes(), &mut suffix);
    format!("{}-{:04x}", rollout.config, u16::from_be_bytes(suffix))
}
