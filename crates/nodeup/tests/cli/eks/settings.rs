//! The rules of the contract that upstream's cases leave out, and what native layers add.

use serde_json::json;

use super::{CONFIG, DROP_IN, ENVIRONMENT, data, entry, node_config, render, text};

const TOML: &str = "/etc/containerd/config.toml";

#[test]
fn maps_merge_lists_are_replaced_and_flags_add_up() {
    let first =
        node_config("{kubelet: {flags: [--v=3], config: {kubeReserved: {cpu: 1}, clusterDNS: [10.0.0.1, 10.0.0.2]}}}");
    let second = node_config(
        "{cluster: {name: ''}, kubelet: {flags: [--v=4], config: {kubeReserved: {memory: 1Gi}, clusterDNS: [10.0.0.3]}}}",
    );
    let rendered = render(&[&first, &second], "{}").exits(0);
    let drop_in = data(&rendered, DROP_IN);
    assert_eq!(
        (&drop_in["kubeReserved"], &drop_in["clusterDNS"]),
        (&json!({"cpu": 1, "memory": "1Gi"}), &json!(["10.0.0.3"]))
    );
    assert!(text(&rendered, ENVIRONMENT).ends_with("nodepool=default\" --v=3 --v=4\n"));
    assert!(text(&rendered, "/var/lib/kubelet/kubeconfig").contains("\"prod\""));
}

#[test]
fn max_pods_follows_the_type_and_the_expression() {
    let max_pods = |expression: &str, facts| {
        let rendered =
            render(&[&node_config(&format!("{{kubelet: {{maxPodsExpression: '{expression}'}}}}"))], facts).exits(0);
        let config = data(&rendered, CONFIG);
        assert_eq!(config["kubeReserved"]["memory"], format!("{}Mi", 11 * config["maxPods"].as_u64().unwrap() + 255));
        (config["maxPods"].as_u64().unwrap(), !rendered.stderr.is_empty())
    };
    assert_eq!(max_pods("", "{instanceType: m5.24xlarge}"), (737, false));
    assert_eq!(
        max_pods("default_enis * ips_per_eni", "{instanceType: new.large, maxEnis: 2, ipv4PerEni: 7}"),
        (14, false)
    );
    assert_eq!(max_pods("max_pods - 29", "{}"), (29, true));
    assert_eq!(max_pods("5", "{instanceType: new.large}"), (110, true));
}

#[test]
fn an_ipv6_cluster_needs_an_ipv6_address() {
    let ipv6 = node_config("{cluster: {cidr: 'fd30:1c53:5f8a::/108'}}");
    let instance = "instanceId: i-1, zone: z, privateDnsName: a.test, privateIpv4: 10.0.0.7";
    let rendered = render(&[&ipv6], &format!("{{{instance}, ipv6: '2600:1f14::7'}}")).exits(0);
    assert_eq!(data(&rendered, CONFIG)["clusterDNS"], json!(["fd30:1c53:5f8a::a"]));
    assert!(text(&rendered, ENVIRONMENT).contains(" --node-ip=2600:1f14::7 "));
    render(&[&ipv6], &format!("{{{instance}}}")).exits(2).says(&["this instance has no such address"]);
}

#[test]
fn soci_and_the_gpu_label_depend_on_the_machine() {
    let gate = node_config("{featureGates: {FastImagePull: true}}");
    for (facts, is_used) in
        [("{cpus: 4, memoryMib: 7168}", true), ("{cpus: 3}", false), ("{cpus: 4, memoryMib: 7167}", false)]
    {
        let rendered = render(&[&gate], facts).exits(0);
        assert_eq!(rendered.stderr, "");
        assert_eq!(text(&rendered, TOML).contains("snapshotter = \"soci\""), is_used, "{facts}");
        assert_eq!(data(&rendered, CONFIG)["imageServiceEndpoint"].is_string(), is_used);
    }
    for (version, is_labelled) in [("1.34.9", false), ("1.35.0-eks-1", true)] {
        let rendered = render(&[], &format!("{{gpu: true, kubeletVersion: {version}}}")).exits(0);
        assert_eq!(text(&rendered, ENVIRONMENT).contains("nvidia.com/gpu.present=true"), is_labelled);
    }
}

#[test]
fn an_empty_value_in_the_toml_overrides_a_default() {
    let toml = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]\nbase_runtime_spec = ''";
    let rendered = render(&[&node_config(&json!({"containerd": {"config": toml}}).to_string())], "{}").exits(0);
    assert!(text(&rendered, TOML).contains("base_runtime_spec = \"\""), "{}", text(&rendered, TOML));
}

#[test]
fn each_strategy_has_its_mounts() {
    let mounts = |storage: &str, disks: usize| {
        let disks = json!({"instanceStoreDisks": Vec::from_iter((1..=disks).map(|it| format!("/dev/nvme{it}n1")))});
        render(&[&node_config(&format!("{{instance: {{localStorage: {storage}}}}}"))], &disks.to_string())
    };
    let paths = |storage, disks| {
        let all = mounts(storage, disks).exits(0).json()["mounts"].take();
        Vec::from_iter(all.as_array().unwrap().iter().map(|mount| mount["path"].as_str().unwrap().to_owned()))
    };
    assert_eq!(paths("{strategy: Mount, mountPath: /data}", 2), ["/data/1", "/data/2"]);
    assert_eq!(
        paths("{disabledMounts: [SOCI, PodLogs]}", 1),
        ["/mnt/k8s-disks/0", "/var/lib/containerd", "/var/lib/kubelet"]
    );
    assert!(paths("{strategy: RAID10}", 0).is_empty());
    mounts("{mountPath: /var/lib/kubelet/disks}", 1).exits(2).says(&["cannot be mounted in /var/lib/kubelet"]);
    let in_use = "{instanceStoreDisks: [/dev/a, /dev/b], mountedDisks: {/dev/a: /scratch, /dev/b: /mnt/k8s-disks/1}}";
    let rendered = render(&[&node_config("{instance: {localStorage: {strategy: Mount}}}")], in_use);
    assert_eq!(rendered.json()["mounts"].as_array().unwrap().len(), 1);
    mounts("{strategy: RAID10}", 3).exits(2).says(&["RAID10 takes 4 disks, and this instance has 3"]);
    let array = "{instanceStoreDisks: [/dev/a, /dev/b, /dev/c, /dev/d], arrayLevel: 0}";
    let with =
        |strategy| render(&[&node_config(&format!("{{instance: {{localStorage: {{strategy: {strategy}}}}}}}"))], array);
    with("RAID0").exits(0);
    for other in ["RAID10", "Mount"] {
        with(other).exits(2).says(&["the disks are a RAID0 array"]);
    }
}

#[test]
fn no_file_caps_the_time_that_the_kubelet_asks_of_logind() {
    let rendered =
        render(&["kubelet: {version: 1.34.3}"], "{eksImage: false, osId: ubuntu, osVersionId: '24.04'}").exits(0);
    assert!(!rendered.stdout.contains("InhibitDelayMaxSec"));
    let hiding = text(&rendered, "/etc/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf");
    assert!(hiding.lines().all(|line| line.is_empty() || line.starts_with('#')), "{hiding}");
}

#[test]
fn a_native_taint_joins_karpenters() {
    let native = "{node: {taints: ['a=b:NoSchedule']}, kubelet: {flags: {lock-file: '/a \"b\"'}}}";
    let rendered = render(&[native], "{}").exits(0);
    let taints = data(&rendered, DROP_IN)["registerWithTaints"].take();
    assert_eq!([&taints[0]["key"], &taints[1]["key"]], ["karpenter.sh/unregistered", "a"]);
    assert!(text(&rendered, ENVIRONMENT).ends_with("nodepool=default\" --lock-file=\"/a \\\\\"b\\\\\"\"\n"));
    let flag = node_config("{kubelet: {flags: ['--register-with-taints=c:NoExecute']}}");
    assert!(text(&render(&[&flag, native], "{}"), ENVIRONMENT).contains("taints=c:NoExecute,a=b:NoSchedule "));
}

#[test]
fn a_login_reaches_only_roots_files_and_no_output() {
    let spec = node_config(
        "{instance: {environment: {default: {HTTPS_PROXY: 'http://me:hunter22@proxy.test'}, bad name: {A: b}}}}",
    );
    render(&[&spec], "{}").exits(2).hides("hunter22");
    let provider =
        "kubelet: {credentialProviders: [{name: p, matchImages: [a.test], env: [{name: TOKEN, value: hunter22}]}]}";
    let rendered = render(&[&spec.replace("bad name", "other"), provider], "{}").exits(0).hides("hunter22");
    for path in ["/etc/systemd/system.conf.d/environment.conf", "/etc/eks/image-credential-provider/config.json"] {
        assert_eq!(entry(&rendered, path)["mode"], "0600", "{path}");
    }
}

#[test]
fn another_distribution_needs_the_kubelets_version() {
    let debian = "{osId: debian, eksImage: false, kubeletPath: null, containerdPath: null, containerdUnit: null}";
    render(&[], debian).exits(2).says(&["add a native layer with `kubelet.version`"]);
    let downloads = render(&["kubelet: {version: 1.34.3}"], debian).exits(0).json()["downloads"].take();
    let names = Vec::from_iter(downloads.as_array().unwrap().iter().map(|download| &download["name"]));
    assert_eq!(names, ["containerd", "ecr-credential-provider", "kubelet", "runc"]);
    assert_eq!(render(&[], "{}").json()["downloads"], json!([]));
}

#[test]
fn a_file_is_private_if_and_only_if_it_has_a_secret() {
    let (variables, runtime_spec) =
        ("/etc/systemd/system.conf.d/environment.conf", "/etc/containerd/base-runtime-spec.json");
    for (spec, path, mode) in [
        ("{kubelet: {flags: [--anonymous-auth=false, --authorization-mode=Webhook]}}", ENVIRONMENT, "0644"),
        ("{kubelet: {flags: ['--manifest-url-header=X-Login:hunter22']}}", ENVIRONMENT, "0600"),
        ("{instance: {environment: {default: {HTTP_PROXY: 'proxy.test:3128'}}}}", variables, "0644"),
        ("{instance: {environment: {default: {HTTP_PROXY: 'me:hunter22@proxy.test:3128'}}}}", variables, "0600"),
        ("{containerd: {baseRuntimeSpec: {process: {env: [DB_PASSWORD=hunter22]}}}}", runtime_spec, "0600"),
    ] {
        assert_eq!(
            entry(&render(&[&node_config(spec)], "{}").exits(0).hides("hunter22"), path)["mode"],
            mode,
            "{spec}"
        );
    }
}

#[test]
fn numbers_are_written_as_go_reads_them() {
    let spec = "{kubelet: {config: {maxPods: 1e2}}, containerd: {baseRuntimeSpec: {hard: 18446744073709551615}}}";
    let rendered = render(&[&node_config(spec)], "{}").exits(0);
    assert!(text(&rendered, DROP_IN).contains("\"maxPods\": 100,"));
    assert_eq!(data(&rendered, "/etc/containerd/base-runtime-spec.json")["hard"], u64::MAX);
}

#[test]
fn what_a_script_may_mend_is_no_error() {
    let rendered = render(&[&node_config("{kubelet: {config: {providerID: mine}}}")], "{swapOn: true}").exits(0);
    assert!(data(&rendered, CONFIG)["providerID"].as_str().unwrap().starts_with("aws:///"));
    assert_eq!(data(&rendered, DROP_IN)["providerID"], "mine");
    rendered.says(&["this machine has swap on"]);
    render(&[], "{cgroupVersion: 1, kubeletVersion: 1.35.0}").exits(0).says(&["this machine has cgroup v1"]);
}
