package e2e_test

import (
	"context"
	"fmt"
	"path"
	"sync"
	"testing"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
)

// sharesCluster begins a test that can run beside other tests' Sextons: its rules and annotations act only on a push
// of its own image, and it changes nothing outside its namespace. It takes the place of t.Parallel.
func sharesCluster(t *testing.T) {
	t.Helper()
	begin(t, pool.Share).shared = true
}

// ownsCluster begins a test that needs a cluster to itself: every Sexton would obey its rule, or it reads a rule's
// status, or it pauses, or it changes the whole cluster. It takes the place of t.Parallel.
//
// What the test creates is removed before the next one gets the cluster. It must itself undo what it does to the rest,
// such as the node, kube-system or Sexton's CRDs.
func ownsCluster(t *testing.T) {
	t.Helper()
	begin(t, pool.Borrow)
}

// lease is the clusters of one test, and of its subtests that declare no need of their own.
type lease struct {
	lab    *rig.Rig
	shared bool

	mu      sync.Mutex
	further map[furtherCluster]*sandbox.Cluster
}

// leases holds a *lease for the name of each test that is running.
var leases sync.Map

func begin(t *testing.T, borrow func(context.Context) (*rig.Loan, error)) *lease {
	t.Helper()
	t.Parallel()
	loan, err := borrow(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	held := &lease{lab: loan.Rig, further: map[furtherCluster]*sandbox.Cluster{}}
	leases.Store(t.Name(), held)
	t.Cleanup(func() {
		leases.Delete(t.Name())
		for _, cluster := range held.further {
			cluster.Stop()
		}
		if t.Failed() {
			loan.Discard()
		} else {
			loan.Return()
		}
	})
	return held
}

// leaseOf returns the lease of a test, or of the nearest test above it that has one.
func leaseOf(t *testing.T) *lease {
	t.Helper()
	for name := t.Name(); name != "."; name = path.Dir(name) {
		if held, found := leases.Load(name); found {
			return held.(*lease)
		}
	}
	t.Fatal("begin this test with sharesCluster(t) or ownsCluster(t), in the place of t.Parallel(); see needs_test.go")
	return nil
}

// furtherCluster is an API server besides the test's own. It is started when a test first asks for it, and ends with that test.
type furtherCluster struct {
	name        string
	controllers bool
}

var (
	hubCluster  = furtherCluster{name: "hub"}
	edgeCluster = furtherCluster{name: "edge", controllers: true}
)

func (l *lease) cluster(ctx context.Context, which furtherCluster) (*sandbox.Cluster, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cluster, started := l.further[which]; started {
		return cluster, nil
	}
	cluster, err := l.lab.AddCluster(ctx, fmt.Sprint(which.name, serial.Add(1)), which.controllers)
	if err != nil {
		return nil, err
	}
	l.further[which] = cluster
	return cluster, nil
}

// in returns the scene's namespace in another cluster. Call it again after the scene's Sexton has changed.
func (s *scene) in(which furtherCluster) *scene {
	s.Helper()
	cluster, err := leaseOf(s.T).cluster(s.Context(), which)
	s.must(err)
	there := *s
	there.cluster = cluster
	there.kubectl("{apiVersion: v1, kind: Namespace, metadata: {name: "+s.ns+"}}", "apply", "-f", "-")
	return &there
}
