//! A real S3 server, and names that resolve late or badly.

use std::path::Path;

use nodeup_testbed::{seaweedfs, wait_for};
use nodeup_types::Sha256Digest;

use crate::world::{TIMEOUT, World};

const KEYS: &str = r#"{"identities": [
  {"name": "nodes", "credentials": [{"accessKey": "NODES", "secretKey": "right/secret+"}], "actions": ["Read"]}
]}"#;

#[test]
#[ignore = "needs root on Linux"]
fn a_node_joins_from_an_s3_server_that_checks_signatures() {
    let World { node, cluster, base, .. } = &World::bare();
    let kubelet = &cluster.prerequisites().kubelet;
    node.install(seaweedfs().unwrap(), "/opt/weed").unwrap();
    node.install(Path::new(&kubelet.download), "/opt/kubelet").unwrap();
    node.write("/run/keys.json", KEYS, 0o600).unwrap();
    let download = format!("{{urls: ['s3://state/gone', 'do://state/v%v/%p/kubelet'], sha256: {}}}", kubelet.sha256);
    node.write("/run/config", format!("{base}\n---\nkubelet: {{download: {download}}}"), 0o600).unwrap();
    node.sh(
        "mkdir /opt/data && systemd-run -p StandardError=null /opt/weed server -ip=127.0.0.1 -dir=/opt/data -s3 -s3.config=/run/keys.json \
             -master.volumeSizeLimitMB=256 -volume.max=20 -volume.minFreeSpace=0 -master.telemetry=false",
    )
    .unwrap();
    // The upload goes through SeaweedFS's filer, which needs no signature.
    let (odd_key, architecture) = ("a%20b%2Bc%3Dd/%C3%A9.yaml", nodeup_testbed::ARCH);
    for (file, key) in
        [("/run/config", odd_key), ("/opt/kubelet", &format!("v{}/{architecture}/kubelet", kubelet.version))]
    {
        let upload = format!(
            "curl -fsS -F file=@{file} http://127.0.0.1:8888/buckets/state/{key} && curl -sS http://127.0.0.1:8333"
        );
        wait_for("SeaweedFS", TIMEOUT, || node.sh(&upload)).unwrap();
    }

    let own = "S3_ENDPOINT=http://127.0.0.1:8333 S3_ACCESS_KEY_ID=NODES S3_SECRET_ACCESS_KEY";
    let aws = "AWS_EC2_METADATA_DISABLED=true AWS_ENDPOINT_URL_S3=http://127.0.0.1:8333";
    let validate = |variables: &str, url: &str| {
        node.sh(&format!("{variables} nodeup validate --conf {url} 2>&1 && echo 0 || echo $?")).unwrap()
    };
    let url = format!("s3://state/{odd_key}");
    for (variables, url, words) in [
        (format!("{own}=wrong"), url.as_str(), "SignatureDoesNotMatch"),
        (format!("{own}=right/secret+"), "hos://state/missing", "NoSuchKey"),
        (aws.into(), &url, "there is no AWS login"),
    ] {
        let output = validate(&variables, url);
        assert!(output.contains(words) && output.ends_with("\n1\n"), "{output}");
    }
    node.write("/run/aws", "[ops]\naws_access_key_id=NODES\naws_secret_access_key=right/secret+\n", 0o600).unwrap();
    let output = validate(&format!("{aws} AWS_SHARED_CREDENTIALS_FILE=/run/aws AWS_PROFILE=ops"), &url);
    assert!(output.ends_with("0\n"), "{output}");

    // This is what an interrupted run would have left, so that the server is asked for a range.
    let spool = format!("/var/cache/nodeup/v1/partial/{}.1", Sha256Digest::of(format!("sha256:{}", kubelet.sha256)));
    node.sh(&format!("head -c 5000000 /opt/kubelet | install -D /dev/stdin {spool}")).unwrap();
    let inode = node.sh(&format!("stat -c %i {spool}")).unwrap();
    node.sh(&format!("{own}=right/secret+ nodeup --conf {url}")).unwrap();
    assert_eq!(node.sh(&format!("stat -c %i /var/cache/nodeup/v1/blobs/{}", kubelet.sha256)).unwrap(), inode);
    cluster.wait_ready(node).unwrap();
}

/// At boot, DNS may start to work only after the agent has started (<https://github.com/coreos/bugs/issues/1455>).
#[test]
#[ignore = "needs root on Linux"]
fn a_name_that_resolves_late_and_first_to_a_dead_address_is_waited_for() {
    let World { node, cluster, base, .. } = &World::bare();
    let url = cluster.publish("node.yaml", base.as_str());
    node.sh("sed -i 's/ files.test//' /etc/hosts && echo 'multi on' >/etc/host.conf").unwrap();
    // Where no name server listens, glibc fails at once and musl waits.
    node.sh("echo 'options timeout:1 attempts:1' >>/etc/resolv.conf").unwrap();
    let failure = node.sh(&format!("! nodeup validate --conf-timeout 1s --conf '{url}?hunter2' 2>&1")).unwrap();
    assert!(failure.contains("lookup") && failure.contains(&url) && !failure.contains("hunter2"), "{failure}");

    // This is an address of the node's own on which every packet is lost. The resolver sorts it first.
    node.sh("ip address add 10.77.0.250/32 dev lo && iptables -A INPUT -d 10.77.0.250 -j DROP").unwrap();
    node.sh(&format!(
        "nodeup validate --conf-timeout 8s --conf {url} 2>/run/said &
         until grep -q lookup /run/said; do kill -0 $! || exit; sleep 0.1; done
         printf '10.77.0.250 files.test\\n10.77.0.1 files.test\\n' >>/etc/hosts && wait $!"
    ))
    .unwrap();
    assert_ne!(node.sh("iptables -vnxL INPUT | awk '/DROP/ {print $1}'").unwrap().trim(), "0");
}
