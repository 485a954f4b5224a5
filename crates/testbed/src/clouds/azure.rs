//! Azure's Instance Metadata Service, and kOps' two verifiers. OpenSSL makes and checks the PKCS#7 signatures.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use super::machine::{AzureVerifier, Machine, or_empty};
use super::state::State;
use crate::http::{Request, Response};
use crate::program::Run;
use crate::sha256;

const SUBSCRIPTION: &str = "8d10da13-8125-4ba9-a717-bf7490507b3d";
const API_VERSIONS: [&str; 3] = ["2021-02-01", "2023-07-01", "2025-04-07"];
const LONGEST_NONCE: usize = 32;

pub(super) fn answer(state: &State, request: &Request) -> Result<Response> {
    let has_header = request.header("metadata").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let has_version = request.parameter("api-version").is_some_and(|version| API_VERSIONS.contains(&version.as_str()));
    let nonce = request.parameter("nonce").unwrap_or_default();
    if !has_header || !has_version || request.header("x-forwarded-for").is_some() || nonce.len() > LONGEST_NONCE {
        return Ok(Response::status(400));
    }
    Ok(Response::found(match request.path.as_str() {
        "/metadata/instance" => Some(json!({"compute": compute(&state.machine), "network": network(&state.machine)})),
        "/metadata/instance/compute" => Some(compute(&state.machine)),
        "/metadata/attested/document" => Some(json!({"encoding": "pkcs7", "signature": attest(state, &nonce)?})),
        _ => None,
    }))
}

fn resource_id() -> String {
    let scale_set = "providers/Microsoft.Compute/virtualMachineScaleSets/nodes.example.com";
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/example.com/{scale_set}/virtualMachines/3")
}

fn compute(machine: &Machine) -> Value {
    json!({
        "azEnvironment": "AzurePublicCloud", "location": machine.region, "name": "nodes.example.com_3",
        "osProfile": {"adminUsername": "kops", "computerName": machine.name}, "platformFaultDomain": "0",
        "resourceGroupName": "example.com", "resourceId": resource_id(), "subscriptionId": SUBSCRIPTION,
        "vmId": machine.id, "vmSize": machine.kind, "zone": machine.zone,
    })
}

fn network(machine: &Machine) -> Value {
    let (private, public) = (or_empty(machine.private_ipv4), or_empty(machine.public_ipv4));
    let ipv6: Vec<_> = machine.ipv6.iter().map(|address| json!({"privateIpAddress": address})).collect();
    json!({"interface": [{
        "ipv4": {"ipAddress": [{"privateIpAddress": private, "publicIpAddress": public}]},
        "ipv6": {"ipAddress": ipv6},
        "macAddress": machine.mac.replace(':', "").to_uppercase(),
    }]})
}

fn attest(state: &State, nonce: &str) -> Result<String> {
    let stamp = |time: OffsetDateTime| {
        let (day, (hour, minute, second)) = (time.date(), time.to_hms());
        let date = format!("{:02}/{:02}/{:02}", u8::from(day.month()), day.day(), day.year() % 100);
        format!("{date} {hour:02}:{minute:02}:{second:02} -0000")
    };
    let now = OffsetDateTime::now_utc();
    let document = json!({
        "nonce": nonce, "subscriptionId": SUBSCRIPTION, "vmId": state.machine.id,
        "timeStamp": {"createdOn": stamp(now), "expiresOn": stamp(now + Duration::hours(6))},
    });
    if !state.directory.join("signer.pem").exists() {
        let signer = rcgen::generate_simple_self_signed(["metadata.azure.com".to_owned()])?;
        fs::write(state.directory.join("signer.pem"), signer.cert.pem() + &signer.signing_key.serialize_pem())?;
    }
    let arguments = "-sign -nodetach -md sha256 -signer signer.pem -outform DER -out signed.der";
    smime(state, arguments, document.to_string().as_bytes())?;
    Ok(BASE64_STANDARD.encode(fs::read(state.directory.join("signed.der"))?))
}

fn smime(state: &State, arguments: &str, input: &[u8]) -> Result<String> {
    Command::new("openssl")
        .args(["smime", "-binary"])
        .args(arguments.split(' '))
        .current_dir(&state.directory)
        .feed(input)
}

pub(super) fn verify(state: &State, proof: &str, body: &[u8]) -> Result<String> {
    let (resource, proof) = proof.split_once(' ').context("the token has one part")?;
    ensure!(resource == resource_id(), "there is no resource {resource}");
    let vm_id = match state.machine.azure_verifier {
        AzureVerifier::Kops136 => json!(proof),
        AzureVerifier::Current => {
            let signed = BASE64_STANDARD.decode(proof).context("the signature is not base64")?;
            let document = smime(state, "-verify -inform DER -CAfile signer.pem -purpose any", &signed)?;
            let document: Value = serde_json::from_str(&document)?;
            ensure!(document["nonce"] == sha256(body)[..LONGEST_NONCE], "the token is for another body");
            document["vmId"].clone()
        }
    };
    ensure!(vm_id == *state.machine.id, "the VM's ID is not the resource's");
    Ok(state.machine.name.to_lowercase())
}
