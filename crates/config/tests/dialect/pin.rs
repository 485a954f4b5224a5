//! Pins are written in the file's own style, and into the right layer.
//!
//! `AMD` and `ARM` stand for the hashes that are fetched, and `OLD` for another.

use nodeup_plan::Architecture;
use nodeup_types::{Invalid, Sha256Digest};
use proptest::prelude::*;

use super::mutations::{check, mutate, typos};
use super::*;

const ONLY_RUNC: &str = "kubelet: {install: false}\ncontainerd: {install: false}\ncni: {install: false}";
const BOTH: &[Architecture] = &Architecture::ALL;

fn with_hashes(text: &str) -> String {
    let hashes = [("AMD", "amd64"), ("ARM", "arm64"), ("OLD", "old")];
    let text = text.replace("DEFAULT", &nodeup_render::Component::Runc.default_version().unwrap().to_string());
    hashes.iter().fold(text, |text, (name, of)| text.replace(name, &Sha256Digest::of(of).to_string()))
}

fn pin_bytes(layers: &[impl AsRef<[u8]>], architectures: &[Architecture]) -> Result<Vec<Vec<u8>>, Invalid> {
    let pins = |config: &Config| config.pins(&Facts::default(), architectures);
    let (inputs, config) = (inputs(layers), read(layers));
    let complete = |pin: nodeup_config::Pin| {
        let served = |key: Architecture| if pin.is_one_file() { Architecture::Amd64 } else { key };
        let fetched = pin.to_fetch().into_iter().map(|key| (key, Sha256Digest::of(served(key).to_string()))).collect();
        pin.complete(&fetched)
    };
    let open = pins(&config).map_err(|found| Invalid::new(format!("{:?}", found.shown), "invalid"))?;
    let edited = config.write_pins(&inputs, &open.into_iter().map(complete).collect::<Result<Vec<_>, _>>()?)?;
    assert!(pins(&Config::read(&edited)).unwrap().iter().all(|pin| pin.gaps().is_empty() && pin.to_fetch().is_empty()));
    Ok(edited.into_iter().map(|input| input.bytes).collect())
}

fn pin(layers: &[&str], architectures: &[Architecture]) -> Result<Vec<String>, Invalid> {
    let all: Vec<String> = [MINIMAL, ONLY_RUNC].iter().chain(layers).map(|layer| with_hashes(layer)).collect();
    Ok(pin_bytes(&all, architectures)?.into_iter().skip(2).map(|bytes| String::from_utf8(bytes).unwrap()).collect())
}

/// Each case in the file is a `=== NAME` line, a layer, a `=>` line, and that layer once pinned.
#[test]
fn a_file_keeps_its_comments_and_its_layout() {
    for case in include_str!("pin-cases.txt").split("=== ").skip(1) {
        let (name, layers) = case.split_once('\n').unwrap();
        let (before, after) = layers.split_once("=>\n").unwrap();
        let architectures = if name.ends_with("amd64 alone") { &[Architecture::Amd64] } else { BOTH };
        let savings: [fn(&str) -> String; 3] =
            [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n")), |text| text.trim_end().into()];
        for save in savings {
            assert_eq!(pin(&[&save(before)], architectures), Ok(vec![with_hashes(&save(after))]), "{name}");
        }
    }
}

#[test]
fn utf16_stays_utf16_and_gzip_is_refused() {
    let pinned = String::from_utf8(pin_bytes(&[FULL], BOTH).unwrap().remove(0)).unwrap();
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let save = |text: &str| utf16(&format!("\u{feff}{text}"), unit);
        assert_eq!(pin_bytes(&[save(FULL)], BOTH).unwrap(), [save(&pinned)]);
    }
    assert_eq!(pin_bytes(&[gzip(FULL.as_bytes())], BOTH).unwrap_err().cause, "cannot pin 0.yaml: it is compressed");
}

#[test]
fn a_pin_goes_into_the_last_layer_that_chooses_the_release() {
    let pinned = "sha256: {amd64: AMD, arm64: ARM}, pinnedFor: 1.3.3";
    let fleet = "runc: {version: 1.2.0, download: {urls: ['https://a.test/%v/%p'], sha256: OLD, pinnedFor: 1.2.0}}";
    for (before, after) in [
        (
            ["runc: {version: 1.3.3}", "node: {}"],
            [&*format!("runc: {{version: 1.3.3, download: {{{pinned}}}}}"), "node: {}"],
        ),
        (
            ["runc: {version: 1.3.3}", "runc: {download: {}}"],
            ["runc: {version: 1.3.3}", &format!("runc: {{download: {{{pinned}}}}}")],
        ),
        (
            [fleet, "runc: {version: 1.3.3}"],
            [fleet, &format!("runc: {{version: 1.3.3, download: {{urls: [\"https://a.test/%v/%p\"], {pinned}}}}}")],
        ),
        (
            [fleet, "runc: {version: 1.3.3, download: null}"],
            [fleet, &format!("runc: {{version: 1.3.3, download: {{{pinned}}}}}")],
        ),
    ] {
        assert_eq!(pin(&before, BOTH).unwrap(), after.map(with_hashes));
    }
}

#[test]
fn what_would_be_a_guess_is_refused() {
    for (layers, cause) in [
        (&["runc: {version: 1.3.3, download: {sha256: {amd64: OLD}}}"][..], "but the config pins OLD"),
        (&["runc: {version: 1.3.3, download: {sha256: OLD, pinnedFor: 1.3.3}}"], "but the config pins OLD"),
        (
            &["runc: {version: 1.3.3, download: {urls: ['https://a.test/r'], sha256: AMD, pinnedFor: 1.2.0}}"],
            "serve the file that was pinned before",
        ),
        (&["runc: {download: {urls: ['https://a.test/%p?sig=1']}}", "runc: {version: 1.3.3}"], "may hold a secret"),
        (&["node: &none {}\nrunc: *none"], "`runc` comes from a YAML anchor"),
        (&["runc: &none {}\nnode: *none"], "without changing what the rest means"),
        (&["runc: {version: 1.3}"], "has no patch number"),
    ] {
        let refusal = pin(layers, BOTH).unwrap_err().cause;
        assert!(refusal.contains(&with_hashes(cause)), "{refusal}");
    }
}

#[test]
fn any_valid_config_is_pinned_by_adding_to_it() {
    check(500, typos(3), |typos| {
        let before = mutate(FULL, &typos);
        if read(&[&before]).render(&Facts::default()).0.is_some() {
            let after =
                pin_bytes(&[&before], BOTH).map_err(|error| TestCaseError::fail(format!("{error}\n{before}")))?;
            let mut rest = after[0].iter();
            prop_assert!(before.bytes().all(|byte| rest.any(|kept| *kept == byte)), "{before}");
        }
        Ok(())
    });
}
