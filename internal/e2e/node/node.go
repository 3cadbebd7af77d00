//go:build node && linux

package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// Node is a cluster with one real kubelet, and the registry that it pulls from.
type Node struct {
	// Cluster is the control plane.
	Cluster *sandbox.Cluster
	// Registry is the registry's part of an image name: "localhost:5000".
	Registry string
	// Name is the name of the Node object.
	Name string

	appLayer   v1.Layer
	registry   *sandbox.Process
	containerd *sandbox.Process
	kubelet    *sandbox.Process
	proxy, dns *sandbox.Process
}

// Output returns what a container or init container of pod has printed so far.
// It fails if the container has not started.
func (n *Node) Output(ctx context.Context, pod *corev1.Pod, container string) (string, error) {
	request := n.Cluster.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container})
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return "", fmt.Errorf("read the output of container %s in pod %s: %w", container, pod.Name, err)
	}
	output, err := result.Raw()
	return string(output), err
}

// WithRegistry starts a second registry with further configuration, and returns the node as it pushes to that one.
func (n *Node) WithRegistry(ctx context.Context, config string) (*Node, *sandbox.Process, error) {
	other := *n
	other.Registry = "localhost:5001"
	config = strings.NewReplacer("5000", "5001", "/registry", "/registry2").Replace(configFiles["registry.yaml"]) + config
	if err := os.WriteFile(inState("registry2.yaml"), []byte(config), 0o644); err != nil {
		return nil, nil, err
	}
	registry, err := startServer(ctx, "tcp", other.Registry, "docker-registry", "serve", "registry2.yaml")
	return &other, registry, err
}

func (n *Node) start(ctx context.Context) (err error) {
	if err := writeConfigFiles(); err != nil {
		return err
	}
	if n.appLayer, err = buildAppLayer(ctx); err != nil {
		return err
	}
	if n.registry, err = startServer(ctx, "tcp", registryHost, "docker-registry", "serve", "registry.yaml"); err != nil {
		return err
	}
	if _, err := n.Push(ctx, pauseImage, "pause"); err != nil {
		return err
	}
	if n.containerd, err = startServer(ctx, "unix", containerdSocket, "containerd", "--config=containerd.toml"); err != nil {
		return err
	}
	options := sandbox.Options{Dir: inState("cluster"), Address: Address, CRDs: rig.SampleCRDs()}
	if n.Cluster, err = sandbox.Start(ctx, options); err != nil {
		return err
	}
	if err := n.startServices(ctx); err != nil {
		return err
	}
	return n.startKubelet(ctx)
}

// stop leaves the containers to the kernel, which ends them with the PID namespace.
func (n *Node) stop() {
	n.kubelet.Stop()
	n.proxy.Stop()
	n.dns.Stop()
	n.containerd.Stop()
	n.registry.Stop()
	if n.Cluster != nil {
		n.Cluster.Stop()
	}
}

func writeConfigFiles() error {
	for name, content := range configFiles {
		if err := os.MkdirAll(filepath.Dir(inState(name)), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(inState(name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// startServer runs a program from PATH and waits until it accepts connections.
func startServer(ctx context.Context, network, address, program string, args ...string) (*sandbox.Process, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, err
	}
	server, err := sandbox.StartProcess(stateDir, path, args...)
	if err != nil {
		return nil, err
	}
	return server, server.AwaitListening(ctx, network, address)
}

// startServices makes Services reachable by name from pods, and by address from the tests too.
func (n *Node) startServices(ctx context.Context) error {
	proxy, err := sandbox.Tool("kube-proxy")
	if err != nil {
		return err
	}
	dns, err := sandbox.DeployTool("coredns")
	if err != nil {
		return err
	}
	// The route only lets a packet get as far as kube-proxy's rules.
	if err := ip(ctx, "route", "add", "10.96.0.0/16", "dev", "lo", "src", Address); err != nil {
		return err
	}
	n.proxy, err = sandbox.StartProcess(stateDir, proxy,
		"--kubeconfig="+n.Cluster.Kubeconfig,
		"--hostname-override="+n.Name,
		"--bind-address="+Address,
		"--masquerade-all",
		"--iptables-localhost-nodeports=false",
		"--iptables-min-sync-period=0",
		// With these zeros, kube-proxy leaves its own OOM score and the kernel's connection tracking as they are.
		"--oom-score-adj=0",
		"--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0",
		"--conntrack-tcp-timeout-close-wait=0",
	)
	if err != nil {
		return err
	}
	n.dns, err = sandbox.StartProcess(stateDir, dns, "-conf", "Corefile")
	return err
}

func (n *Node) startKubelet(ctx context.Context) error {
	path, err := sandbox.Tool("kubelet")
	if err != nil {
		return err
	}
	// A user of its own tells the kubelet's writes apart in the audit log.
	user := "system:node:" + n.Name
	_, err = n.Cluster.Kubectl(ctx, "", "create", "clusterrolebinding", n.Name, "--clusterrole=cluster-admin", "--user="+user)
	if err != nil {
		return err
	}
	kubeconfig, err := n.Cluster.KubeconfigAs(user)
	if err != nil {
		return err
	}
	n.kubelet, err = sandbox.StartProcess(stateDir, path,
		"--config="+inState("kubelet.yaml"),
		"--kubeconfig="+kubeconfig,
		"--root-dir="+inState("kubelet"),
		"--cert-dir="+inState("kubelet-certs"),
		"--hostname-override="+n.Name,
		"--node-ip="+Address,
	)
	if err != nil {
		return err
	}
	return n.kubelet.Await(ctx, n.checkSchedulable)
}

// checkSchedulable relies on a new node being tainted until it is Ready.
func (n *Node) checkSchedulable(ctx context.Context) error {
	node, err := n.Cluster.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the taint %s", node.Spec.Taints[0].Key)
	}
	return nil
}
