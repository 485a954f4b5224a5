//! A loopback server with small stand-ins for the four downloads.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use nodeup_types::Sha256Digest;

use crate::workspace::MINIMAL;

#[derive(Default)]
struct Shared {
    files: BTreeMap<String, Vec<u8>>,
    requests: Vec<String>,
    /// No request is answered until there have been this many.
    quorum: usize,
}

pub(crate) struct Releases {
    pub(crate) url: String,
    shared: Arc<(Mutex<Shared>, Condvar)>,
}

pub(crate) fn archive(members: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

impl Releases {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let releases = Self { url: format!("http://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let shared = releases.shared.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let head: Vec<String> = BufReader::new(&stream)
                        .lines()
                        .map_while(Result::ok)
                        .take_while(|line| !line.is_empty())
                        .collect();
                    let path = head[0].split([' ', '?']).nth(1).unwrap();
                    let mut state = shared.0.lock().unwrap();
                    state.requests.push(path.into());
                    shared.1.notify_all();
                    let waited = shared.1.wait_timeout_while(state, Duration::from_secs(60), |state| {
                        state.requests.len() < state.quorum
                    });
                    let (status, body) = waited
                        .unwrap()
                        .0
                        .files
                        .get(path.trim_start_matches('/'))
                        .map_or((404, Vec::new()), |body| (200, body.clone()));
                    let head =
                        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                    _ = stream.write_all(&[head.as_bytes(), &body].concat());
                });
            }
        });
        releases
    }

    /// Serves a file, and returns its URL and its hash.
    pub(crate) fn publish(&self, name: &str, bytes: impl Into<Vec<u8>>) -> (String, Sha256Digest) {
        let bytes = bytes.into();
        let digest = Sha256Digest::of(&bytes);
        self.shared.0.lock().unwrap().files.insert(name.into(), bytes);
        (format!("{}/{name}", self.url), digest)
    }

    /// A layer that takes a component from here.
    pub(crate) fn layer(&self, component: &str, bytes: impl Into<Vec<u8>>) -> String {
        let (url, digest) = self.publish(component, bytes);
        format!("{component}: {{download: {{urls: ['{url}'], sha256: '{digest}'}}}}\n")
    }

    /// The minimal config, with every download from here.
    pub(crate) fn config(&self) -> String {
        let containerd =
            archive(&[("bin/containerd", "daemon"), ("bin/containerd-shim-runc-v2", "shim"), ("bin/ctr", "ctr")]);
        let cni = archive(&[("./ptp", "ptp 1"), ("./bridge", "bridge 1"), ("./old", "old 1")]);
        let layers = [
            self.layer("kubelet", "kubelet"),
            self.layer("runc", "runc"),
            self.layer("containerd", containerd),
            self.layer("cni", cni),
        ];
        format!("{MINIMAL}---\n{}", layers.concat())
    }

    pub(crate) fn answer_only_when_asked(&self, times: usize) {
        self.shared.0.lock().unwrap().quorum = times;
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.shared.0.lock().unwrap().requests.clone()
    }
}
