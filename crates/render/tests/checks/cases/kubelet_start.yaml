# More cases like those of kubelet.yaml. Only the slow lane shows these to a real kubelet, since it exits on many of
# them only after it has said that it started.

# Feature gates, by version.
- {is: ok, kubelet: 1.33.4, config: {featureGates: {LegacySidecarContainers: true, NodeSwap: false}}}
- {is: ok, config: {featureGates: {GracefulNodeShutdown: false}}}
- {is: ok, config: {cpuCFSQuotaPeriod: 10ms, featureGates: {AllAlpha: false, CustomCPUCFSQuotaPeriod: true}}}
- {is: ok, kubelet: 1.35.0, config: {crashLoopBackOff: {maxContainerRestartPeriod: 9s}, featureGates: {UserNamespacesHostNetworkSupport: true}}}
- {is: ok, kubelet: 1.35.0, config: {cpuCFSQuotaPeriod: 10ms, featureGates: {AllAlpha: true}}}
- {is: ok, kubelet: 1.35.0, config: {featureGates: {UserNamespacesSupport: false, ProcMountType: false}}}
- {is: ok, kubelet: 1.36.0, config: {cpuCFSQuotaPeriod: 10ms, enableSystemLogQuery: true, featureGates: {SidecarContainers: true}}}
- {is: ok, kubelet: 1.37.0, config: {memoryReservationPolicy: TieredReservation, memoryThrottlingFactor: 0.8}}
- {is: ok, kubelet: 1.37.0, config: {memoryThrottlingFactor: 0.9, featureGates: {MemoryQoS: false}}}
- {is: ok, kubelet: 1.38.0, config: {defaultPodSysctls: {net.core.somaxconn: 9}}}
- {is: warning, kubelet: 1.34.9, says: not a known gate, really: error, config: {featureGates: {AddedByAPatch: true}}}
- {is: warning, kubelet: 1.34.9, says: not a known gate, really: error, config: {featureGates: {ChangeContainerStatusOnKubeletRestart: true}}}
- {is: warning, kubelet: 1.38.0, says: not a known gate, config: {featureGates: {NewerThanTheTable: true}}}
- {is: warning, kubelet: 1.38.0, says: GenericWorkload is off, config: {featureGates: {GenericWorkload: false, WorkloadWithJob: true}}}
- {is: error, says: before 1.35, config: {featureGates: {NodeDeclaredFeatures: true}}}
- {is: error, kubelet: 1.34.9, says: before 1.35, config: {featureGates: {NodeDeclaredFeatures: true}}}
- {is: error, kubelet: 1.33.4, says: before 1.34, config: {featureGates: {EnvFiles: true}}}
- {is: error, says: locked to true, config: {featureGates: {SidecarContainers: false}}, flags: {feature-gates: SidecarContainers=true}}
- {is: error, says: ImageMaximumGCAge, config: {imageMaximumGCAge: 1h, featureGates: {AllBeta: false}}}
- {is: error, says: wants a boolean, flags: {feature-gates: NodeLogQuery=yes}}
- {is: error, kubelet: 1.35.0, says: locked to true, config: {featureGates: {InPlacePodVerticalScaling: false}}}
- {is: error, kubelet: 1.35.0, says: no longer has the gate, config: {featureGates: {SizeMemoryBackedVolumes: true}}}
- {is: error, kubelet: 1.35.0, says: CustomCPUCFSQuotaPeriod, config: {cpuCFSQuotaPeriod: 10ms}}
- {is: error, kubelet: 1.35.0, says: ProcMountType off, config: {featureGates: {UserNamespacesSupport: false}}}
- {is: error, kubelet: 1.35.0, says: GracefulNodeShutdownBasedOnPodPriority and, config: {featureGates: {GracefulNodeShutdown: false}}}
- is: error
  kubelet: 1.35.0
  says: turn ClusterTrustBundle on
  config: {featureGates: {ClusterTrustBundle: true}}
  flags: {feature-gates: ClusterTrustBundleProjection=true}
- {is: error, kubelet: 1.36.0, says: no longer has the gate, config: {featureGates: {MemoryManager: true}}}
- {is: error, kubelet: 1.36.0, says: locked to true, config: {featureGates: {UserNamespacesSupport: false}}}
- {is: error, kubelet: 1.36.0, says: MemoryQoS, config: {memoryReservationPolicy: TieredReservation}}
- {is: error, kubelet: 1.37.0, says: no longer has the gate, config: {featureGates: {SidecarContainers: true}}}
- {is: error, kubelet: 1.37.0, says: MemoryQoS, config: {memoryThrottlingFactor: 0.8, featureGates: {MemoryQoS: false}}}
- {is: error, kubelet: 1.37.0, says: DefaultPodSysctls, config: {defaultPodSysctls: {net.core.somaxconn: 9}}}

# Other rules that differ by version.
- {is: ok, config: {imageMinimumGCAge: -1s, userNamespaces: {idsPerPod: 196608}}}
- {is: ok, kubelet: 1.36.0, config: {tlsCurvePreferences: [29, 23]}}
- {is: warning, kubelet: 1.35.0, says: power of two, config: {userNamespaces: {idsPerPod: 196608}}}
- {is: warning, kubelet: 1.35.0, says: whole number of bytes, config: {containerLogMaxSize: 1.5Gi}}
- {is: error, says: multiple of 65536, config: {userNamespaces: {idsPerPod: 65537}}}
- {is: error, kubelet: 1.33.4, says: no longer has, flags: {iptables-drop-bit: 15}}
- {is: error, kubelet: 1.33.4, says: already listed, config: {enforceNodeAllocatable: [pods, pods]}}
- {is: error, kubelet: 1.36.0, says: already listed, config: {tlsCurvePreferences: [29, 29]}}
- {is: error, kubelet: 1.37.0, says: 0s or more, config: {imageMinimumGCAge: -1s}}
- {is: error, kubelet: 1.37.0, says: no kernel namespace, config: {defaultPodSysctls: {vm.swappiness: 1}, featureGates: {DefaultPodSysctls: true}}}
- {is: error, kubelet: 1.37.0, says: another spelling, config: {defaultPodSysctls: {net.a: 1, net/a: 1}, featureGates: {DefaultPodSysctls: true}}}
- {is: error, cgroup_v1: true, says: refuses `false`, config: {singleProcessOOMKill: false}}
- {is: error, cgroup_v1: true, says: pods are to swap, config: {memorySwap: {swapBehavior: LimitedSwap}}}
- {is: error, kubelet: 1.33.4, cgroup_v1: true, says: pods are to swap, config: {memorySwap: {swapBehavior: LimitedSwap}}}
- {is: warning, kubelet: 1.32.0, cgroup_v1: true, says: pods are to swap, config: {memorySwap: {swapBehavior: LimitedSwap}}}

# Drop-ins.
- {is: ok, config: {imageGCHighThresholdPercent: 70}, drop_ins: [{imageGCLowThresholdPercent: 90}, {imageGCLowThresholdPercent: 60}]}
- {is: ok, config: {evictionSoft: {memory.available: 1Gi}}, drop_ins: [{evictionSoft: {memory.available: null}}]}
- {is: ok, config: {featureGates: {CustomCPUCFSQuotaPeriod: true}}, drop_ins: [{cpuCFSQuotaPeriod: 10ms, featureGates: {MemoryQoS: false}}]}
- {is: ok, flags: {image-gc-low-threshold: 60}, drop_ins: [{imageGCHighThresholdPercent: 70}]}
- {is: ok, kubelet: 1.35.0, cgroup_v1: true, drop_ins: [{failCgroupV1: false}]}
- {is: warning, says: "did you mean `maxPods`", really: ok, drop_ins: [{maxPod: 5}]}
- {is: warning, says: unless a drop-in, really: error, config: {runOnce: true}, flags: {config-dir: /etc/kubelet.d}}
- {is: warning, says: not one YAML document, really: error, drop_ins: [{}], files: [{path: /etc/kubelet.d/a.conf, content: "a: [b"}]}
- {is: error, says: locked to true, config: {featureGates: {SidecarContainers: false}}, flags: {config-dir: /etc/kubelet.d}}
- {is: error, says: locked to true, drop_ins: [{featureGates: {SidecarContainers: false}}]}
- {is: error, says: has to be below, config: {imageGCHighThresholdPercent: 70}, drop_ins: [{maxPods: 5}]}
- {is: error, says: no longer has this mode, drop_ins: [{runOnce: true}]}
- {is: error, says: in parallel, drop_ins: [{maxParallelImagePulls: 5}]}
- {is: error, says: remove the quotes, drop_ins: [{maxPods: "5"}]}
- {is: error, says: put it in quotes, drop_ins: [{kubeReserved: {cpu: 1}}]}
- {is: error, says: relative path, drop_ins: [{podLogsDir: pods}]}
- {is: error, says: does not say what it is, drop_ins: [{}], files: [{path: /etc/kubelet.d/a/b.conf, content: "maxPods: 5"}]}
- {is: error, kubelet: 1.35.0, cgroup_v1: true, says: cgroup v1, drop_ins: [{maxPods: 5}]}

# Files and sockets that the settings name.
- {is: ok, config: {resolvConf: /etc/pods.conf}, files: [{path: /etc/pods.conf, content: nameserver 10.0.0.1}]}
- {is: ok, config: {resolvConf: /etc/pods.conf}, hooks: [{name: a, manifest: ExecStart=/bin/touch /etc/pods.conf}]}
- {is: ok, config: {resolvConf: "", imageServiceEndpoint: "unix:///var/run/containerd/containerd.sock"}}
- {is: warning, says: does not write /etc/ca.pem, really: error, config: {authentication: {x509: {clientCAFile: /etc/ca.pem}}}}
- {is: warning, says: does not write /var/lib/kubelet/ca.pem, really: error, config: {authentication: {x509: {clientCAFile: ca.pem}}}}
- {is: warning, says: does not write /etc/ca.pem, really: error, flags: {client-ca-file: /etc/ca.pem}}
- is: warning
  says: does not write /etc/a.key
  really: error
  config: {tlsCertFile: /etc/kubernetes/pki/ca.crt, tlsPrivateKeyFile: /etc/a.key}
- is: warning
  says: does not write /etc/providers.yaml
  really: error
  flags: {image-credential-provider-config: /etc/providers.yaml, image-credential-provider-bin-dir: /opt/providers}
  files: [{path: /opt/providers/a, content: ""}]
- {is: warning, says: "not containerd's socket", really: error, config: {imageServiceEndpoint: "unix:///run/none.sock"}}
- {is: error, says: no `BEGIN CERTIFICATE` line, flags: {client-ca-file: /etc/text.pem}, files: [{path: /etc/text.pem, content: a}]}
- {is: error, says: together, config: {tlsCertFile: /etc/kubernetes/pki/ca.crt}}
- {is: error, says: without --image-credential-provider-config, flags: {image-credential-provider-bin-dir: /opt}}
- {is: error, says: only a Unix socket, config: {containerRuntimeEndpoint: "tcp://127.0.0.1:1"}}
- {is: error, says: cannot make a directory, flags: {cert-dir: /proc/certs}}

# The managers' policies.
- is: ok
  config:
    cpuManagerPolicy: static
    reservedSystemCPUs: "0"
    cpuManagerPolicyOptions: {strict-cpu-reservation: true}
    topologyManagerPolicy: best-effort
    topologyManagerPolicyOptions: {max-allowable-numa-nodes: 9}
    qosReserved: {memory: 50%}
- {is: ok, config: {memoryManagerPolicy: Static, reservedMemory: [{limits: {memory: 1Mi}}], kubeReserved: {memory: 1Mi}}, flags: {experimental-allocatable-ignore-eviction: true}}
- {is: ok, config: {memoryManagerPolicy: Static, reservedMemory: [{limits: {memory: 100Mi}}], evictionHard: {}, mergeDefaultEvictionSettings: true}}
- {is: error, says: "did you mean `full-pcpus-only`", config: {cpuManagerPolicy: static, reservedSystemCPUs: "0", cpuManagerPolicyOptions: {full-cpus-only: true}}}
- {is: error, says: CPUManagerPolicyAlphaOptions, config: {cpuManagerPolicy: static, reservedSystemCPUs: "0", cpuManagerPolicyOptions: {align-by-socket: true}}}
- is: error
  says: only one option
  flags: {cpu-manager-policy: static, reserved-cpus: "0", cpu-manager-policy-options: "full-pcpus-only=true,strict-cpu-reservation=true"}
- is: error
  says: together with prefer-align
  flags: {cpu-manager-policy: static, reserved-cpus: "0"}
  config: {cpuManagerPolicyOptions: {distribute-cpus-across-numa: true, prefer-align-cpus-by-uncorecache: true}}
- {is: error, says: 8 or more, config: {topologyManagerPolicy: restricted, topologyManagerPolicyOptions: {max-allowable-numa-nodes: 7}}}
- {is: error, says: whole percentage, config: {qosReserved: {memory: "50"}}}
- {is: error, says: needs its NUMA node, flags: {reserved-memory: "0:memory=100Mi;"}}

# The server.
- {is: ok, config: {tlsCipherSuites: [TLS_AES_128_GCM_SHA256], tlsMinVersion: VersionTLS13}}
- {is: error, says: HTTP/2, config: {tlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]}}
- {is: error, says: only on an IP address, config: {address: localhost}}
- {is: error, says: takes an IP address, flags: {address: localhost}}
- {is: error, says: has this port, config: {readOnlyPort: 10250}}
- {is: error, says: one of each family, flags: {node-ip: "10.0.0.1,10.0.0.2"}}

# Zero and the empty text, where they are not the default.
- {is: error, says: not the default port, flags: {port: 0}}
- {is: error, says: 0 is not the default, flags: {kube-api-burst: 0}}
- {is: error, says: not the default, flags: {hairpin-mode: ""}}
- {is: error, says: above 0, flags: {sync-frequency: 0}}
- {is: error, says: above 0, flags: {global-housekeeping-interval: 0}}
- {is: error, says: above 0, config: {fileCheckFrequency: -1s}}
- {is: error, says: 1ms to 1s, config: {cpuCFSQuotaPeriod: 0s, featureGates: {CustomCPUCFSQuotaPeriod: true}}}
- {is: error, says: 3s or more, config: {containerLogMonitorInterval: 0s}}
- {is: error, says: not a quantity, config: {kubeReserved: {cpu: ""}}}
- {is: error, says: empty item, flags: {enforce-node-allocatable: "pods,"}}

# Logs and traces.
- {is: ok, config: {containerLogMaxSize: 1.5G, logging: {flushFrequency: 1000000000}}, flags: {vmodule: "a=2,"}}
- {is: ok, config: {containerLogMaxSize: "-1"}}
- {is: error, says: 1572864Ki, config: {containerLogMaxSize: 1.5Gi}}
- {is: error, says: duration above 0, config: {logging: {flushFrequency: -1s}}}
- {is: error, says: not a duration, config: {logging: {flushFrequency: 1.5}}, flags: {log-flush-frequency: 1s}}
- {is: error, says: filePattern, config: {logging: {vmodule: [{verbosity: 1}]}}, flags: {vmodule: a=2}}
- {is: error, says: LoggingAlphaOptions, flags: {log-json-split-stream: true}}
- {is: error, says: LoggingBetaOptions, config: {logging: {format: json}, featureGates: {LoggingBetaOptions: false}}}
- {is: error, says: 0 or more, flags: {v: "0x2"}}
- {is: error, says: gRPC target, config: {tracing: {endpoint: "collector:otlp"}}}

# Others.
- {is: error, says: leading 0, flags: {container-log-max-files: "08"}}
- {is: error, says: limited size, flags: {maximum-dead-containers: 2147483648}}
- {is: error, says: no kernel namespace, config: {allowedUnsafeSysctls: [kernel.sem_next_id]}}
- {is: error, says: below 0, config: {evictionSoftGracePeriod: {memory.available: -1s}}}
- {is: error, says: without a lock file, flags: {exit-on-lock-contention: true}}
- is: error
  says: without a tag
  config:
    featureGates: {KubeletEnsureSecretPulledImages: true}
    imagePullCredentialsVerificationPolicy: NeverVerifyAllowlistedImages
    preloadedImagesVerificationAllowlist: ["a.test/*", "a.test:5000/b", "a.test/b:1"]
- {is: ok, config: {logging: {options: {text: {splitStream: true}}}}, flags: {v: "01"}}
- {is: ok, kubelet: 1.37.0, config: {allowedUnsafeSysctls: ["user.*", kernel.domainname]}}
- {is: warning, says: without a number, really: ok, config: {kubeReserved: {memory: Mi}}}
- {is: error, says: before 1.37, config: {allowedUnsafeSysctls: ["user.*"]}}
- {is: error, says: enough user IDs, config: {maxPods: 65536}}
- {is: error, says: enough user IDs, config: {maxPods: 65536, featureGates: {UserNamespacesSupport: false}}}
- is: warning
  says: to the byte
  really: error
  config: {memoryManagerPolicy: Static, evictionHard: {memory.available: 5%}, reservedMemory: [{limits: {memory: 100Mi}}]}
