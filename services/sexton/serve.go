package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/cli"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/telemetry"
	"github.com/sexton-dev/sexton/internal/version"
	"github.com/sexton-dev/sexton/services/notifier"
)

// serve runs the services until ctx ends, and then drains them. Whatever a user can get wrong fails before the
// first line is logged.
func (s *settings) serve(ctx context.Context) error {
	p, err := s.newProcess()
	if err != nil {
		return err
	}
	listener, err := s.openListener(ctx)
	if err != nil {
		return err
	}
	limitMemory(ctx, p.log)
	flushSpans, err := telemetry.StartTracing(ctx, p.log, s.tracingName())
	if err != nil {
		return err
	}
	defer flushSpans()
	var embedded *server.Server
	if s.embedsBus() {
		var stop func()
		if embedded, stop, err = s.startBus(p.log); err != nil {
			return err
		}
		defer stop()
		s.nats.Embedded = embedded
	}
	instances, err := p.wire(ctx)
	if err != nil {
		return err
	}
	return p.run(ctx, listener, embedded, instances)
}

// newProcess reads the files and the credentials that the settings name. Without channels, it leaves the notifier out.
func (s *settings) newProcess() (p *process, err error) {
	p = &process{settings: s}
	if p.log, err = s.logger(); err != nil {
		return nil, err
	}
	if s.runsAny(services.Service.IsPerCluster) {
		if p.clusters, err = s.connectClusters(); err != nil {
			return nil, err
		}
	}
	if s.runs(services.Gateway) {
		if p.gateway, err = s.newGateway(p.clusters); err != nil {
			return nil, err
		}
	}
	if s.channelsFile == "" {
		s.services = slices.DeleteFunc(s.services, func(service services.Service) bool { return service.Name == services.Notifier })
	}
	if s.runs(services.Notifier) {
		if p.notifier, err = notifier.New(s.channelsFile, s.consoleURL); err != nil {
			return nil, fmt.Errorf("--channels-file: %w", err)
		}
	}
	if p.secrets, err = s.secretHasher(p.log); err != nil {
		return nil, err
	}
	if s.lookUps {
		p.registries = registry.New(s.plainHTTP, s.clouds...)
	}
	return p, nil
}

// run starts the instances, and serves HTTP until ctx ends. The instances stop after that. embedded may be nil.
func (p *process) run(ctx context.Context, listener net.Listener, embedded *server.Server, instances []*instance) error {
	p.log.InfoContext(ctx, "started",
		"command", p.name, "version", version.String(), "listen", listener.Addr().String(), "dry_run", p.dryRun)
	for _, cluster := range p.clusters {
		p.log.InfoContext(ctx, "acting on a cluster", "cluster", cluster.Name, "server", cluster.Host)
	}
	var running sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	probes := probes{embedded: embedded}
	if embedded != nil {
		running.Go(func() { embedded.FollowUsers(ctx, p.log.With("service", natsService)) })
	}
	for _, i := range instances {
		defer i.bus.Close()
		probes.services = append(probes.services, component{User: i.User, health: i.health})
		i.start(ctx, &running)
	}
	probes.registerMetrics()
	err := serveHTTP(ctx, listener, routes(probes, p.api), p.log)
	stop()
	running.Wait()
	p.log.InfoContext(ctx, "drained")
	return err
}

// tracingName is the service's name in traces.
func (s *settings) tracingName() string {
	if s.name == "run" {
		return "sexton"
	}
	return "sexton-" + s.name
}

func (s *settings) logger() (*slog.Logger, error) {
	format := s.logFormat
	if format == "" {
		format = "json"
		if term.IsTerminal(int(os.Stderr.Fd())) {
			format = "text"
		}
	}
	log, err := telemetry.NewLogger(os.Stderr, format, s.logLevel)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	klog.SetLogger(logr.Discard()) // client-go also returns every error that it logs, so nothing is lost.
	return log, nil
}

// startBus starts the embedded bus. With --ephemeral, stop also removes its data folder.
func (s *settings) startBus(log *slog.Logger) (embedded *server.Server, stop func(), err error) {
	folder, err := s.dataFolder()
	if err != nil {
		return nil, nil, err
	}
	removeIfEphemeral := func() {
		if s.ephemeral {
			_ = os.RemoveAll(folder) // What stays is under the system's temporary folder.
		}
	}
	options := s.server
	options.DataDir = folder
	options.User, options.Password, options.Token = s.nats.User, s.nats.Password, s.nats.Token
	embedded, err = server.Start(options, log.With("service", natsService))
	if err != nil {
		removeIfEphemeral()
		return nil, nil, err
	}
	log.Info("the embedded bus is up", "data_dir", folder, "nats_listen", embedded.Address())
	stop = func() {
		embedded.Stop()
		removeIfEphemeral()
	}
	return embedded, stop, nil
}
