package rig

import (
	"cmp"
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

// NATSNode is one of them.
type NATSNode struct {
	Name string

	binary, dir, users string
	client, routed     int
	routes             []string
	cmd                *exec.Cmd
	exited             chan struct{}
}

// StartNATSCluster builds nats-server into dir, and starts the cluster there. users is what `sexton nats-users`
// prints. A client without credentials may do anything.
func StartNATSCluster(ctx context.Context, dir, users string) (*NATSCluster, error) {
	binary := filepath.Join(dir, "nats-server")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building nats-server: %w\n%s", err, output)
	}
	cluster := &NATSCluster{}
	var routes []string
	for i := range 3 {
		node := &NATSNode{Name: fmt.Sprint("n", i), binary: binary, users: users, dir: filepath.Join(dir, fmt.Sprint("nats-", i)), client: freePort(ctx), routed: freePort(ctx)}
		cluster.Nodes, routes = append(cluster.Nodes, node), append(routes, fmt.Sprintf("nats://127.0.0.1:%d", node.routed))
	}
	for _, node := range cluster.Nodes {
		node.routes = routes
		err := os.MkdirAll(node.dir, 0o700)
		if err == nil {
			err = node.configure(false)
		}
		if err == nil {
			err = node.Start(ctx)
		}
		if err != nil {
			cluster.Kill()
			return nil, err
		}
	}
	return cluster, nil
}

// freePort picks one below the range that the kernel hands out, so that no outgoing connection takes it in an outage.
func freePort(ctx context.Context) int {
	for {
		port := 10000 + rand.IntN(10000)
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port)); ctx.Err() != nil || err == nil && listener.Close() == nil {
			return port
		}
	}
}

// URL lists every node.
func (c *NATSCluster) URL() string {
	var urls []string
	for _, node := range c.Nodes {
		urls = append(urls, fmt.Sprint("nats://127.0.0.1:", node.client))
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
		if err = errors.Join(err, node.configure(full)); node.cmd != nil {
			err = errors.Join(err, node.cmd.Process.Signal(syscall.SIGHUP))
		}
	}
	return err
}

// NATSPassword is that of each user.
const NATSPassword = "s3cret"

var (
	passwordVariable = regexp.MustCompile(`\$PASSWORD_\w+`)
	violation        = regexp.MustCompile(`.*(Publish|Subscription) Violation.*`)
)

// Violation returns a line in which a node tells of a user who overstepped its permissions, or "".
func (c *NATSCluster) Violation() (line string) {
	for _, node := range c.Nodes {
		log, _ := os.ReadFile(filepath.Join(node.dir, "nats.log")) // an unreadable log is an empty one
		for _, found := range violation.FindAllString(string(log), -1) {
			// The right to answer a request ends with the connection, or after a while.
			if !strings.Contains(found, `Publish Violation - Subject "_INBOX.`) {
				line = cmp.Or(line, found)
			}
		}
	}
	return line
}

func (n *NATSNode) configure(full bool) error {
	limit := -1
	if full {
		limit = 1
	}
	users := strings.Replace(passwordVariable.ReplaceAllString(n.users, NATSPassword), "[", "[{user: sexton}\n", 1)
	return os.WriteFile(filepath.Join(n.dir, "nats.conf"), fmt.Appendf(nil, `
server_name: %s
listen: 127.0.0.1:%d
log_file: %q
jetstream: {store_dir: %q, sync_interval: always}
cluster: {name: sexton, listen: 127.0.0.1:%d, routes: ["%s"]}
accounts: {SEXTON: {jetstream: {max_file: %d, max_mem: -1}, %s}}
no_auth_user: sexton
`, n.Name, n.client, filepath.Join(n.dir, "nats.log"), filepath.Join(n.dir, "store"), n.routed, strings.Join(n.routes, `", "`), limit, users), 0o600)
}

// Start starts the node unless it is running, and waits until it listens.
func (n *NATSNode) Start(ctx context.Context) error {
	if n.cmd != nil {
		return nil
	}
	cmd, exited := exec.CommandContext(context.WithoutCancel(ctx), n.binary, "--config", filepath.Join(n.dir, "nats.conf")), make(chan struct{})
	if err := sandbox.StartTied(cmd, func(error) { close(exited) }); err != nil {
		return err
	}
	n.cmd, n.exited = cmd, exited
	return Eventually(ctx, func() error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", n.client))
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
