package watcher

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	// slowAfter is how long a list may take before it is called slow.
	slowAfter = 5 * time.Second
	// slowReportEvery spaces out the reports of a slow list, since each has the planner look at the whole cluster again.
	slowReportEvery = 15 * time.Second
)

// listProgress is how far a reflector's list has come. The zero value stands for no list.
type listProgress struct {
	mu sync.Mutex
	// since is when the list began. It stays as it is if the list has to begin anew.
	since  time.Time
	listed int
	// problem is why the next page does not come.
	problem string
	// reported is when the list was last published as slow.
	reported time.Time
}

func (p *listProgress) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.IsZero() {
		p.since = time.Now()
		p.reported = time.Time{}
	}
	p.listed = 0
	p.problem = ""
}

func (p *listProgress) advance(listed int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listed = listed
	p.problem = ""
}

func (p *listProgress) setProblem(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = problem
}

func (p *listProgress) isSlow() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.since) >= slowAfter
}

func (p *listProgress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.since = time.Time{}
}

// reportSlowList publishes that the kind's list is slow, if it is and that is news.
func (r *reflector) reportSlowList(ctx context.Context) error {
	gauge := listingSecondsGauge.WithLabelValues(r.Cluster.Name, r.key)
	p := &r.progress
	// The lock is held throughout, so that this cannot overwrite what the reflector publishes once the list has ended.
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.IsZero() {
		gauge.Set(0)
		return nil
	}
	gauge.Set(time.Since(p.since).Seconds())
	before := r.manager.kindStates.get(r.key)
	if time.Since(p.since) < slowAfter || before.GetSynced() != nil {
		return nil
	}
	problemChanged := !sameProblem(before.GetProblem(), p.problem)
	reportedLately := before.GetListingSince() != nil && time.Since(p.reported) < slowReportEvery
	if reportedLately && !problemChanged {
		return nil
	}
	state := proto.CloneOf(before)
	state.ListingSince = timestamppb.New(p.since)
	state.Listed = int64(p.listed)
	state.Problem = p.problem
	if p.reported.IsZero() || p.problem != "" && problemChanged {
		r.Log.WarnContext(ctx, view.Slowness(jobs.RuleKinds, state), "kind", r.key)
	}
	p.reported = time.Now()
	_, err := r.manager.kindStates.set(ctx, state)
	return err
}

// carryOverSlowList copies the report of a slow list into a kind's new state, unless that state says how the list stands.
func carryOverSlowList(state, before *pb.KindState) {
	listEnded := state.GetProblem() != "" || state.GetSynced() != nil || state.GetUnwatched()
	if !listEnded && state.GetListingSince() == nil {
		state.ListingSince, state.Listed = before.GetListingSince(), before.GetListed()
	}
}
