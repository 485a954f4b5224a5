//! A real software TPM, provisioned as Compute Engine provisions a Shielded VM's.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};

use crate::host_tools::{self, SWTPM};

pub(super) const NO_SESSIONS: u16 = 0x8001;
const SESSIONS: u16 = 0x8002;
const HEADER: usize = 10;

const NV_DEFINE_SPACE: u32 = 0x12a;
const CREATE_PRIMARY: u32 = 0x131;
const NV_WRITE: u32 = 0x137;
const FLUSH_CONTEXT: u32 = 0x165;

const OWNER: &[u8] = &0x4000_0001_u32.to_be_bytes();
const ENDORSEMENT: &[u8] = &0x4000_000b_u32.to_be_bytes();
const TEMPLATE_INDEX: &[u8] = &0x01c1_0001_u32.to_be_bytes();
const EMPTY_PASSWORD: &[u8] = &[0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0];
const SHA256: &[u8] = &[0, 0x0b];
/// The owner reads and writes it, with no lock-out.
const INDEX_ATTRIBUTES: &[u8] = &0x0202_0002_u32.to_be_bytes();
/// A restricted RSA-2048 key that signs by RSASSA with SHA-256, up to its `unique` field.
const KEY_PARAMETERS: &[u8] = &[0, 1, 0, 0x0b, 0, 5, 0, 0x72, 0, 0, 0, 0x10, 0, 0x14, 0, 0x0b, 8, 0, 0, 0, 0, 0];

pub(super) struct Tpm {
    /// The modulus of the attestation key, which the compute API gives as the instance's shielded identity.
    pub(super) modulus: Vec<u8>,
    socket: UnixStream,
    process: Child,
}

impl Tpm {
    /// swtpm ends when its socket closes, so it outlives no test, however that ends.
    pub(super) fn start(directory: &Path) -> Result<Self> {
        host_tools::require(&[SWTPM])?;
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(SWTPM.file)
            .args([
                "socket",
                "--tpm2",
                "--server",
                "type=tcp,fd=0",
                "--flags",
                "not-need-init,startup-clear",
                "--tpmstate",
            ])
            .arg(format!("dir={}", directory.display()))
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .context("cannot start swtpm")?;
        let mut tpm = Self { modulus: Vec::new(), socket, process };

        let template = [KEY_PARAMETERS, &sized(&[0x5a; 256])].concat();
        let length = u16::try_from(template.len())?.to_be_bytes();
        let index = sized(&[TEMPLATE_INDEX, SHA256, INDEX_ATTRIBUTES, &sized(&[]), &length].concat());
        tpm.run(SESSIONS, NV_DEFINE_SPACE, &[OWNER, EMPTY_PASSWORD, &sized(&[]), &index])?;
        tpm.run(SESSIONS, NV_WRITE, &[OWNER, TEMPLATE_INDEX, EMPTY_PASSWORD, &sized(&template), &[0; 2]])?;
        let creation = [ENDORSEMENT, EMPTY_PASSWORD, &sized(&[0; 4]), &sized(&template), &[0; 6]];
        let key = tpm.run(SESSIONS, CREATE_PRIMARY, &creation)?;
        // A handle, the size of the parameters and that of the public area come first.
        let modulus = 4 + 4 + 2 + KEY_PARAMETERS.len() + 2;
        tpm.modulus = key.get(modulus..modulus + 256).context("the key is cut short")?.into();
        tpm.run(NO_SESSIONS, FLUSH_CONTEXT, &[&key[..4]])?;
        Ok(tpm)
    }

    pub(super) fn exchange(&mut self, command: &[u8]) -> Result<Vec<u8>> {
        self.socket.write_all(command)?;
        read_message(&self.socket).context("swtpm does not answer")
    }

    fn run(&mut self, tag: u16, command: u32, fields: &[&[u8]]) -> Result<Vec<u8>> {
        let mut response = self.exchange(&message(tag, command, fields))?;
        ensure!(code(&response)? == 0, "swtpm answered the command {command:#x} with {:#x}", code(&response)?);
        Ok(response.split_off(HEADER))
    }
}

impl Drop for Tpm {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(super) fn message(tag: u16, code: u32, fields: &[&[u8]]) -> Vec<u8> {
    let fields = fields.concat();
    [&tag.to_be_bytes()[..], &((HEADER + fields.len()) as u32).to_be_bytes(), &code.to_be_bytes(), &fields].concat()
}

pub(super) fn read_message(mut reader: impl Read) -> Result<Vec<u8>> {
    let mut message = vec![0; HEADER];
    reader.read_exact(&mut message)?;
    let rest = u64::from(u32::from_be_bytes(message[2..6].try_into()?)).saturating_sub(HEADER as u64);
    reader.take(rest).read_to_end(&mut message)?;
    Ok(message)
}

/// The code of a command or of a response.
pub(super) fn code(message: &[u8]) -> Result<u32> {
    Ok(u32::from_be_bytes(message[6..HEADER].try_into()?))
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}
