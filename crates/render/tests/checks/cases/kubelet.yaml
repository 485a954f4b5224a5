- {is: ok, config: {maxPods: "200", failSwapOn: "false", systemReserved: {cpu: 1, pid: 1000}, syncFrequency: 0, port: 0}}
- is: ok
  config:
    shutdownGracePeriod: 45s
    shutdownGracePeriodCriticalPods: 15s
    evictionHard: {memory.available: 0.5Gi, nodefs.available: 0%, imagefs.available: null}
    evictionSoft: {memory.available: 1e3, nodefs.available: 100%}
    evictionSoftGracePeriod: {memory.available: 1m30s}
    evictionMinimumReclaim: {memory.available: 0Mi}
    logging: {verbosity: 1, flushFrequency: 0, options: {json: {infoBufferSize: 0}}}
    memorySwap: {swapBehavior: NoSwap}
    registerWithTaints: [{key: a, value: 1, effect: NoSchedule}]
    hairpinMode: ""
    maxParallelImagePulls: 4
    podLogsDir: pods
- {is: ok, config: {cpuManagerPolicy: static, kubeReserved: {cpu: 100m}}}
- {is: ok, config: {cpuManagerPolicy: static}, flags: {reserved-cpus: "0"}}
- {is: ok, config: {imageGCHighThresholdPercent: 70}, flags: {image_gc_low_threshold: 60, v: 2, cloud-provider: external}}
- {is: ok, config: {cgroupsPerQOS: false, enforceNodeAllocatable: [], cgroupDriver: cgroupfs}}
- {is: ok, config: {cpuCFSQuotaPeriod: 10ms, featureGates: {CustomCPUCFSQuotaPeriod: "true"}}}
- {is: ok, flags: {pod-infra-container-image: pause}}

- {is: warning, says: "did you mean `maxPods`", config: {maxPod: 5}}
- {is: warning, says: the case of a field matters, config: {MaxPods: many}}
- {is: warning, says: "did you mean `enabled`", config: {authentication: {anonymous: {enable: true}}}}
- {is: warning, says: before 1.36, config: {tlsCurvePreferences: [29]}}
- {is: warning, says: not an IP address, really: ok, config: {clusterDNS: ["10.0.0.1,10.0.0.2"]}}
- {is: warning, says: without the static policy, really: error, config: {cpuManagerPolicyOptions: {full-pcpus-only: true}}}
- {is: warning, says: "did you mean `max-pods`", really: error, flags: {max-pod: 5}}

- {is: error, says: whole number, config: {maxPods: many}}
- {is: error, says: whole number, config: {maxPods: 1.5}}
- {is: error, says: from 0 to 2147483647, config: {maxPods: 3000000000}}
- {is: error, says: from 0 to 65535, config: {port: 70000}}
- {is: error, says: from 2 to, config: {containerLogMaxFiles: 1}}
- {is: error, says: boolean, config: {featureGates: {NodeSwap: maybe}}}
- {is: error, says: a list, config: {clusterDNS: 10.0.0.1}}
- {is: error, says: a map, config: {kubeReserved: cpu=1}}
- {is: error, says: single value, config: {resolvConf: [/etc/resolv.conf]}}
- {is: error, says: not a duration, config: {imageMinimumGCAge: 1d}}
- {is: error, says: not a duration, config: {shutdownGracePeriod: 30}}
- {is: error, says: not a quantity, config: {kubeReserved: {memory: 1GB}}}
- {is: error, says: not a quantity, config: {containerLogMaxSize: 10MB}}
- {is: error, says: "did you mean `ephemeral-storage`", config: {kubeReserved: {ephemeralStorage: 1Gi}}}
- {is: error, says: "did you mean `memory.available`", config: {evictionHard: {memory.availble: 1Gi}}}
- {is: error, says: eviction threshold, config: {evictionHard: {memory.available: "0"}}}
- {is: error, says: eviction threshold, config: {evictionHard: {memory.available: <1Gi}}}
- {is: error, says: eviction threshold, config: {evictionHard: {nodefs.available: 110%}}}
- {is: error, says: to reclaim, config: {evictionMinimumReclaim: {nodefs.available: 0%}}}
- {is: error, says: grace period, config: {evictionSoft: {memory.available: 1Gi}}}
- {is: error, says: "did you mean `static`", config: {cpuManagerPolicy: Static}}
- {is: error, says: "did you mean `Static`", config: {memoryManagerPolicy: static}}
- {is: error, says: "NoSwap, LimitedSwap", config: {memorySwap: {swapBehavior: Unlimited}}}
- {is: error, says: "did you mean `Webhook`", config: {authorization: {mode: webhook}}}
- {is: error, says: VersionTLS12, config: {tlsMinVersion: "1.2"}}
- {is: error, says: "text, json", config: {logging: {format: yaml}}}
- {is: error, says: list of CPUs, config: {reservedSystemCPUs: "0, 1"}}
- {is: error, says: shortest form, config: {podLogsDir: /var/log/pods/}}
- {is: error, says: at most 1, config: {memoryThrottlingFactor: 1.5}}
- {is: error, says: "is 80, and has to be below", config: {imageGCHighThresholdPercent: 70}}
- {is: error, says: above imageMinimumGCAge, config: {imageMaximumGCAge: 1m}}
- {is: error, says: in parallel, config: {serializeImagePulls: true, maxParallelImagePulls: 2}}
- {is: error, says: cannot be longer, config: {shutdownGracePeriodCriticalPods: 10s}}
- {is: error, says: 1s or more, config: {shutdownGracePeriod: 10ms}}
- {is: error, says: 3s or more, config: {containerLogMonitorInterval: 1s}}
- is: error
  says: together with shutdownGracePeriod
  config: {shutdownGracePeriod: 9s, shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 9}]}
- {is: error, says: systemReservedCgroup, config: {enforceNodeAllocatable: [pods, system-reserved]}}
- {is: error, says: cannot be listed with others, config: {enforceNodeAllocatable: [none, pods]}}
- {is: error, says: already listed, config: {enforceNodeAllocatable: [pods, pods]}}
- {is: error, says: "enforceNodeAllocatable: []", config: {cgroupsPerQOS: false, cgroupDriver: cgroupfs}}
- {is: error, says: cgroupRoot, config: {systemCgroups: /system.slice}}
- {is: error, says: with reservedSystemCPUs, config: {reservedSystemCPUs: "0", kubeReservedCgroup: /kube.slice}}
- {is: error, says: CPU to be reserved, config: {cpuManagerPolicy: static, kubeReserved: {memory: 1Mi}}}
- {is: error, says: memory to be reserved, config: {memoryManagerPolicy: Static}}
- {is: error, says: CustomCPUCFSQuotaPeriod, config: {cpuCFSQuotaPeriod: 10ms}}
- {is: error, says: NodeLogQuery, config: {enableSystemLogQuery: true}}
- {is: error, says: KubeletCrashLoopBackOffMax, config: {crashLoopBackOff: {maxContainerRestartPeriod: 9s}}}
- {is: error, says: KubeletEnsureSecretPulledImages, config: {imagePullCredentialsVerificationPolicy: NeverVerify}}
- {is: error, says: no longer has --container-runtime, flags: {container-runtime: remote}}
- {is: error, says: takes a boolean, flags: {fail-swap-on: "no"}}
- {is: error, says: whole number, flags: {max-pods: 1k}}
- {is: error, says: not a duration, flags: {sync-frequency: 60}}
- {is: error, says: "write `external`", flags: {cloud-provider: aws}}

- {is: error, kubelet: 1.35.0, says: no longer has, flags: {pod-infra-container-image: pause}}
- {is: ok, kubelet: 1.30.0, flags: {keep-terminated-pod-volumes: false, cloud-provider: gce}}
- {is: ok, kubelet: 1.29.0, config: {memorySwap: {swapBehavior: UnlimitedSwap}}}
- {is: warning, kubelet: 1.29.0, says: before 1.30, config: {podLogsDir: pods}}
- {is: warning, kubelet: 1.99.0, says: does not know this value, config: {cpuManagerPolicy: elastic}}

# Feature gates.
- {is: ok, config: {featureGates: {SidecarContainers: true, EventedPLEG: false}}, flags: {feature-gates: "UserNamespacesSupport=T,"}}
- {is: ok, config: {cpuCFSQuotaPeriod: 10ms}, flags: {feature-gates: CustomCPUCFSQuotaPeriod=true}}
- {is: ok, kubelet: 1.27.0, config: {featureGates: {KubeletCredentialProviders: true, SidecarContainers: false}}}
- {is: ok, kubelet: 1.33.0, config: {featureGates: {NodeSwap: false}}}
- {is: warning, kubelet: 1.36.0, says: not a known gate, config: {featureGates: {NewerThanTheTable: true}}}
- {is: error, says: "did you mean `EventedPLEG`", config: {featureGates: {EventPLEG: true}}}
- {is: error, says: the case of a gate, config: {featureGates: {eventedPLEG: true}}}
- {is: error, says: no longer has the gate, config: {featureGates: {KubeletCredentialProviders: true}}}
- {is: error, says: no longer has the gate, flags: {feature-gates: PodDisruptionConditions=true}}
- {is: error, says: locked to true, config: {featureGates: {SidecarContainers: false}}}
- {is: error, says: locked to true, flags: {feature-gates: NodeSwap=false}}
- {is: error, says: RotateKubeletServerCertificate, config: {serverTLSBootstrap: true, featureGates: {RotateKubeletServerCertificate: false}}}
- {is: error, says: GracefulNodeShutdown, config: {shutdownGracePeriod: 9s}, flags: {feature-gates: GracefulNodeShutdown=false}}
- {is: error, says: ImageMaximumGCAge, config: {imageMaximumGCAge: 1h, featureGates: {ImageMaximumGCAge: false}}}

# A flag is judged as its field is.
- {is: ok, flags: {eviction-hard: "memory.available<100Mi, nodefs.available<5%", kube-reserved: "cpu=100m,memory=1Mi"}}
- {is: ok, config: {imageMaximumGCAge: 1m}, flags: {minimum-image-ttl-duration: 0s, max-pods: "0x20"}}
- {is: error, says: "needs a `<`", flags: {eviction-hard: memory.available=100Mi}}
- {is: error, says: not a quantity, flags: {system-reserved: memory=1GB}}
- {is: error, says: grace period, flags: {eviction-soft: memory.available<1Gi}}
- {is: error, says: has to be below, flags: {image-gc-high-threshold: 70}}
- {is: error, says: from 2 to, flags: {container-log-max-files: 1}}
- {is: error, says: reservation of nothing, flags: {reserved-memory: "0:memory=0"}}
- {is: error, kubelet: 1.37.0, says: no longer has --containerd, flags: {containerd: /run/containerd/containerd.sock}}
- {is: ok, kubelet: 1.37.0, flags: {housekeeping-interval: 10s}}

# Memory.
- {is: ok, config: {memoryManagerPolicy: Static, kubeReserved: {memory: 1Gi}, reservedMemory: [{numaNode: 0, limits: {memory: 1124Mi}}]}}
- {is: ok, config: {memoryManagerPolicy: Static, evictionHard: {}, systemReserved: {memory: 1G}}, flags: {reserved-memory: "0:memory=1e9"}}
- {is: error, says: 1124Mi, config: {memoryManagerPolicy: Static, kubeReserved: {memory: 1Gi}, reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]}}
- {is: error, says: reservation of nothing, config: {reservedMemory: [{numaNode: 0, limits: {memory: "0"}}]}}
- {is: error, says: is no memory, config: {reservedMemory: [{numaNode: 0, limits: {cpu: 1}}]}}
- {is: error, says: already reserved, config: {reservedMemory: [{numaNode: 0, limits: {memory: 1Mi}}, {numaNode: 0, limits: {memory: 2Mi}}]}}

# Others.
- is: ok
  config:
    allowedUnsafeSysctls: [net.core.somaxconn, "kernel.shm*", "net.*"]
    tlsCipherSuites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, TLS_AES_128_GCM_SHA256]
    showHiddenMetricsForVersion: "1.33"
    tracing: {endpoint: "localhost:4317"}
- {is: error, says: no kernel namespace, config: {allowedUnsafeSysctls: [vm.max_map_count]}}
- {is: error, says: cipher suite, config: {tlsCipherSuites: [ECDHE-RSA-AES128-GCM-SHA256]}}
- {is: error, says: no longer has this mode, config: {runOnce: true}}
- {is: error, says: enableSystemLogHandler, config: {enableSystemLogQuery: true, enableSystemLogHandler: false, featureGates: {NodeLogQuery: true}}}
- {is: error, says: key of a taint, config: {registerWithTaints: [{key: a b, effect: NoSchedule}]}}
- {is: error, says: timeAdded, config: {registerWithTaints: [{key: a, effect: NoExecute, timeAdded: "2026-01-01T00:00:00Z"}]}}
- {is: error, says: "1.33", config: {showHiddenMetricsForVersion: "1.20"}}
- {is: error, says: text format, config: {logging: {format: json, vmodule: [{filePattern: a, verbosity: 3}]}}}
- {is: error, says: gRPC target, config: {tracing: {endpoint: "http://localhost:4317"}}}
- {is: error, says: above imageMinimumGCAge, config: {imageMaximumGCAge: -1h}}
- {is: error, says: any other policy, config: {preloadedImagesVerificationAllowlist: [a.test/b], featureGates: {KubeletEnsureSecretPulledImages: true}}}
