//! The six commands of TPM 2.0 that it takes to sign with an instance's attestation key.
//!
//! The key is not stored. The TPM derives it each time from its own seed and a template that Google has put there.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use crate::Error;

/// The first is the kernel's resource manager, which shares the TPM and cleans up after a program that dies.
const DEVICES: [&str; 2] = ["/dev/tpmrm0", "/dev/tpm0"];
const REMEDY: &str = "make the instance a Shielded VM, with its vTPM turned on";
const TIMEOUT: Duration = Duration::from_secs(30);

type Command = (&'static str, u32);
const CREATE_PRIMARY: Command = ("CreatePrimary", 0x131);
const FLUSH_CONTEXT: Command = ("FlushContext", 0x165);
const HASH: Command = ("Hash", 0x17d);
const NV_READ: Command = ("NV_Read", 0x14e);
const NV_READ_PUBLIC: Command = ("NV_ReadPublic", 0x169);
const SIGN: Command = ("Sign", 0x15d);

const OWNER: &[u8] = &0x4000_0001_u32.to_be_bytes();
const ENDORSEMENT: &[u8] = &0x4000_000b_u32.to_be_bytes();
const TEMPLATE_INDEX: &[u8] = &0x01c1_0001_u32.to_be_bytes();
/// One session of nine bytes: the handle for passwords, and no nonce, attributes or password.
const EMPTY_PASSWORD: &[u8] = &[0, 0, 0, 9, 0x40, 0, 0, 9, 0, 0, 0, 0, 0];
const SHA256: &[u8] = &[0, 0x0b];
const SCHEME_OF_THE_KEY: &[u8] = &[0, 0x10];

const HEADER: usize = 10;
const MAX_RESPONSE_SIZE: usize = 4096;
/// The response codes for a TPM that is busy or full.
const WARNINGS: std::ops::Range<u32> = 0x900..0x980;

/// Signs with the attestation key, and blocks until that is done. `location` is a device or a software TPM's address.
pub(super) fn sign(location: Option<&str>, data: &[u8]) -> Result<Vec<u8>, Error> {
    // A TPM has room for few keys, and its plain device opens only once.
    static IN_USE: Mutex<()> = Mutex::new(());
    let _guard = IN_USE.lock();
    let location = location.or(DEVICES.into_iter().find(|device| Path::new(device).exists())).unwrap_or(DEVICES[1]);
    let mut tpm = Tpm::open(location)?;
    let template = tpm.template()?;
    // The key is created with no sensitive data, no outside information and no PCR selection.
    let creation = [ENDORSEMENT, EMPTY_PASSWORD, &sized(&[0; 4]), &sized(&template), &sized(&[]), &[0; 4]];
    let key = tpm.run(CREATE_PRIMARY, &creation, |mut fields| fields.take(4).map(Vec::from))?;
    let signature = tpm.sign(&key, data);
    let flushed = tpm.run(FLUSH_CONTEXT, &[&key], |_| Some(()));
    signature.and_then(|signature| flushed.map(|()| signature))
}

trait Channel: Read + Write {}
impl<T: Read + Write> Channel for T {}

struct Tpm<'a> {
    location: &'a str,
    channel: Box<dyn Channel>,
}

impl<'a> Tpm<'a> {
    fn open(location: &'a str) -> Result<Self, Error> {
        let open = || -> io::Result<Box<dyn Channel>> {
            let Ok(address) = location.parse::<SocketAddr>() else {
                return Ok(Box::new(File::options().read(true).write(true).open(location)?));
            };
            let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
            stream.set_read_timeout(Some(TIMEOUT))?;
            Ok(Box::new(stream))
        };
        let channel = open().map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::permanent(format!("there is no TPM at {location}; {REMEDY}")),
            ErrorKind::PermissionDenied => {
                Error::permanent(format!("cannot open the TPM {location}: {error}; run as root"))
            }
            _ => Error::transient(format!("cannot open the TPM {location}: {error}")),
        })?;
        Ok(Self { location, channel })
    }

    fn template(&mut self) -> Result<Vec<u8>, Error> {
        let size =
            self.run(NV_READ_PUBLIC, &[TEMPLATE_INDEX], |mut fields| fields.sized()?.last_chunk::<2>().copied())?;
        self.run(NV_READ, &[OWNER, TEMPLATE_INDEX, EMPTY_PASSWORD, &size, &[0; 2]], |mut fields| {
            let _size_of_parameters = fields.take(4)?;
            fields.sized().map(Vec::from)
        })
    }

    fn sign(&mut self, key: &[u8], data: &[u8]) -> Result<Vec<u8>, Error> {
        // The key signs only a digest that the TPM has made itself, which its ticket proves.
        let (digest, ticket) = self.run(HASH, &[&sized(data), SHA256, OWNER], |mut fields| {
            Some((sized(fields.sized()?), fields.0.to_vec()))
        })?;
        self.run(SIGN, &[key, EMPTY_PASSWORD, &digest, SCHEME_OF_THE_KEY, &ticket], |mut fields| {
            let _size_scheme_and_hash = fields.take(8)?;
            fields.sized().map(Vec::from)
        })
    }

    fn run<T>(
        &mut self,
        (name, code): Command,
        fields: &[&[u8]],
        read: impl FnOnce(Fields<'_>) -> Option<T>,
    ) -> Result<T, Error> {
        let tag: u16 = if fields.contains(&EMPTY_PASSWORD) { 0x8002 } else { 0x8001 };
        let (location, fields) = (self.location, fields.concat());
        let size = (HEADER + fields.len()) as u32;
        let command = [&tag.to_be_bytes()[..], &size.to_be_bytes(), &code.to_be_bytes(), &fields].concat();
        let response = (self.exchange(&command))
            .map_err(|error| Error::transient(format!("the TPM {location} did not answer {name}: {error}")))?;
        let malformed = || Error::permanent(format!("the TPM {location} gave a malformed answer to {name}; {REMEDY}"));
        match number_at(&response, 6).ok_or_else(malformed)? {
            0 => response.get(HEADER..).map(Fields).and_then(read).ok_or_else(malformed),
            code if WARNINGS.contains(&code) => {
                Err(Error::transient(format!("the TPM {location} is busy ({code:#x})")))
            }
            code => {
                Err(Error::permanent(format!("the TPM {location} refused {name} with the code {code:#x}; {REMEDY}")))
            }
        }
    }

    /// A device wants a command in one write, and gives its response to one large read.
    fn exchange(&mut self, command: &[u8]) -> io::Result<Vec<u8>> {
        self.channel.write_all(command)?;
        let (mut response, mut buffer) = (Vec::new(), [0; MAX_RESPONSE_SIZE]);
        while number_at(&response, 2).is_none_or(|size| response.len() < MAX_RESPONSE_SIZE.min(size as usize)) {
            match self.channel.read(&mut buffer)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => response.extend(&buffer[..count]),
            }
        }
        Ok(response)
    }
}

/// The unread part of a response.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn sized(&mut self) -> Option<&'a [u8]> {
        let size = u16::from_be_bytes(*self.take(2)?.first_chunk()?);
        self.take(size.into())
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn number_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}
