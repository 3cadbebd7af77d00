package watcher

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// slowAfter is how long a list may take before it is called slow.
	slowAfter = 5 * time.Second
	// slowEvery spaces out the counts of a slow list, since each has the planner look at the whole cluster again.
	slowEvery = 15 * time.Second
)

var listingSeconds = promauto.NewGaugeVec(prometheus.GaugeOpts{
	Name: "sexton_watch_listing_seconds", Help: "How long the active watcher has been listing a kind. 0 while it is not.",
}, []string{"cluster", "kind"})

// progress is how far a follower's list has come. The zero value stands for no list.
type progress struct {
	mu sync.Mutex
	// since stays as it is if the list has to begin anew.
	since  time.Time
	listed int
	// problem is why the next page does not come.
	problem string
	// told is when the list was last published as slow.
	told time.Time
}

func (p *progress) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.IsZero() {
		p.since, p.told = time.Now(), time.Time{}
	}
	p.listed, p.problem = 0, ""
}

func (p *progress) advance(listed int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listed, p.problem = listed, ""
}

func (p *progress) hinder(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = problem
}

func (p *progress) isSlow() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.since) >= slowAfter
}

func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.since = time.Time{}
}

// tellSlowness publishes that the kind's list is slow, if it is and that is news.
func (f *follower) tellSlowness(ctx context.Context) error {
	p, gauge := &f.progress, listingSeconds.WithLabelValues(f.Cluster.Name, f.key)
	p.mu.Lock() // It is held throughout, so that this cannot overwrite what the follower says once the list has ended.
	defer p.mu.Unlock()
	if p.since.IsZero() {
		gauge.Set(0)
		return nil
	}
	gauge.Set(time.Since(p.since).Seconds())
	said := f.account.kind(f.key)
	known := said.GetListingSince() != nil && sameProblem(said.GetProblem(), p.problem) && time.Since(p.told) < slowEvery
	if time.Since(p.since) < slowAfter || said.GetSynced() != nil || known {
		return nil
	}
	state := proto.CloneOf(said)
	state.ListingSince, state.Listed, state.Problem = timestamppb.New(p.since), int64(p.listed), p.problem
	if p.told.IsZero() || p.problem != "" && !sameProblem(said.GetProblem(), p.problem) {
		f.Log.WarnContext(ctx, view.Slowness(jobs.RuleKinds, state), "kind", f.key)
	}
	p.told = time.Now()
	_, err := f.account.set(ctx, state)
	return err
}

// keepSlowness carries into a new statement that the list is still slow.
func keepSlowness(state, before *pb.KindState) {
	if state.GetProblem() == "" && state.GetSynced() == nil && !state.GetUnwatched() && state.GetListingSince() == nil {
		state.ListingSince, state.Listed = before.GetListingSince(), before.GetListed()
	}
}
