//! User data as it is saved, packed and damaged.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{USER_DATA, node_config};
use crate::workspace::{RunResult, Workspace};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn run(command: &str, user_data: impl AsRef<[u8]>) -> RunResult {
    let workspace = Workspace::new("");
    workspace.write("data", user_data);
    workspace.run(&format!("{command} --conf data"))
}

fn with_part(headers: &str, body: &str) -> String {
    USER_DATA.replace("--//--", &format!("--//\n{headers}\n\n{body}\n--//--"))
}

#[test]
fn every_packing_gives_the_same_node() {
    let document = &USER_DATA[USER_DATA.find("apiVersion").unwrap()..USER_DATA.find("--//--").unwrap()];
    let wrapped = |bytes: &[u8]| {
        let text = BASE64_STANDARD.encode(bytes).into_bytes();
        text.chunks(76).flat_map(|line| [line, b"\r\n"].concat()).collect::<Vec<u8>>()
    };
    let packed_part = String::from_utf8(wrapped(&gzip(document.as_bytes()))).unwrap();
    let json = serde_saphyr::from_str::<serde_json::Value>(document).unwrap();
    let utf16 = "\u{feff}".encode_utf16().chain(USER_DATA.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let expected = run("render", USER_DATA).exits(0).stdout;
    for (name, bytes) in [
        ("one document", document.into()),
        ("JSON", json.to_string().into()),
        ("indented JSON", format!("{json:#}").into()),
        ("CRLF and a mark", format!("\u{feff}\r\n{}", USER_DATA.replace('\n', "\r\n")).into()),
        ("UTF-16", utf16),
        ("base64", wrapped(USER_DATA.as_bytes())),
        ("gzip", gzip(USER_DATA.as_bytes())),
        ("both", wrapped(&gzip(USER_DATA.as_bytes()))),
        ("a packed part", USER_DATA.replace(document, &packed_part).into()),
        (
            "eksctl's two types",
            USER_DATA.replace("\"us-ascii\"\n", "\"us-ascii\"\nContent-Type: charset=\"us-ascii\"\n").into(),
        ),
        ("a binary part", {
            let (before, after) = USER_DATA.split_once(document).unwrap();
            [before.as_bytes(), &gzip(document.as_bytes()), b"\r\n", after.as_bytes()].concat()
        }),
        ("JSON with escaped slashes", json.to_string().replace('/', "\\/").into()),
        ("a line that starts like the boundary", with_part("Content-Type: text/x-shellscript", "--//x\n").into()),
    ] {
        let ran = run("render", &bytes as &Vec<u8>).exits(0);
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), (expected.as_str(), ""), "{name}");
    }
}

#[test]
fn a_bad_part_is_refused_with_its_place() {
    let eks = "Content-Type: application/node.eks.aws";
    for (user_data, words) in [
        (USER_DATA.replace("--//--", "").into_bytes(), "data:11: this part has no end"),
        (USER_DATA.replace("; boundary=\"//\"", "").into(), "data:1: the Content-Type names no boundary"),
        (USER_DATA.replace("\n--//", "\n  --//").into(), "no line of the message is its boundary"),
        (USER_DATA.replace("eks.aws\n\n", "eks.aws\n").into(), "data:11: no empty line follows the headers"),
        (USER_DATA.replace("0.0/16", "0.0").into(), "data:20:5"),
        (USER_DATA.replace("maxPods: 29", "maxPods: [29").into(), "data:2"),
        (BASE64_STANDARD.encode(USER_DATA)[..901].into(), "its base64 is damaged, or was cut short"),
        (BASE64_STANDARD.encode("#!/bin/sh\necho hello").into(), "there is no NodeConfig"),
        (with_part(eks, "").into(), "this NodeConfig is empty"),
        (
            with_part(eks, "apiVersion: node.eks.aws/v1\nkind: NodeConfig").into(),
            "write `apiVersion: node.eks.aws/v1alpha1`",
        ),
        (with_part(eks, &BASE64_STANDARD.encode(&gzip(b"kind: a")[..14])).into(), "data:34: its gzip data is damaged"),
        (with_part("Content-Type: text/plain", &"#\n".repeat(600_000)).into(), "over the limit of 1 MiB"),
        (BASE64_STANDARD.encode(gzip(&vec![b' '; 2 << 20])).into(), "over the limit of 1 MiB"),
        (
            USER_DATA
                .replace("--//--", &(format!("--//\n{eks}\n\n{}", node_config("{}")).repeat(64) + "--//--"))
                .into(),
            "limit of 64",
        ),
    ] {
        run("validate", user_data).exits(2).says(&[words]);
    }
}

#[test]
fn what_has_no_effect_gets_a_warning_with_its_place() {
    run("validate", USER_DATA.replace("  instance:", "  instanse:"))
        .exits(0)
        .says(&["data:21:3", "did you mean `instance`?"]);
    run("validate", USER_DATA.replace("maxPods", "maxpods")).exits(0).says(&["data:26:7", "`maxPods`"]);
    run("validate", USER_DATA.replace("name: prod", "name: 123")).exits(0).says(&["nodeadm refuses it"]);
    let second = USER_DATA.replace("--//--", &format!("---\n{}--//--", node_config("{}")));
    run("validate", second).exits(0).says(&["only the first document"]);
    let mistyped = with_part("Content-Type: application/node.eks", &node_config("{}"));
    run("validate", mistyped).exits(0).says(&["data:34: this part's NodeConfig is not read"]);
}

#[test]
fn a_native_part_adds_to_the_node_and_cannot_name_another_cluster() {
    let native = |layer| with_part("Content-Type: application/x-nodeup", layer);
    let mirror = "containerd: {registryMirrors: {docker.io: [https://mirror.test]}}";
    run("render", native(mirror)).exits(0).says(&["/etc/containerd/certs.d/docker.io/hosts.toml"]);
    run("validate", native("hoks: []")).exits(2).says(&["data:36:1", "did you mean `hooks`?"]);
    run("validate", native("cluster: {apiServer: https://a.test}")).exits(2).says(&["the NodeConfig says how"]);
    run("validate", native("controlPlane: {}")).exits(2).says(&["EKS runs this node's control plane"]);
}

#[test]
fn no_start_of_the_user_data_passes_for_the_whole() {
    for end in (0..USER_DATA.trim_end().len()).step_by(37) {
        run("validate", &USER_DATA[..end]).exits(2);
    }
}

#[test]
fn a_directory_after_user_data_is_read_as_nodeadm_reads_it() {
    let workspace = Workspace::new(USER_DATA);
    workspace.write("more/README", "");
    workspace.run("validate --conf base.yaml --conf more").exits(0);
    workspace.write("more/.a.YAML", node_config("{kubelet: {flags: [--v=7]}}"));
    workspace.run("render --merged --conf base.yaml --conf more").exits(0).says(&["--v=7"]);
}
