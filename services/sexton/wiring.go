package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/facts"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/image/registry"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/worker"
	"github.com/sexton-dev/sexton/services/adopter"
	"github.com/sexton-dev/sexton/services/console"
	"github.com/sexton-dev/sexton/services/deleter"
	"github.com/sexton-dev/sexton/services/finalizer"
	"github.com/sexton-dev/sexton/services/gateway"
	"github.com/sexton-dev/sexton/services/notifier"
	"github.com/sexton-dev/sexton/services/planner"
	"github.com/sexton-dev/sexton/services/restarter"
	"github.com/sexton-dev/sexton/services/watcher"
)

// wiring has a function for each row of the table of services. It gets an instance that is connected to the bus, and
// sets what the instance runs and which queries it answers.
var wiring = map[string]func(context.Context, *process, *instance){
	services.Gateway:   wireGateway,
	services.Watcher:   wireWatcher,
	services.Planner:   wirePlanner,
	services.Deleter:   wireDeleter,
	services.Restarter: wireRestarter,
	services.Adopter:   wireAdopter,
	services.Finalizer: wireFinalizer,
	services.Notifier:  wireNotifier,
}

// process is what the services in this process share.
type process struct {
	*settings
	log *slog.Logger
	// clusters is empty unless a service is run per cluster.
	clusters []*kube.Cluster
	// gateway and api are nil unless this process runs the gateway.
	gateway *gateway.Gateway
	api     http.Handler
	// notifier is nil unless this process runs the notifier.
	notifier *notifier.Notifier
	// secrets is nil unless Secrets are watched, and registries is nil unless tags are looked up.
	secrets    *facts.Hasher
	registries *registry.Client
}

// wire puts the instances of the services together. Each has a connection of its own, as it would in a process of its own.
func (p *process) wire(ctx context.Context) ([]*instance, error) {
	var instances []*instance
	for _, service := range p.services {
		wire, known := wiring[service.Name]
		if !known {
			return nil, fmt.Errorf("the service %s has no wiring", service.Name)
		}
		for _, i := range p.instancesOf(service) {
			var err error
			if i.bus, err = bus.Connect(p.nats, i.User, i.log); err != nil {
				return nil, err
			}
			wire(ctx, p, i)
			instances = append(instances, i)
		}
	}
	return instances, nil
}

// instancesOf returns an instance for each cluster, or one for all, with nothing to run yet.
func (p *process) instancesOf(service services.Service) []*instance {
	log := p.log.With("service", service.Name)
	if !service.IsPerCluster() {
		return []*instance{{User: bus.User{Service: service.Name}, log: log, dryRun: p.dryRun}}
	}
	var instances []*instance
	for _, cluster := range p.clusters {
		user := bus.User{Service: service.Name, Cluster: cluster.Name}
		instances = append(instances, &instance{User: user, cluster: cluster, log: log, dryRun: p.dryRun})
	}
	return instances
}

func wireGateway(ctx context.Context, p *process, i *instance) {
	p.gateway.Bus = i.bus
	p.gateway.Log = i.log
	p.api = console.Before(p.gateway.Handler(ctx))
	i.run = p.gateway.Run
}

func wireWatcher(_ context.Context, p *process, i *instance) {
	w := &watcher.Watcher{
		Bus:     i.bus,
		Cluster: i.cluster,
		DryRun:  p.dryRun,
		Compat:  p.compat,
		Secrets: p.secrets,
		Log:     i.log.With("cluster", i.Cluster),
	}
	if p.pullSecrets {
		w.Registry = p.registries
	}
	i.run = w.Run
	i.background = i.cluster.FollowClock
	i.queries.resolveKind = watcher.ResolveKind
	i.queries.survey = watcher.Survey
}

func wirePlanner(_ context.Context, p *process, i *instance) {
	pl := &planner.Planner{
		Bus:          i.bus,
		Layout:       p.layout,
		TagRetention: p.tagRetention,
		DryRun:       p.dryRun,
		Registry:     p.registries,
		Log:          i.log,
	}
	i.run = pl.Run
	isActive := func() bool { return i.state.Get() == bus.Ready }
	i.background = func(ctx context.Context) { i.bus.Maintain(ctx, p.layout, isActive) }
}

func wireDeleter(_ context.Context, p *process, i *instance) {
	wireWorker(p, i, deleter.Handle)
	i.queries.previewRemoval = deleter.Previewer{Live: live.NewReader(i.cluster)}.Preview
}

func wireRestarter(_ context.Context, p *process, i *instance) {
	wireWorker(p, i, restarter.Restarter{Registry: p.registries, Watcher: i.bus.AskRegistry}.Handle)
}

func wireAdopter(_ context.Context, p *process, i *instance) {
	wireWorker(p, i, adopter.Handle)
}

func wireFinalizer(_ context.Context, p *process, i *instance) {
	wireWorker(p, i, finalizer.Handle)
	i.queries.previewInventory = finalizer.Preview
}

func wireNotifier(_ context.Context, p *process, i *instance) {
	p.notifier.Bus = i.bus
	p.notifier.Log = i.log
	i.run = p.notifier.Run
}

// wireWorker does what is the same for every worker.
func wireWorker(p *process, i *instance, handler worker.Handler) {
	config := p.workers
	config.DryRun = p.dryRun
	service, _ := services.Named(i.Service) // It has been wired by that name.
	config.Concurrency = cmp.Or(config.Concurrency, service.Concurrency)
	w := &worker.Worker{Config: config, Name: i.Service, Handler: handler, Bus: i.bus, Cluster: i.cluster, Log: i.log}
	i.run = w.Run
	i.queries.restore = w.Restore
}
