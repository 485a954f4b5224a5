# Written by nodeup, which undoes edits. Change the node's config instead.
apiServer:
  extraArgs:
  - name: audit-log-maxage
    value: "30"
apiVersion: kubeadm.k8s.io/v1beta4
controlPlaneEndpoint: k8s.example.net:6443
imageRepository: images.example.net/k8s
kind: ClusterConfiguration
kubernetesVersion: v1.33.4
networking:
  dnsDomain: k8s.internal
  serviceSubnet: 10.32.0.0/16
