package watcher

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/support/backoff"
)

const (
	// installPoll is how soon a CRD is noticed. A rule applied straight after its CRD must be seen before the next push.
	installPoll = 500 * time.Millisecond
	// discoveryPoll is how soon any other change of what is served is noticed.
	discoveryPoll = 5 * time.Second
)

// discoveryPoller waits for kinds to be served. Kinds of one API version share a poll.
type discoveryPoller struct {
	cluster *kube.Cluster

	mu sync.Mutex
	// results holds the last answer about each API version.
	results map[string]discoveryResult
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
