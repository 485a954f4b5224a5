kubelet: {version: 1.34.3}
controlPlane: {clusterConfiguration: {apiServer: {certSANs: [api.example.net]}}}
