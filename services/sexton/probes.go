package main

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/server"
)

// health is how a component is at one moment.
type health struct {
	ready bool
	// problem says what is known to be wrong, or is "". A component can be ready and have a problem.
	problem string
}

// component is something in this process that must be ready: an instance of a service, or the embedded bus.
type component struct {
	bus.User
	health func() health
}

func (c component) String() string {
	if c.Cluster == "" {
		return c.Service
	}
	return c.Service + " of " + c.Cluster
}

// probes answers /healthz and /readyz, and has the metrics that say the same.
type probes struct {
	// embedded is nil unless the bus is in this process.
	embedded *server.Server
	services []component
}

func (p probes) components() []component {
	if p.embedded == nil {
		return p.services
	}
	embedded := component{User: bus.User{Service: natsService}, health: func() health {
		problem := p.embedded.Problem()
		return health{ready: problem == "", problem: problem}
	}}
	return append([]component{embedded}, p.services...)
}

// examine asks each component once. It names those that are not ready, and returns their problems as further lines.
func examine(components []component) (notReady []string, problems string) {
	var lines []string
	for _, c := range components {
		h := c.health()
		if !h.ready {
			notReady = append(notReady, c.String())
		}
		if line := "\n" + h.problem; h.problem != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return notReady, strings.Join(lines, "")
}

// healthz fails only for a trouble of the embedded bus. The problems of an outside NATS are just listed, since a restart
// of this process would do nothing for them.
func (p probes) healthz(w http.ResponseWriter, _ *http.Request) {
	if p.embedded != nil {
		if trouble := p.embedded.Trouble(); trouble != nil {
			http.Error(w, trouble.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	_, problems := examine(p.services)
	_, _ = io.WriteString(w, "ok"+problems+"\n")
}

func (p probes) readyz(w http.ResponseWriter, _ *http.Request) {
	notReady, problems := examine(p.components())
	if len(notReady) > 0 {
		http.Error(w, "not ready: "+strings.Join(notReady, ", ")+problems, http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok"+problems+"\n")
}

func (p probes) registerMetrics() {
	for _, c := range p.components() {
		ready := prometheus.GaugeOpts{
			Name:        "sexton_service_ready",
			Help:        "1 while a service can do its job, or stands by.",
			ConstLabels: prometheus.Labels{"component": c.Service, "cluster": c.Cluster},
		}
		promauto.NewGaugeFunc(ready, func() float64 { return oneIf(c.health().ready) })
	}
	if p.embedded == nil {
		return
	}
	ratio := prometheus.GaugeOpts{Name: "sexton_bus_storage_ratio", Help: "The part of its limit on disk that a NATS server uses."}
	promauto.NewGaugeFunc(ratio, func() float64 {
		stored, limit := p.embedded.Storage()
		return stored / max(limit, 1)
	})
	writable := prometheus.GaugeOpts{Name: "sexton_bus_writable", Help: "0 while a NATS server cannot write to its disk."}
	promauto.NewGaugeFunc(writable, func() float64 { return oneIf(p.embedded.Trouble() == nil) })
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
