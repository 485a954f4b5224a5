kubeadm: {version: 1.32.1}
rollout: {pool: workers, maxUnavailable: 2}
controlPlane:
  port: 70000
  certificateKey: 00112233445566778899aabbccddeeff
  ignorePreflightErrors: [all]
  caFiles:
    ca.key: MIIEowIBAAKCAQEAnotPEMatall
    apiserver.crt: {file: /run/apiserver.crt}
  patches:
    kubelet.yaml: "maxPods: 5"
  clusterConfiguration:
    apiVersion: kubeadm.k8s.io/v1beta3
    kubernetesVersion: v1.30.0
    networking: {podSubnet: 10.244.0.0}
    apiServer:
      certSans: [api.example.net]
      extraArgs: [{name: --profiling, value: false}]
    scheduler:
      extraArgs: {v: "2"}
