//! Compute Engine's metadata server and vTPM, and kOps' verifier of what that signs.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};

use super::machine::{Machine, or_empty};
use super::signed::Envelope;
use super::state::{Fault, State};
use super::tpm::{self, Tpm};
use crate::http::{Request, Response};
use crate::lock::lock;

const PROJECT: &str = "example-project";
const PROJECT_NUMBER: u64 = 123_456_789_012;

pub(super) fn answer(machine: &Machine, request: &Request) -> Response {
    if request.header("metadata-flavor") != Some("Google") || request.header("x-forwarded-for").is_some() {
        return Response::status(403);
    }
    Response::found(request.path.strip_prefix("/computeMetadata/v1/").and_then(|key| metadata(machine, key)))
}

fn metadata(machine: &Machine, key: &str) -> Option<String> {
    Some(match key {
        "project/project-id" => PROJECT.into(),
        "instance/hostname" => format!("{}.{}.c.{PROJECT}.internal", machine.name, machine.zone),
        "instance/id" => machine.id.clone(),
        "instance/machine-type" => format!("projects/{PROJECT_NUMBER}/machineTypes/{}", machine.kind),
        "instance/name" => machine.name.clone(),
        "instance/zone" => format!("projects/{PROJECT_NUMBER}/zones/{}", machine.zone),
        "instance/network-interfaces/0/access-configs/0/external-ip" => or_empty(machine.public_ipv4),
        "instance/network-interfaces/0/ip" => machine.private_ipv4?.to_string(),
        "instance/network-interfaces/0/ipv6s" => format!("{}\n", machine.ipv6?),
        "instance/network-interfaces/0/mac" => machine.mac.clone(),
        _ => return None,
    })
}

/// Passes commands on with no resource manager, as `/dev/tpm0` does. Each is logged as a request for `tpm/CODE`, with
/// the code in hex, and a [`Fault::Status`] is its response code.
pub(super) fn serve_tpm(state: &Mutex<State>, mut stream: &TcpStream) -> Result<()> {
    while let Ok(command) = tpm::read_message(stream) {
        let state = &mut *lock(state);
        let request = Request { path: format!("tpm/{:x}", tpm::code(&command)?), ..Request::default() };
        let response = match state.receive(&request) {
            Some(Fault::Status(code)) => tpm::message(tpm::NO_SESSIONS, code.into(), &[]),
            Some(Fault::Garbage) => tpm::message(tpm::NO_SESSIONS, 0, &[&[0xff; 3]]),
            Some(_) => return Ok(()),
            None => match &mut state.tpm {
                Some(tpm) => tpm,
                none => none.insert(Tpm::start(&state.directory)?),
            }
            .exchange(&command)?,
        };
        stream.write_all(&response)?;
    }
    Ok(())
}

pub(super) fn verify(State { machine, tpm, .. }: &State, proof: &str, body: &[u8]) -> Result<String> {
    let Envelope { claims, data, signature } = Envelope::open(proof, body)?;
    ensure!(claims["gcpProjectID"] == PROJECT, "the project is not the cluster's");
    ensure!(claims["zone"] == *machine.zone && claims["instance"] == *machine.name, "there is no such instance");
    let modulus = &tpm.as_ref().context("the instance's TPM has signed nothing")?.modulus;
    let key = RsaPublicKeyComponents { n: modulus.as_slice(), e: &[1, 0, 1] };
    ensure!(key.verify(&RSA_PKCS1_2048_8192_SHA256, &data, &signature).is_ok(), "the signature is not the TPM's");
    Ok(machine.name.clone())
}
