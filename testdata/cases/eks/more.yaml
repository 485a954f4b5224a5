apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  featureGates: {FastImagePull: true}
  instance:
    environment:
      default: {HTTPS_PROXY: "http://proxy.example.net:3128"}
      containerd: {GOGC: "50"}
    network: {nameservers: [10.0.0.2], domains: [corp.example.net]}
  kubelet:
    maxPodsExpression: "max_pods > 110 ? 110 : max_pods"
