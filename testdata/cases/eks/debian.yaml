osId: debian
osVersionId: "13"
instanceId: i-0a1b2c3d4e5f60718
instanceType: m6id.8xlarge
region: eu-west-1
zone: eu-west-1b
privateIpv4: 10.0.3.7
privateDnsName: ip-10-0-3-7.eu-west-1.compute.internal
cpus: 32
memoryMib: 126000
instanceStoreDisks: [/dev/nvme1n1, /dev/nvme2n1]
