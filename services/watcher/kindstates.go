package watcher

import (
	"context"
	"regexp"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/watchspec"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// kindStates publishes the cluster's record, which says of each kind whether its facts can be trusted. The watcher's
// own readiness follows from that record.
type kindStates struct {
	term         *bus.Term
	serviceState *bus.State

	mu      sync.Mutex
	cluster *pb.Cluster
}

// newKindStates begins with no kind synced. It publishes nothing.
func newKindStates(w *Watcher, term *bus.Term, serviceState *bus.State) *kindStates {
	cluster := &pb.Cluster{
		Name:            w.Cluster.Name,
		Watcher:         w.Bus.Instance(),
		OwnNamespace:    w.Cluster.OwnNamespace,
		Named:           w.Cluster.Named,
		Compat:          w.Compat,
		WatchesSecrets:  w.Secrets != nil,
		UsesPullSecrets: w.Registry != nil,
		Admission:       &pb.AdmissionPolicy{Checking: true},
	}
	for _, key := range watchspec.AlwaysWatched {
		cluster.Kinds = append(cluster.Kinds, &pb.KindState{Kind: key})
	}
	return &kindStates{term: term, serviceState: serviceState, cluster: cluster}
}

// get returns the last published state of a kind, or nil. The caller must not change it.
func (k *kindStates) get(key string) *pb.KindState {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := slices.IndexFunc(k.cluster.GetKinds(), isKind(key)); i >= 0 {
		return k.cluster.GetKinds()[i]
	}
	return nil
}

// set publishes a kind's state, and reports whether that was a change.
func (k *kindStates) set(ctx context.Context, state *pb.KindState) (changed bool, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.cluster.GetKinds(), isKind(state.GetKind()))
	if i < 0 {
		k.cluster.Kinds = append(k.cluster.Kinds, state)
	} else {
		before := k.cluster.GetKinds()[i]
		carryOverSlowList(state, before)
		if sameState(before, state) {
			return false, nil
		}
		k.cluster.Kinds[i] = state
	}
	if err := k.term.Put(ctx, bus.Event{Data: k.cluster}); err != nil {
		return false, busError{err}
	}
	gauge := syncedGauge.WithLabelValues(k.cluster.GetName(), state.GetKind())
	if state.GetSynced() != nil {
		gauge.Set(1)
	} else {
		gauge.Set(0)
	}
	if view.Problem(jobs.RuleKinds, k.cluster, true) == "" {
		k.serviceState.Set(bus.Ready)
	} else {
		k.serviceState.Set(bus.Starting)
	}
	return true, nil
}

// remove publishes that a kind is no longer watched.
func (k *kindStates) remove(ctx context.Context, key string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.cluster.Kinds = slices.DeleteFunc(k.cluster.Kinds, isKind(key))
	syncedGauge.DeleteLabelValues(k.cluster.GetName(), key)
	listingSecondsGauge.DeleteLabelValues(k.cluster.GetName(), key)
	return k.term.Put(ctx, bus.Event{Data: k.cluster})
}

func isKind(key string) func(*pb.KindState) bool {
	return func(state *pb.KindState) bool { return state.GetKind() == key }
}

// sameState reports whether a kind's new state says nothing that the one before did not.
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

// varyingParts matches what differs between two calls that fail for one cause: their URLs, and ports and other long numbers.
var varyingParts = regexp.MustCompile(`"https?://[^"]*"|\d{4,}`)

func sameProblem(a, b string) bool {
	return varyingParts.ReplaceAllString(a, "_") == varyingParts.ReplaceAllString(b, "_")
}

// markNotInstalled makes a state say that its kind is not served. Such a kind is known to have no objects, so it
// counts as synced. A kind of the core group cannot be installed later, so its name must be a mistake.
func markNotInstalled(state *pb.KindState, cause *kube.NotServedError) {
	state.Synced = timestamppb.Now()
	state.NotInstalled = true
	state.Problem = cause.Error()
	state.Mistaken = cause.Meant != "" || cause.Kind.Group() == ""
}
