package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// NATSCluster is three nats-server processes, of the version that Sexton embeds, that sync every write.
type NATSCluster struct {
	Nodes []*NATSNode
}

// NATSNode is one server of a NATSCluster.
type NATSNode struct {
	Name string

	binary, dir string
	// users is the part of the configuration that lists the users and their permissions.
	users string
	// Clients connect to clientPort, and the other nodes to routePort.
	clientPort, routePort int
	routes                []string
	// cmd is nil while the node is not running.
	cmd    *exec.Cmd
	exited chan struct{}
}

// StartNATSCluster builds nats-server into dir, and starts the cluster there. users is what `sexton nats-users`
// prints. A client without credentials may do anything.
func StartNATSCluster(ctx context.Context, dir, users string) (*NATSCluster, error) {
	binary := filepath.Join(dir, "nats-server")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/nats-io/nats-server/v2")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building nats-server: %w\n%s", err, output)
	}
	cluster := &NATSCluster{}
	var routes []string
	for i := range 3 {
		node := &NATSNode{
			Name:       fmt.Sprint("n", i),
			binary:     binary,
			dir:        filepath.Join(dir, fmt.Sprint("nats-", i)),
			users:      users,
			clientPort: FreePort(ctx),
			routePort:  FreePort(ctx),
		}
		cluster.Nodes = append(cluster.Nodes, node)
		routes = append(routes, fmt.Sprintf("nats://127.0.0.1:%d", node.routePort))
	}
	for _, node := range cluster.Nodes {
		node.routes = routes
		if err := node.configureAndStart(ctx); err != nil {
			cluster.Kill()
			return nil, err
		}
	}
	return cluster, nil
}

func (n *NATSNode) configureAndStart(ctx context.Context) error {
	if err := os.MkdirAll(n.dir, 0o700); err != nil {
		return err
	}
	if err := n.configure(false); err != nil {
		return err
	}
	return n.Start(ctx)
}

// FreePort picks a port below the range that the kernel hands out, so that no outgoing connection takes it in an outage.
func FreePort(ctx context.Context) int {
	for {
		port := 10000 + rand.IntN(10000)
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		isFree := err == nil && listener.Close() == nil
		if isFree || ctx.Err() != nil {
			return port
		}
	}
}

// URL lists every node.
func (c *NATSCluster) URL() string {
	var urls []string
	for _, node := range c.Nodes {
		urls = append(urls, fmt.Sprint("nats://127.0.0.1:", node.clientPort))
	}
	return strings.Join(urls, ",")
}

// Kill is kill -9 of every node.
func (c *NATSCluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Start starts the nodes that are not running.
func (c *NATSCluster) Start(ctx context.Context) (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, node.Start(ctx))
	}
	return err
}

// Wipe removes all data. No node may be running.
func (c *NATSCluster) Wipe() (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, os.RemoveAll(filepath.Join(node.dir, "store")))
	}
	return err
}

// SetFull lowers the account's storage limit to less than it uses, or lifts it. No stream takes a write meanwhile.
func (c *NATSCluster) SetFull(full bool) (err error) {
	for _, node := range c.Nodes {
		err = errors.Join(err, node.configure(full))
		if node.cmd != nil {
			err = errors.Join(err, node.cmd.Process.Signal(syscall.SIGHUP))
		}
	}
	return err
}

// NATSPassword is the password of every user.
const NATSPassword = "s3cret"

var (
	passwordVariable = regexp.MustCompile(`\$PASSWORD_\w+`)
	violation        = regexp.MustCompile(`.*(Publish|Subscription) Violation.*`)
)

// Violation returns a line in which a node tells of a user who overstepped its permissions, or "".
func (c *NATSCluster) Violation() string {
	for _, node := range c.Nodes {
		log, _ := os.ReadFile(filepath.Join(node.dir, "nats.log")) // an unreadable log is an empty one
		for _, found := range violation.FindAllString(string(log), -1) {
			// A late reply is no fault: the right to answer a request ends with the connection, or after a while.
			if !strings.Contains(found, `Publish Violation - Subject "_INBOX.`) {
				return found
			}
		}
	}
	return ""
}

// configure writes the node's configuration. With full, the account may store one byte.
func (n *NATSNode) configure(full bool) error {
	limit := -1
	if full {
		limit = 1
	}
	users := passwordVariable.ReplaceAllString(n.users, NATSPassword)
	// The list gains the user that a client without credentials is taken for.
	users = strings.Replace(users, "[", "[{user: sexton}\n", 1)
	logFile := filepath.Join(n.dir, "nats.log")
	store := filepath.Join(n.dir, "store")
	return os.WriteFile(filepath.Join(n.dir, "nats.conf"), fmt.Appendf(nil, `
server_name: %s
listen: 127.0.0.1:%d
log_file: %q
jetstream: {store_dir: %q, sync_interval: always}
cluster: {name: sexton, listen: 127.0.0.1:%d, routes: ["%s"]}
accounts: {SEXTON: {jetstream: {max_file: %d, max_mem: -1}, %s}}
no_auth_user: sexton
`, n.Name, n.clientPort, logFile, store, n.routePort, strings.Join(n.routes, `", "`), limit, users), 0o600)
}

// Start starts the node unless it is running, and waits until it listens.
func (n *NATSNode) Start(ctx context.Context) error {
	if n.cmd != nil {
		return nil
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), n.binary, "--config", filepath.Join(n.dir, "nats.conf"))
	exited := make(chan struct{})
	if err := sandbox.StartTied(cmd, func(error) { close(exited) }); err != nil {
		return err
	}
	n.cmd = cmd
	n.exited = exited
	return Eventually(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", n.clientPort))
		if err != nil {
			return fmt.Errorf("nats-server %s: %w", n.Name, err)
		}
		return conn.Close()
	})
}

// Kill is kill -9.
func (n *NATSNode) Kill() {
	if n.cmd != nil {
		_ = n.cmd.Process.Kill() // it may have exited by itself
		<-n.exited
		n.cmd = nil
	}
}
