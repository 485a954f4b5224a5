//! Finds the name of a network interface from the MAC address that the cloud reports.

use std::fs;

use nodeup_fetch::Environment;

use crate::Error;

pub(super) fn with_address(environment: &Environment, mac: &str) -> Result<String, Error> {
    let directory = environment.get("NODEUP_SYS_CLASS_NET").unwrap_or("/sys/class/net");
    let entries = fs::read_dir(directory)
        .map_err(|error| Error::permanent(format!("cannot list the interfaces in {directory}: {error}")))?;
    // A bridge or a VLAN shares its card's address, and has no device.
    let cards = entries.flatten().filter(|entry| {
        let address = fs::read_to_string(entry.path().join("address")).unwrap_or_default();
        address.trim().eq_ignore_ascii_case(mac) && entry.path().join("device").exists()
    });
    // An interface that is a member of a bond or a bridge is the last choice.
    let card = cards.min_by_key(|entry| (entry.path().join("master").exists(), entry.file_name()));
    card.map(|entry| entry.file_name().to_string_lossy().into_owned()).ok_or_else(|| {
        Error::transient(format!("no card in {directory} has the primary interface's address {mac}; check its driver"))
    })
}
