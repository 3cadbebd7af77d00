package sandbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// etcd listens on Unix sockets in the state folder, so it cannot lose a port or
// be mistaken for another sandbox's. It wants their names shaped like host:port.
const (
	etcdClientSocket = "etcd-client:0"
	etcdPeerSocket   = "etcd-peer:0"
	etcdDataDir      = "etcd-data"
)

const (
	serviceRange = "10.96.0.0/16"
	// apiServiceIP is the first address of serviceRange, where pods find the API.
	apiServiceIP = "10.96.0.1"
)

// The API server's port is below the range that the kernel hands out, so no
// outgoing connection takes it during an outage.
const (
	firstPort    = 20000
	portCount    = 10000
	portAttempts = 10
)

func (c *Cluster) startTool(name string, args ...string) (*Process, error) {
	path, err := Tool(name)
	if err != nil {
		return nil, err
	}
	return StartProcess(c.Dir, path, args...)
}

func (c *Cluster) startEtcd(ctx context.Context) (err error) {
	c.etcd, err = c.startTool("etcd",
		"--data-dir="+etcdDataDir,
		"--listen-client-urls=unix://"+etcdClientSocket,
		"--advertise-client-urls=unix://"+etcdClientSocket,
		"--listen-peer-urls=unix://"+etcdPeerSocket,
		"--initial-advertise-peer-urls=unix://"+etcdPeerSocket,
		"--initial-cluster=default=unix://"+etcdPeerSocket,
		"--enable-grpc-gateway=false",
		"--unsafe-no-fsync",
	)
	if err != nil {
		return err
	}
	return c.etcd.Await(ctx, func(context.Context) error {
		_, err := os.Stat(filepath.Join(c.Dir, etcdClientSocket))
		return err
	})
}

func (c *Cluster) startAPIServerOnFreePort(ctx context.Context) error {
	var err error
	for range portAttempts {
		c.port = uint16(firstPort + rand.IntN(portCount))
		if err = probePort(ctx, c.endpoint()); err != nil {
			continue
		}
		if err = c.connectAsAdmin(); err != nil {
			return err
		}
		// Someone else can take the port between the probe and the start.
		if err = c.startAPIServer(ctx); err == nil || !c.apiServer.lostItsPort() {
			return err
		}
	}
	return fmt.Errorf("find a port for the API server: %w", err)
}

func probePort(ctx context.Context, endpoint string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", endpoint)
	if err != nil {
		return err
	}
	return listener.Close()
}

func (c *Cluster) endpoint() string {
	return netip.AddrPortFrom(c.address, c.port).String()
}

func (c *Cluster) startAPIServer(ctx context.Context) (err error) {
	if c.apiServer, err = c.startTool("kube-apiserver", c.apiServerFlags()...); err != nil {
		return err
	}
	err = c.apiServer.Await(ctx, func(ctx context.Context) error {
		if err := c.etcd.checkRunning(); err != nil {
			return err
		}
		// It tries once, since the client would otherwise sleep through a Retry-After.
		if err := c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
	if err != nil {
		c.apiServer.Stop()
	}
	return err
}

func (c *Cluster) apiServerFlags() []string {
	flags := []string{
		"--etcd-servers=unix://" + etcdClientSocket,
		"--bind-address=" + c.address.String(),
		"--advertise-address=" + c.address.String(),
		"--secure-port=" + strconv.Itoa(int(c.port)),
		"--tls-cert-file=" + servingCertFile,
		"--tls-private-key-file=" + servingKeyFile,
		"--token-auth-file=" + tokensFile,
		"--authorization-mode=RBAC",
		"--service-cluster-ip-range=" + serviceRange,
		"--service-account-key-file=" + signingKeyFile,
		"--service-account-signing-key-file=" + signingKeyFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--kubelet-preferred-address-types=InternalIP",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--audit-policy-file=" + auditPolicyFile,
		"--audit-log-path=" + auditLogFile,
		// The size is in megabytes, and is never reached. Zero would have the log rotated at 100.
		"--audit-log-maxsize=1000000",
	}
	if c.address.IsLoopback() {
		// A Service's endpoint may not be a loopback address.
		flags = append(flags, "--endpoint-reconciler-type=none")
	}
	if c.noControllers {
		return append(flags, "--disable-admission-plugins=ServiceAccount")
	}
	return append(flags,
		"--feature-gates=MutatingAdmissionPolicy=true,ImageVolume=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	c.scheduler, err = c.startController("kube-scheduler", schedulerUser)
	if err != nil {
		return err
	}
	c.controllerManager, err = c.startController("kube-controller-manager", controllerManagerUser,
		"--service-account-private-key-file="+signingKeyFile,
		"--root-ca-file="+servingCertFile,
		// The controller manager creates this folder, by default under /usr.
		"--flex-volume-plugin-dir="+filepath.Join(c.Dir, "volume-plugins"),
		// A long outage must not make the node look dead.
		"--node-monitor-grace-period=1h",
	)
	if err != nil {
		return err
	}
	err = c.controllerManager.Await(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return c.scheduler.checkRunning()
}

func (c *Cluster) startController(program, user string, flags ...string) (*Process, error) {
	kubeconfig := filepath.Join(c.Dir, program+".kubeconfig")
	if err := c.writeKubeconfig(kubeconfig, user, ""); err != nil {
		return nil, err
	}
	return c.startTool(program, append(flags,
		"--kubeconfig="+kubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	)...)
}
