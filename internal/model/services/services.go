// Package services is the table of Sexton's services.
package services

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
)

// The names of the services. Terms, leases, consumers and heartbeats are stored under them.
const (
	Gateway   = "gateway"
	Planner   = "planner"
	Watcher   = "watcher"
	Deleter   = "deleter"
	Restarter = "restarter"
	Adopter   = "adopter"
	Finalizer = "finalizer"
)

// Service is one row of the table.
type Service struct {
	Name string
	// Actions lists the commands that the service carries out. One that has any is a worker.
	Actions []string
}

// All is the table.
var All = []Service{
	{Name: Gateway},
	{Name: Planner},
	{Name: Watcher},
	{Name: Deleter, Actions: []string{ledger.Delete, ledger.Evict}},
	{Name: Restarter, Actions: []string{ledger.Rollout, ledger.Pin}},
	{Name: Adopter, Actions: []string{ledger.Adopt, ledger.Release}},
	{Name: Finalizer, Actions: []string{ledger.AddFinalizer, ledger.Finalize}},
}

// Workers returns the names of the workers. Each has a durable consumer per cluster.
func Workers() []string {
	var names []string
	for _, service := range All {
		if len(service.Actions) > 0 {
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
