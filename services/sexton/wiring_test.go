package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/gateway"
	"github.com/sexton-dev/sexton/services/notifier"
)

func TestTheWiringHasJustTheServicesOfTheTable(t *testing.T) {
	wired := slices.Sorted(maps.Keys(wiring))
	listed := slices.Concat(services.Shared(), services.PerCluster())
	slices.Sort(listed)
	if !slices.Equal(wired, listed) {
		t.Errorf("the wiring has %q, and the table has %q", wired, listed)
	}
}

// wireUp wires services for the clusters eu and us, and starts none of them.
func wireUp(t *testing.T, rows ...services.Service) ([]*instance, error) {
	t.Helper()
	p := &process{
		settings: &settings{services: rows, nats: bustest.Start(t)},
		log:      bustest.Log,
		clusters: []*kube.Cluster{{Name: "eu"}, {Name: "us"}},
		gateway:  &gateway.Gateway{},
		notifier: &notifier.Notifier{},
	}
	instances, err := p.wire(t.Context())
	for _, i := range instances {
		t.Cleanup(i.bus.Close)
	}
	return instances, err
}

func TestEveryServiceIsWiredAsItsRowSays(t *testing.T) {
	for _, service := range services.All {
		instances, err := wireUp(t, service)
		want := 1
		if service.IsPerCluster() {
			want = 2
		}
		if err != nil || len(instances) != want {
			t.Fatalf("%s has %d instances, want %d: %v", service.Name, len(instances), want, err)
		}
		for _, i := range instances {
			if i.run == nil {
				t.Errorf("%s has nothing to run", i.Name())
			}
			if isWorker := i.queries.restore != nil; isWorker != service.IsWorker() {
				t.Errorf("%s is wired as a worker: %t", i.Name(), isWorker)
			}
		}
	}
}

func TestAServiceWithoutWiringIsAnError(t *testing.T) {
	_, err := wireUp(t, services.Service{Name: "gardener", Role: services.Works})
	if err == nil || !strings.Contains(err.Error(), "gardener has no wiring") {
		t.Errorf("got %v", err)
	}
}

func TestAQueryForAnotherServiceIsRefused(t *testing.T) {
	adopter, err := services.Named(services.Adopter)
	if err != nil {
		t.Fatal(err)
	}
	instances, err := wireUp(t, adopter)
	if err != nil {
		t.Fatal(err)
	}
	for _, query := range []*pb.ServiceQuery{{}, {Query: &pb.ServiceQuery_Kind{Kind: "pods"}}} {
		if _, err := instances[0].answer(t.Context(), query); err == nil || !strings.Contains(err.Error(), "does not know the question") {
			t.Errorf("%v: got %v", query, err)
		}
	}
}
