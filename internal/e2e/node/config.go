//go:build node && linux

package node

const (
	nodeName     = "real-node"
	registryHost = "localhost:5000"
	pauseImage   = "pause:1"
	// cniPlugins is where Debian installs them.
	cniPlugins       = "/usr/lib/cni"
	containerdSocket = stateDir + "/containerd.sock"
)

// configFiles holds the content of each file, by its path in stateDir.
var configFiles = map[string]string{
	"registry.yaml": `
version: 0.1
storage: {filesystem: {rootdirectory: ` + stateDir + `/registry}}
http: {addr: "127.0.0.1:5000"}
`,

	"docker.json": `{
  "hosts": ["` + DockerHost + `"], "containerd": "` + containerdSocket + `", "pidfile": "` + stateDir + `/docker.pid",
  "data-root": "` + stateDir + `/docker", "exec-root": "` + stateDir + `/docker-state",
  "deprecated-key-path": "` + stateDir + `/docker-key.json",
  "storage-driver": "vfs", "bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false
}`,

	"Corefile": `
.:53 {
  bind ` + Address + `
  kubernetes cluster.local {
    kubeconfig ` + stateDir + `/cluster/kubeconfig sandbox
  }
}
`,

	"cni/pods.conflist": `{
  "cniVersion": "0.4.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge",
    "bridge": "pods0",
    "isGateway": true,
    "ipam": {"type": "host-local", "subnet": "10.201.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}`,

	"containerd.toml": `
version = 2
root = "` + stateDir + `/containerd"
state = "` + stateDir + `/containerd-state"
# It would create /opt/containerd.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "` + containerdSocket + `"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + registryHost + "/" + pauseImage + `"
# Root may lack CAP_SYS_RESOURCE, and the kernel the hugetlb controller.
restrict_oom_score_adj = true
disable_hugetlb_controller = true
# Otherwise it would load a profile into the real machine's kernel.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "` + cniPlugins + `"
conf_dir = "` + stateDir + `/cni"
`,

	"kubelet.yaml": `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://` + containerdSocket + `
volumePluginDir: ` + stateDir + `/volume-plugins
resolvConf: ""
clusterDNS: [` + Address + `]
clusterDomain: cluster.local
makeIPTablesUtilChains: false

# Leave the machine's resources unmanaged, however full its disk is.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}

# Tests pull in bursts, and should not wait ten seconds for the node to be Ready.
registryPullQPS: 0
nodeStatusUpdateFrequency: 1s
# Nor a minute for a Secret's volume to change.
syncFrequency: 10s

# The API server fetches logs with no credentials. Only the namespace can connect.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`,
}
