package watcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// installPoll is how soon a CRD is noticed. A rule applied straight after its CRD must be seen before the next push.
	installPoll = 500 * time.Millisecond
	// discoveryPoll is how soon any other change of what is served is noticed.
	discoveryPoll = 5 * time.Second
	// sparePoll takes the place of both for a kind that most clusters never have, and that no rule names.
	sparePoll = time.Minute
)

// discoveryPoller waits for kinds to be served. Kinds of one API version share a poll.
type discoveryPoller struct {
	cluster *kube.Cluster

	mu sync.Mutex
	// results holds the last answer about each API version.
	results map[string]discoveryResult
	// signs has a value if an object has named a spare kind as its controller. It goes by the kind's key, and never changes.
	signs map[string]chan struct{}
}

func newDiscoveryPoller(cluster *kube.Cluster) *discoveryPoller {
	d := &discoveryPoller{cluster: cluster, results: map[string]discoveryResult{}, signs: map[string]chan struct{}{}}
	for _, key := range kinds.Workloads.Dispensable().Keys() {
		d.signs[key] = make(chan struct{}, 1)
	}
	return d
}

// noteController takes an object's controller, which may be nil, for a sign that its kind is served.
func (d *discoveryPoller) noteController(controller *pb.Ref) {
	if row := kinds.WorkloadOf(controller); row != nil && row.Dispensable {
		select {
		case d.signs[row.Key()] <- struct{}{}:
		default:
		}
	}
}

// awaitSpare returns when it is worth asking for a spare kind again: after a sign of it, or else after sparePoll.
func (d *discoveryPoller) awaitSpare(ctx context.Context, key string) {
	if !backoff.Sleep(ctx, installPoll) {
		return
	}
	select {
	case <-ctx.Done():
	case <-d.signs[key]:
	case <-time.After(sparePoll):
	}
}

type discoveryResult struct {
	// polled is when the API server was last asked. After a Retry-After it is the end of that wait, and so in the future.
	polled time.Time
	served []kube.APIResource
}

// awaitKind returns when it is worth asking for a kind again: once it is served, or else after discoveryPoll.
func (d *discoveryPoller) awaitKind(ctx context.Context, kind kinds.Kind) {
	isWanted := func(resource kube.APIResource) bool { return resource.Kind == kind }
	deadline := time.Now().Add(discoveryPoll)
	for time.Now().Before(deadline) && backoff.Sleep(ctx, installPoll) {
		if slices.ContainsFunc(d.served(ctx, kind.APIVersion), isWanted) {
			return
		}
	}
	d.mu.Lock()
	retryAfter := time.Until(d.results[kind.APIVersion].polled)
	d.mu.Unlock()
	backoff.Sleep(ctx, retryAfter)
}

// served returns the resources of an API version. It asks the API server only if no other caller has just done so.
func (d *discoveryPoller) served(ctx context.Context, apiVersion string) []kube.APIResource {
	d.mu.Lock()
	last := d.results[apiVersion]
	due := time.Since(last.polled) >= installPoll/2
	if due {
		d.results[apiVersion] = discoveryResult{polled: time.Now()}
	}
	d.mu.Unlock()
	if !due {
		return last.served
	}
	// An error matters here only for its Retry-After. The reflector reports it when it next resolves its kind.
	served, err := d.cluster.Served(ctx, apiVersion)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.results[apiVersion] = discoveryResult{polled: time.Now().Add(kube.RetryAfter(err)), served: served}
	return served
}
