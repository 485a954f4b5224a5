# What the kubelet uses for a field that is not set, where that is the same in every supported release and depends on no
# other field. A field that is not here is taken to have no default.
address: 0.0.0.0
authentication: {anonymous: {enabled: false}, webhook: {enabled: true, cacheTTL: 2m}}
authorization: {mode: Webhook, webhook: {cacheAuthorizedTTL: 5m, cacheUnauthorizedTTL: 30s}}
cgroupDriver: cgroupfs
cgroupsPerQOS: true
configMapAndSecretChangeDetectionStrategy: Watch
containerLogMaxFiles: 5
containerLogMaxSize: 10Mi
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
contentType: application/vnd.kubernetes.protobuf
cpuCFSQuota: true
cpuCFSQuotaPeriod: 100ms
cpuManagerPolicy: none
cpuManagerReconcilePeriod: 10s
enableControllerAttachDetach: true
enableDebuggingHandlers: true
enableServer: true
enforceNodeAllocatable: [pods]
eventBurst: 100
eventRecordQPS: 50
evictionPressureTransitionPeriod: 5m
failSwapOn: true
fileCheckFrequency: 20s
hairpinMode: promiscuous-bridge
healthzBindAddress: 127.0.0.1
healthzPort: 10248
httpCheckFrequency: 20s
imageGCHighThresholdPercent: 85
imageGCLowThresholdPercent: 80
imageMinimumGCAge: 2m
kubeAPIBurst: 100
kubeAPIQPS: 50
logging: {format: text, flushFrequency: 5s}
makeIPTablesUtilChains: true
maxOpenFiles: 1000000
maxPods: 110
memoryManagerPolicy: None
nodeLeaseDurationSeconds: 40
oomScoreAdj: -999
podPidsLimit: -1
port: 10250
protectKernelDefaults: false
readOnlyPort: 0
registerNode: true
registryBurst: 10
registryPullQPS: 5
resolvConf: /etc/resolv.conf
rotateCertificates: false
runtimeRequestTimeout: 2m
seccompDefault: false
serverTLSBootstrap: false
streamingConnectionIdleTimeout: 4h
syncFrequency: 1m
topologyManagerPolicy: none
topologyManagerScope: container
volumeStatsAggPeriod: 1m
