// Package services is the table of Sexton's services.
//
// A row holds plain facts. Package bus derives a service's consumers, subjects and permissions from them, and the command
// sexton derives its subcommand and its flags. A name or an action that no row has is an error everywhere.
//
// A new worker takes a row here, and a row in the wiring of services/sexton.
package services

import (
	"fmt"
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// The names of the services. Terms, leases, consumers and heartbeats are stored under them.
const (
	Gateway   = "gateway"
	Watcher   = "watcher"
	Planner   = "planner"
	Deleter   = "deleter"
	Restarter = "restarter"
	Adopter   = "adopter"
	Finalizer = "finalizer"
	Notifier  = "notifier"
)

// Role is a service's part in the pipeline. It decides most of what the service may do on the bus.
type Role int

// The roles. The zero value is none of them, so a row that lacks its role gets no permissions.
const (
	// ServesAPI is the gateway's role: it stores pushes and operators' answers, and reads the state and the ledger.
	ServesAPI Role = iota + 1
	// Watches is the watcher's role: it publishes facts about one cluster.
	Watches
	// Decides is the planner's role: it stores cases, queues commands and creates the streams.
	Decides
	// Works is a worker's role: it carries out the commands in its queue in one cluster.
	Works
	// Notifies is the notifier's role: it reads the ledger, and stores nothing but its place in it.
	Notifies
)

// Service is one row of the table.
type Service struct {
	Name string
	// Summary is the line about the service in the help of `sexton serve`.
	Summary string
	Role    Role

	// Actions lists the commands that a worker carries out. No two workers share an action.
	Actions []string
	// Concurrency is how many of them it attempts at a time, unless an operator has chosen that.
	Concurrency int
	// KeepsCopies is set for a worker that stores a copy of an object before its delete, and reads it for `sexton undo`.
	KeepsCopies bool
	// AsksAnyWatcher is set for a worker that looks objects up in other clusters than its own.
	AsksAnyWatcher bool
	// AsksRegistries is set for a service that looks tags up in image registries.
	AsksRegistries bool
}

// All is the table, in the order of the pipeline.
var All = []Service{{
	Name:    Gateway,
	Summary: "Take pushes, and serve the API",
	Role:    ServesAPI,
}, {
	Name:    Watcher,
	Summary: "Publish facts about clusters, and write rule status and Events",
	Role:    Watches,
}, {
	Name:           Planner,
	Summary:        "Decide what to do; also creates the streams",
	Role:           Decides,
	AsksRegistries: true,
}, {
	Name:           Deleter,
	Summary:        "Evict pods, and delete pods, anchors and old instances",
	Role:           Works,
	Actions:        []string{ledger.Delete, ledger.Evict},
	Concurrency:    64,
	KeepsCopies:    true,
	AsksAnyWatcher: true, // An anchor's owner may be in any cluster.
}, {
	Name:           Restarter,
	Summary:        "Roll and pin workloads",
	Role:           Works,
	Actions:        []string{ledger.Rollout, ledger.Pin, ledger.SetImage, ledger.Rollback, ledger.Repin, ledger.Disown},
	Concurrency:    128, // The rollouts that one batch starts keep the API server busy, and slow the next batch down.
	AsksRegistries: true,
}, {
	Name:        Adopter,
	Summary:     "Adopt and release children",
	Role:        Works,
	Actions:     []string{ledger.Adopt, ledger.Release},
	Concurrency: 64,
}, {
	Name:        Finalizer,
	Summary:     "Delete inventories, and add and remove finalizers",
	Role:        Works,
	Actions:     []string{ledger.AddFinalizer, ledger.Finalize},
	Concurrency: 64,
	KeepsCopies: true,
}, {
	Name:    Notifier,
	Summary: "Send ledger entries to webhooks, chats and mail",
	Role:    Notifies,
}}

// IsWorker reports whether the service carries out commands. A worker has a durable consumer in each cluster.
func (s Service) IsWorker() bool { return s.Role == Works }

// IsPerCluster reports whether each cluster has instances of the service, and a user for them, of its own.
func (s Service) IsPerCluster() bool { return s.Role == Watches || s.Role == Works }

// Named returns the row of a service.
func Named(name string) (Service, error) {
	for _, service := range All {
		if service.Name == name {
			return service, nil
		}
	}
	return Service{}, fmt.Errorf("there is no service %q", name)
}

// Shared returns the names of the services that all clusters share.
func Shared() []string {
	return namesOf(func(service Service) bool { return !service.IsPerCluster() })
}

// PerCluster returns the names of the services that each cluster has to itself.
func PerCluster() []string { return namesOf(Service.IsPerCluster) }

// Workers returns the names of the workers.
func Workers() []string { return namesOf(Service.IsWorker) }

func namesOf(matches func(Service) bool) []string {
	var names []string
	for _, service := range All {
		if matches(service) {
			names = append(names, service.Name)
		}
	}
	return names
}

// WorkerFor returns the name of the worker that carries out an action, or "" if there is none.
func WorkerFor(action string) string {
	for _, service := range All {
		if slices.Contains(service.Actions, action) {
			return service.Name
		}
	}
	return ""
}
