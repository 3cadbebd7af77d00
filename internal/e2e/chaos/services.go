package chaos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// service is one of Sexton's processes.
type service struct {
	*rig.Process
	name string
}

// role says how to start a service.
type role struct {
	// name is for messages, and command is what `sexton serve` is given.
	name, command string
	// user is its user on the bus.
	user  string
	inHub bool
}

// roles lists the services of a run, which has two processes of each. A seed chooses its victims by their places in this list,
// so a change of the list changes what every seed does.
var roles = []role{
	{name: "gateway", command: "gateway", user: "gateway"},
	{name: "planner", command: "planner", user: "planner"},
	{name: "watcher", command: "watcher", user: "watcher.app"},
	{name: "hub watcher", command: "watcher", user: "watcher.hub", inHub: true},
	{name: "deleter", command: "deleter", user: "deleter.app"},
	{name: "restarter", command: "restarter", user: "restarter.app"},
	{name: "adopter", command: "adopter", user: "adopter.app"},
	{name: "finalizer", command: "finalizer", user: "finalizer.app"},
	{name: "hub restarter", command: "restarter", user: "restarter.hub", inHub: true},
	{name: "notifier", command: "notifier", user: "notifier"},
}

// start adds the second cluster with its node, the proxies, NATS and the receiver to the rig, makes the lasting objects, and starts Sexton.
func (r *run) start(ctx context.Context) (err error) {
	if r.hub, err = r.AddCluster(ctx, "hub", true); err != nil {
		return err
	}
	if r.hubNode, err = sandbox.StartSimulatedNode(ctx, r.hub, r.Registry); err != nil {
		return err
	}
	if r.appProxy, err = startProxy(r.Cluster); err != nil {
		return err
	}
	if r.hubProxy, err = startProxy(r.hub); err != nil {
		return err
	}
	users := r.Rig.Binary.Run(ctx, nil, "nats-users", "app", "hub").Stdout
	if r.nats, err = rig.StartNATSCluster(ctx, r.Dir, users); err != nil {
		return err
	}
	if err := errors.Join(r.setUp(ctx), r.setUpPipelines(ctx), r.startReceiver()); err != nil {
		return err
	}
	if err := r.startServices(ctx); err != nil {
		return err
	}
	r.began = time.Now()
	r.placesFound = r.began
	return nil
}

func (r *run) startServices(ctx context.Context) error {
	for _, role := range slices.Repeat(roles, 2) {
		if err := r.launch(ctx, role); err != nil {
			return err
		}
	}
	for _, s := range r.services {
		if err := s.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) launch(ctx context.Context, role role) error {
	cluster := "app=" + r.appProxy.kubeconfig
	if role.inHub {
		cluster = "hub=" + r.hubProxy.kubeconfig
	}
	env := []string{"SEXTON_WATCH_SECRETS=true", "SEXTON_HASH_KEY=shared by both watchers"}
	switch role.command {
	case "deleter":
		env = append(env, "SEXTON_RETRY_DELAY="+retryDelay.String())
	case "notifier":
		env = append(env, "SEXTON_CHANNELS_FILE="+r.channelsFile())
	}
	process, err := r.Rig.Binary.Launch(ctx, r.Dir, env, "serve", role.command, "--cluster", cluster,
		"--nats", r.nats.URL(), "--nats-user", role.user, "--nats-password", rig.NATSPassword)
	if process != nil { // One that has failed to start has to be stopped all the same.
		r.services = append(r.services, &service{Process: process, name: role.name})
	}
	return err
}

// restart kills the service if it still runs, and starts it on a new port.
func (s *service) restart(ctx context.Context) error {
	s.Kill()
	s.Address = "127.0.0.1:0"
	return s.Start(ctx)
}

// restartAll restarts some services, but for those that the end of another fault will bring back.
func (r *run) restartAll(ctx context.Context, services []*service) (err error) {
	for _, s := range services {
		if !r.isOccupied(s) {
			err = errors.Join(err, s.restart(ctx))
		}
	}
	return err
}

// servicesNamed returns both processes of a role.
func (r *run) servicesNamed(name string) []*service {
	return slices.DeleteFunc(slices.Clone(r.services), func(s *service) bool { return s.name != name })
}

// isOccupied reports whether a service is killed or frozen by a fault, whose end will bring it back.
func (r *run) isOccupied(s *service) bool { return r.activeFaults[s.LogFile] != nil }

func (r *run) stop() {
	for _, s := range r.services {
		s.Kill()
	}
	if r.hubNode != nil {
		r.hubNode.Stop()
	}
	if r.receiver != nil {
		r.receiver.Close()
	}
	if r.nats != nil {
		r.nats.Kill()
	}
	for _, p := range []*proxy{r.appProxy, r.hubProxy} {
		if p != nil {
			p.stop()
		}
	}
}

// gateway returns a gateway that no fault occupies, or nil.
func (r *run) gateway() *service {
	for _, s := range r.services {
		if s.name == "gateway" && !r.isOccupied(s) {
			return s
		}
	}
	return nil
}
