package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options configures a cluster.
type Options struct {
	// Dir is the folder for state and logs. It is required, and is created if
	// missing. The data of an earlier cluster in it is discarded.
	Dir string
	// Address is the IP address that the API server binds and advertises.
	// The default is 127.0.0.1.
	Address string
	// NoControllers leaves out the controller manager and the scheduler, and
	// lets pods be created without a service account. Such a cluster has the
	// default feature gates, so it serves no MutatingAdmissionPolicy.
	NoControllers bool
	// CRDs is YAML to apply before the controllers start, so that the garbage collector knows those kinds at once.
	CRDs string
}

// Cluster is a running control plane. Its methods are safe for concurrent use.
type Cluster struct {
	// Dir is the absolute path of the state folder.
	Dir string
	// Kubeconfig is the path of the admin's kubeconfig. Its context is "sandbox".
	Kubeconfig string
	// Config acts as the user "admin", with no client-side rate limit.
	Config *rest.Config
	// Client and Dynamic are made from Config.
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	address       netip.Addr
	port          uint16
	noControllers bool
	credentials   credentials
	audit         auditLog

	mu                sync.Mutex
	dirLock           *os.File // nil once stopped
	etcd              *Process
	apiServer         *Process
	controllerManager *Process
	scheduler         *Process
}

// Start runs a control plane and returns once pods can be created in the
// namespace "default". ctx bounds only the start-up; Stop ends the cluster.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	c, err := newCluster(opts)
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx, opts.CRDs); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func newCluster(opts Options) (*Cluster, error) {
	if opts.Dir == "" {
		return nil, errors.New("the sandbox needs a state folder: set Options.Dir")
	}
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	if opts.Address == "" {
		opts.Address = "127.0.0.1"
	}
	address, err := netip.ParseAddr(opts.Address)
	if err != nil {
		return nil, fmt.Errorf("the sandbox's address: %w", err)
	}
	return &Cluster{
		Dir:           dir,
		Kubeconfig:    filepath.Join(dir, "kubeconfig"),
		address:       address,
		noControllers: opts.NoControllers,
		audit:         auditLog{path: filepath.Join(dir, auditLogFile)},
	}, nil
}

func (c *Cluster) start(ctx context.Context, crds string) error {
	if err := c.claimDir(); err != nil {
		return err
	}
	if err := c.createCredentials(); err != nil {
		return err
	}
	if err := c.writeFile(auditPolicyFile, []byte(auditPolicy)); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.startAPIServerOnFreePort(ctx); err != nil {
		return err
	}
	if crds != "" {
		if _, err := c.Kubectl(ctx, crds, "create", "-f", "-"); err != nil {
			return err
		}
		if _, err := c.Kubectl(ctx, crds, "wait", "--for=condition=Established", "-f", "-"); err != nil {
			return err
		}
	}
	if c.noControllers {
		return nil
	}
	return c.startControllers(ctx)
}

// claimDir locks the state folder, then clears what an earlier cluster left.
func (c *Cluster) claimDir() error {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	var err error
	if c.dirLock, err = os.Open(c.Dir); err != nil {
		return err
	}
	if err := syscall.Flock(int(c.dirLock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox seems to be running in %s: %w", c.Dir, err)
	}
	for _, name := range []string{etcdDataDir, etcdClientSocket, etcdPeerSocket, auditLogFile} {
		if err := os.RemoveAll(filepath.Join(c.Dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) writeFile(name string, content []byte) error {
	return os.WriteFile(filepath.Join(c.Dir, name), content, 0o600)
}

// Stop ends every process of the cluster. The state folder stays, with the logs.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range []*Process{c.scheduler, c.controllerManager, c.apiServer, c.etcd} {
		p.Stop()
	}
	if c.dirLock != nil {
		_ = c.dirLock.Close() // nothing was written to it
		c.dirLock = nil
	}
}

// StopAPIServer begins an outage: it kills the API server and nothing else.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apiServer.Stop()
}

// StartAPIServer ends an outage: the API server returns on the same port, with
// the same data. The controllers reconnect in their own time, which grows with
// the length of the outage.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dirLock == nil {
		return errors.New("the cluster has been stopped")
	}
	if c.apiServer != nil && c.apiServer.running() {
		return nil
	}
	return c.startAPIServer(ctx)
}

// Kubectl runs kubectl as the admin, in the caller's working folder, and
// returns what it wrote to standard output and standard error.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.runClient(ctx, Tool, "kubectl", stdin, args...)
}

// Helm is Kubectl for helm. Standard input is for `--values -`.
func (c *Cluster) Helm(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.runClient(ctx, DeployTool, "helm", stdin, args...)
}

func (c *Cluster) runClient(ctx context.Context, find func(string) (string, error), name, stdin string, args ...string) (string, error) {
	path, err := find(name)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(environment(c.Dir), "KUBECONFIG="+c.Kubeconfig)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, strings.TrimSpace(string(output)))
	}
	return string(output), err
}

// ProcessIDs returns those of etcd, the API server and the controllers.
func (c *Cluster) ProcessIDs() (ids []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range []*Process{c.etcd, c.apiServer, c.controllerManager, c.scheduler} {
		if p != nil {
			ids = append(ids, p.cmd.Process.Pid)
		}
	}
	return ids
}
