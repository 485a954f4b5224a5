//! The metadata services of the clouds whose token is just the machine's ID.

use serde_json::{Value, json};

use super::machine::{Machine, or_empty};
use super::state::State;
use crate::http::{Request, Response};

const PRIVATE_MAC: &str = "86:00:00:12:34:56";

fn number(machine: &Machine) -> Option<u64> {
    machine.id.parse().ok()
}

pub(super) fn digitalocean(machine: &Machine, request: &Request) -> Response {
    let mut interfaces = json!({});
    if let Some(address) = machine.public_ipv4 {
        interfaces["public"] = json!([{"ipv4": {"ip_address": address}, "mac": machine.mac, "type": "public"}]);
        if let Some(address) = machine.ipv6 {
            let in_full = address.segments().map(|segment| format!("{segment:04X}")).join(":");
            interfaces["public"][0]["ipv6"] = json!({"ip_address": in_full, "cidr": 64});
        }
    }
    if let Some(address) = machine.private_ipv4 {
        interfaces["private"] = json!([{"ipv4": {"ip_address": address}, "mac": PRIVATE_MAC, "type": "private"}]);
    }
    match request.path.as_str() {
        "/metadata/v1/id" => Response::ok(&machine.id),
        "/metadata/v1.json" => Response::ok(json!({
            "droplet_id": number(machine), "hostname": machine.name, "region": machine.region,
            "interfaces": interfaces, "user_data": "#!/bin/sh\nTOKEN=user-data-secret",
        })),
        _ => Response::status(404),
    }
}

pub(super) fn hetzner(machine: &Machine, request: &Request) -> Response {
    let network = |number: u8, address: &dyn std::fmt::Display, mac: &str| {
        format!("- ip: {address}\n  alias_ips: []\n  interface_num: {number}\n  mac_address: {mac}\n  network_id: 12\n")
    };
    let ipv6 = machine.ipv6.map(|address| format!("  - address: {address}/64\n    ipv6: true\n    type: static\n"));
    Response::found(request.path.strip_prefix("/hetzner/v1/metadata/").and_then(|key| {
        Some(match key {
            "availability-zone" => machine.zone.clone(),
            "hostname" => machine.name.clone(),
            "instance-id" => machine.id.clone(),
            "network-config" => format!(
                "config:\n- mac_address: {}\n  name: eth0\n  subnets:\n  - ipv4: true\n    type: dhcp\n{}version: 1\n",
                machine.mac,
                or_empty(ipv6),
            ),
            "private-networks" => machine.private_ipv4.map_or("[]\n".into(), |address| {
                network(2, &"192.168.0.2", "86:00:00:2a:7d:e1") + &network(1, &address, PRIVATE_MAC)
            }),
            "public-ipv4" => or_empty(machine.public_ipv4),
            "region" => machine.region.clone(),
            _ => return None,
        })
    }))
}

pub(super) fn linode(state: &mut State, request: &Request) -> Response {
    let wants_json = request.header("accept") == Some("application/json");
    if request.method == "PUT" && request.path == "/v1/token" {
        return match request.header("metadata-token-expiry-seconds").and_then(|life| life.parse().ok()) {
            Some(1..=86_400) if wants_json => Response::ok(json!([state.open_session()])),
            Some(1..=86_400) => Response::ok(state.open_session()),
            _ => Response::status(400),
        };
    }
    if !state.has_session(request.header("metadata-token")) {
        return Response::status(401);
    }
    let machine = &state.machine;
    let list = |address: Option<_>| Value::from_iter(address.map(|address| format!("{address}/32")));
    match request.path.as_str() {
        "/v1/instance" if wants_json => Response::ok(
            json!({"id": number(machine), "label": machine.name, "region": machine.region, "type": machine.kind}),
        ),
        "/v1/instance" => Response::ok(format!("id: {}\nlabel: {}\n", machine.id, machine.name)),
        "/v1/network" if wants_json => Response::ok(json!({
            "interfaces": [],
            "ipv4": {"public": list(machine.public_ipv4), "private": list(machine.private_ipv4), "shared": []},
            "ipv6": {"slaac": machine.ipv6.map(|address| format!("{address}/128")), "ranges": []},
        })),
        _ => Response::status(404),
    }
}

pub(super) fn scaleway(machine: &Machine, request: &Request) -> Response {
    let list = |address: Option<String>| Value::from_iter(address.map(|address| json!({"address": address})));
    match request.path.as_str() {
        "/conf" if request.parameter("format").as_deref() == Some("json") => Response::ok(json!({
            "id": machine.id, "name": machine.name, "hostname": machine.name, "commercial_type": machine.kind,
            "private_ip": machine.private_ipv4, "ipv6": null, "mac_address": machine.mac,
            "public_ips_v4": list(machine.public_ipv4.map(|address| address.to_string())),
            "public_ips_v6": list(machine.ipv6.map(|address| address.to_string())),
            "location": {"zone_id": machine.zone},
        })),
        "/conf" => Response::ok(format!("ID={}\nNAME={}\n", machine.id, machine.name)),
        _ => Response::status(404),
    }
}
