//! A config that `pin` writes is valid, and has nothing left to pin.
#![no_main]

use nodeup_config::{Config, Pin};
use nodeup_plan::{Architecture, Facts};
use nodeup_types::Sha256Digest;

libfuzzer_sys::fuzz_target!(|layer: &[u8]| {
    let architectures = &Architecture::ALL[..=layer.len() % 2];
    let inputs = nodeup_fuzz::over_minimal(layer);
    let config = Config::read(&inputs);
    let Ok(pins) = config.pins(&Facts::default(), architectures) else { return };
    let complete = |pin: Pin| {
        let hash = |key: Architecture| Sha256Digest::of(if pin.is_one_file() { "" } else { key.machine() });
        let fetched = pin.to_fetch().into_iter().map(|key| (key, hash(key))).collect();
        pin.complete(&fetched)
    };
    let Ok(pinned) = pins.into_iter().map(complete).collect::<Result<Vec<_>, _>>() else { return };
    let Ok(edited) = config.write_pins(&inputs, &pinned) else { return };

    let again = Config::read(&edited).pins(&Facts::default(), architectures).unwrap();
    assert_eq!(again.len(), pinned.len());
    assert!(again.iter().all(|pin| pin.gaps().is_empty()), "{again:?}");
});
