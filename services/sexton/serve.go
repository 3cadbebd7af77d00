package main

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/telemetry"
	"github.com/sexton-dev/sexton/internal/version"
	"github.com/sexton-dev/sexton/internal/worker"
	"github.com/sexton-dev/sexton/services/adopter"
	"github.com/sexton-dev/sexton/services/console"
	"github.com/sexton-dev/sexton/services/deleter"
	"github.com/sexton-dev/sexton/services/finalizer"
	"github.com/sexton-dev/sexton/services/gateway"
	"github.com/sexton-dev/sexton/services/planner"
	"github.com/sexton-dev/sexton/services/restarter"
	"github.com/sexton-dev/sexton/services/watcher"
)

// gcPercent trades a little time for memory, which is what a pod is killed for.
const gcPercent = 75

// instance is one service in this process, for one cluster or for all.
type instance struct {
	bus.User
	// cluster is nil for a service that needs none, and worker for one that is none.
	worker  *worker.Worker
	cluster *kube.Cluster
	bus     *bus.Bus
	state   bus.State
	dryRun  bool
	run     func(context.Context, *bus.State)
}

func (i *instance) ready() bool {
	state := i.state.Get()
	return state != bus.Starting && state != bus.Refused && i.bus.Connected()
}

func (i *instance) problem() string {
	if problem := i.bus.Problem(); problem != "" || i.bus.Connected() {
		return problem
	}
	return bus.ErrDisconnected.Error() + "; the log has the cause"
}

// start runs the service, and what each does on the side.
func (i *instance) start(ctx context.Context, running *sync.WaitGroup, dryRun bool) {
	i.dryRun = dryRun
	if i.cluster != nil {
		i.state.ClockSkew = i.cluster.Skew
	}
	if i.Service == services.Watcher {
		running.Go(func() { i.cluster.FollowClock(ctx) })
	}
	running.Go(func() { i.run(ctx, &i.state) })
	running.Go(func() { i.bus.Heartbeat(ctx, i.Cluster, dryRun, &i.state) })
	if i.cluster != nil {
		running.Go(func() { _ = i.bus.ServeQueries(ctx, i.Cluster, i.answer) }) // it fails only once the connection is closed
	}
}

// serve runs the services until ctx ends, and then drains them. Whatever a user can get wrong fails before the
// first line is logged.
func (s *settings) serve(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	log, err := s.logger()
	if err != nil {
		return err
	}
	var clusters []*kube.Cluster
	if s.needsClusters() {
		if clusters, err = s.connect(); err != nil {
			return err
		}
	}
	var front *gateway.Gateway
	if s.runs(services.Gateway) {
		if front, err = s.gateway(clusters); err != nil {
			return err
		}
	}
	if s.secrets, err = s.secretHasher(log); err != nil {
		return err
	}
	listener, err := s.openListener(ctx)
	if err != nil {
		return err
	}
	serviceName := "sexton-" + s.name
	if s.name == "run" {
		serviceName = "sexton"
	}
	flushSpans, err := telemetry.StartTracing(ctx, log, serviceName)
	if err != nil {
		return err
	}
	defer flushSpans()
	if s.embedsBus() {
		stop, err := s.embedBus(log)
		if err != nil {
			return err
		}
		defer stop()
	}
	instances, api, err := s.build(ctx, clusters, front, log)
	if err != nil {
		return err
	}

	log.InfoContext(ctx, "started", "command", s.name, "version", version.String(), "listen", listener.Addr().String(), "dry_run", s.dryRun)
	for _, cluster := range clusters {
		log.InfoContext(ctx, "acting on a cluster", "cluster", cluster.Name, "server", cluster.Host)
	}
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	var parts []part
	if server := s.nats.Embedded; server != nil {
		parts = append(parts, part{bus.User{Service: natsService}, server.Healthy, server.Problem})
		measureStorage(server)
		running.Go(func() { server.FollowUsers(ctx, log.With("service", natsService)) })
	}
	for _, i := range instances {
		defer i.bus.Close()
		parts = append(parts, part{i.User, i.ready, i.problem})
		if i.Service == services.Planner {
			running.Go(func() { i.bus.Maintain(ctx, s.layout, func() bool { return i.state.Get() == bus.Ready }) })
		}
		i.start(ctx, &running, s.dryRun)
	}
	err = serveHTTP(ctx, listener, routes(parts, s.nats.Embedded, api), log)
	stop()
	running.Wait()
	log.InfoContext(ctx, "drained")
	return err
}

func (s *settings) logger() (*slog.Logger, error) {
	format := s.logFormat
	if format == "" {
		if format = "json"; term.IsTerminal(int(os.Stderr.Fd())) {
			format = "text"
		}
	}
	log, err := telemetry.NewLogger(os.Stderr, format, s.logLevel)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	klog.SetLogger(logr.Discard()) // client-go also returns every error that it logs
	return log, nil
}

func (s *settings) embedBus(log *slog.Logger) (stop func(), err error) {
	folder, err := s.dataFolder()
	if err != nil {
		return nil, err
	}
	clean := func() {
		if s.ephemeral {
			_ = os.RemoveAll(folder) // it is under the system's temporary folder
		}
	}
	options := s.server
	options.DataDir, options.User, options.Password, options.Token = folder, s.nats.User, s.nats.Password, s.nats.Token
	server, err := bus.StartServer(options, log.With("service", natsService))
	if err != nil {
		clean()
		return nil, err
	}
	s.nats.Embedded = server
	log.Info("the embedded bus is up", "data_dir", folder, "nats_listen", server.Address())
	return func() { server.Stop(); clean() }, nil
}

// build wires up each service, with a connection of its own as it would have in a process of its own.
func (s *settings) build(ctx context.Context, clusters []*kube.Cluster, front *gateway.Gateway, log *slog.Logger) (instances []*instance, api http.Handler, err error) {
	s.workers.DryRun = s.dryRun
	var registries *registry.Client
	if s.lookUps {
		registries = registry.New(s.plainHTTP)
	}
	handlers := map[string]worker.Handler{
		services.Deleter: deleter.Handle, services.Restarter: restarter.Restarter{Registry: registries}.Handle, services.Adopter: adopter.Handle, services.Finalizer: finalizer.Handle,
	}
	for _, service := range s.services {
		places := []*kube.Cluster{nil}
		if service == natsService {
			continue
		} else if service == services.Watcher || handlers[service] != nil {
			places = clusters
		}
		for _, cluster := range places {
			i, log := &instance{User: bus.User{Service: service}, cluster: cluster}, log.With("service", service)
			if cluster != nil {
				i.Cluster = cluster.Name
			}
			if i.bus, err = bus.Connect(s.nats, i.User, log); err != nil {
				return nil, nil, err
			}
			switch service {
			case services.Gateway:
				front.Bus, front.Log = i.bus, log
				i.run, api = front.Run, console.Before(front.Handler(ctx))
			case services.Planner:
				i.run = (&planner.Planner{
					Bus: i.bus, Layout: s.layout, TagRetention: s.tagRetention, DryRun: s.dryRun, Registry: registries, Log: log,
				}).Run
			case services.Watcher:
				i.run = (&watcher.Watcher{Bus: i.bus, Cluster: cluster, DryRun: s.dryRun, Compat: s.compat, Secrets: s.secrets, Log: log.With("cluster", i.Cluster)}).Run
			default:
				i.worker = &worker.Worker{Config: s.workers, Name: service, Handler: handlers[service], Bus: i.bus, Cluster: cluster, Log: log}
				i.run = i.worker.Run
			}
			instances = append(instances, i)
		}
	}
	return instances, api, nil
}
