package watcher

import (
	"context"
	"regexp"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// account is the watcher's published word on which kinds can be trusted.
type account struct {
	term  *bus.Term
	state *bus.State

	mu      sync.Mutex
	cluster *pb.Cluster
}

// set publishes a kind's state, and reports whether that was a change.
func (a *account) set(ctx context.Context, kind *pb.KindState) (changed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.cluster.GetKinds(), isKind(kind.GetKind()))
	if i < 0 {
		a.cluster.Kinds = append(a.cluster.Kinds, kind)
	} else {
		before := a.cluster.GetKinds()[i]
		if keepSlowness(kind, before); sameState(before, kind) {
			return false, nil
		}
		a.cluster.Kinds[i] = kind
	}
	if err := a.term.Put(ctx, bus.Event{Data: a.cluster}); err != nil {
		return false, busError{err}
	}
	gauge := synced.WithLabelValues(a.cluster.GetName(), kind.GetKind())
	if gauge.Set(0); kind.GetSynced() != nil {
		gauge.Set(1)
	}
	if view.Problem(jobs.RuleKinds, a.cluster, true) == "" {
		a.state.Set(bus.Ready)
	} else {
		a.state.Set(bus.Starting)
	}
	return true, nil
}

func isKind(key string) func(*pb.KindState) bool {
	return func(state *pb.KindState) bool { return state.GetKind() == key }
}

// kind returns the last word on a kind, or nil. It must not be changed.
func (a *account) kind(key string) *pb.KindState {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.cluster.GetKinds(), isKind(key)); i >= 0 {
		return a.cluster.GetKinds()[i]
	}
	return nil
}

// sameState reports whether a statement would be no news.
func sameState(before, now *pb.KindState) bool {
	now = proto.CloneOf(now)
	if sameProblem(before.GetProblem(), now.GetProblem()) {
		now.Problem = before.GetProblem()
	}
	if before.GetNotInstalled() && now.GetNotInstalled() {
		now.Synced = before.GetSynced()
	}
	return proto.Equal(before, now)
}

// particulars matches what differs between two calls that fail for one cause: their URLs, and ports and other long numbers.
var particulars = regexp.MustCompile(`"https?://[^"]*"|\d{4,}`)

func sameProblem(a, b string) bool {
	return particulars.ReplaceAllString(a, "_") == particulars.ReplaceAllString(b, "_")
}

// drop publishes that a kind is no longer followed.
func (a *account) drop(ctx context.Context, key string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cluster.Kinds = slices.DeleteFunc(a.cluster.Kinds, isKind(key))
	synced.DeleteLabelValues(a.cluster.GetName(), key)
	listingSeconds.DeleteLabelValues(a.cluster.GetName(), key)
	return a.term.Put(ctx, bus.Event{Data: a.cluster})
}
