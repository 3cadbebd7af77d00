package planner_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

const tagRetention = 200 * time.Millisecond

func (f *fixture) startExpiring(options bus.Options) {
	b := bustest.Connect(f, options, services.Planner)
	p := &planner.Planner{Bus: b, Layout: bus.Layout{Retention: time.Hour}, TagRetention: tagRetention, Log: bustest.Log}
	bustest.Run(f.T, b, "", p.Run)
}

func pushed(image string, clusters ...string) *pb.Tag {
	return &pb.Tag{Image: image, Pushes: []*pb.Push{{Id: "push", Image: image, Clusters: clusters, Received: timestamppb.Now()}}}
}

func (f *fixture) tags() (images []string) {
	for _, tag := range bustest.Records[*pb.Tag](f.T, f.watcher, bus.Tags) {
		images = append(images, tag.GetImage())
	}
	return slices.Sorted(slices.Values(images))
}

func (f *fixture) awaitTags(want ...string) {
	f.Helper()
	slices.Sort(want)
	bustest.Eventually(f.T, func() error {
		if got := f.tags(); !slices.Equal(got, want) {
			return fmt.Errorf("the state has %d tags, %.1000q, want %q", len(got), fmt.Sprint(got), want)
		}
		return nil
	})
}

func TestOnlyTagsThatNothingNeedsExpire(t *testing.T) {
	f := newFixture(t)
	const (
		notOptedIn  = "registry.example.com/mesh/proxy:4.5"
		synonym     = "registry.example.com:443/mesh/proxy:4.5"
		rejected    = "registry.example.com/rejected:dev"
		forNewcomer = "registry.example.com/early:dev"
	)
	rejection := &pb.Ruling{
		Cluster: production, Ticket: "t", Kind: pb.Ruling_KIND_REJECTED, Action: "refresh",
		CaseKey: &pb.CaseKey{Job: "refresh", Uid: "away"}, Push: &pb.Push{Image: rejected},
	}
	bustest.Put(t, f.watcher, rejection, pushed(optedIn), pushed(notOptedIn), pushed(synonym), pushed(rejected), pushed(forNewcomer, "new"))
	var perCommit []bus.Event
	for i := range bus.MaxExpiry + 10 {
		perCommit = append(perCommit, bus.Event{Data: pushed(fmt.Sprint("registry.example.com/shop/service-0:commit-", i), production)})
	}
	f.check(f.watcher.PutAll(t.Context(), perCommit))
	f.startHeartbeat(f.watcher, bus.Ready)
	f.startExpiring(f.options)
	f.awaitTags(optedIn, notOptedIn, synonym, rejected, forNewcomer)

	if cursor, _ := bustest.Get(t, f.watcher, &pb.Cursor{Source: bus.ExpiredTags}); cursor.GetTime() == nil {
		t.Error("nothing says how far tags have expired")
	}
	if removals := bustest.Records[*pb.Removed](t, f.watcher, bus.Tags); len(removals) != len(perCommit) {
		t.Errorf("%d tags have left %d removals", len(perCommit), len(removals))
	}
}

func TestNoTagExpiresWhileAClusterIsNotSeenWholeOrTheStoreIsHeld(t *testing.T) {
	const unused = "registry.example.com/old:dev"
	for problem, breakIt := range map[string]func(*fixture) (mend func()){
		"the watch is broken": func(f *fixture) func() {
			f.reportKinds(breakPodWatch)
			return func() { f.reportKinds(keepSynced) }
		},
		// A held store is no problem of any cluster.
		"": func(f *fixture) func() {
			controls, hold := pauses.Hold(nil, ledger.StoreRestored, "some of it", time.Now())
			bustest.Put(f.T, f.watcher, controls)
			return func() { bustest.Put(f.T, f.watcher, pauses.Lift(controls, []*pb.Pause{hold})) }
		},
		"no watcher is running": func(f *fixture) func() {
			watcher := bustest.Connect(f, f.options, services.Watcher)
			other := synced()
			other.Name = "other"
			other.Watcher = watcher.Instance()
			bustest.Put(f.T, f.watcher, other)
			return func() {
				bustest.Run(f.T, watcher, "other", func(_ context.Context, own *bus.State) { own.Set(bus.Ready) })
			}
		},
	} {
		t.Run(problem, func(t *testing.T) {
			f := newFixture(t)
			mend := breakIt(f)
			bustest.Put(t, f.watcher, pushed(unused))
			f.startHeartbeat(f.watcher, bus.Ready)
			f.startExpiring(f.options)
			// Each query wakes the planner, and so gives it another chance to expire the tag.
			for began := time.Now(); time.Since(began) < 10*tagRetention; time.Sleep(tagRetention) {
				f.awaitProblem(problem)
			}
			if !slices.Contains(f.tags(), unused) {
				t.Error("the tag has expired")
			}
			mend()
			f.awaitTags()
		})
	}
}

func TestAPushThatComesAsItsTagExpiresIsKept(t *testing.T) {
	f := newFixture(t)
	const image = "registry.example.com/old:dev"
	bustest.Put(t, f.watcher, pushed(image))
	f.startHeartbeat(f.watcher, bus.Ready)
	link := bustest.NewLink(t, f.options)
	delayed := link.Delay("sexton.state.tag.")
	f.startExpiring(link.Options)
	deliver := <-delayed
	link.Down()
	again := pushed(image)
	bustest.Put(t, f.watcher, again)
	deliver()
	if stored, _ := bustest.Get(t, f.watcher, again); !proto.Equal(stored, again) {
		t.Errorf("the tag is now %v", stored)
	}
}

// BenchmarkUnusedTags measures the heap of a planner and its bus with 50,000 tags that no workload uses, and once they
// and their removals have expired.
func BenchmarkUnusedTags(b *testing.B) {
	const tags, retention = 50_000, time.Minute
	s := newSite(b, retention)
	watcher := bustest.Connect(b, s.options, services.Watcher)
	cluster := synced()
	cluster.Watcher = watcher.Instance()
	go watcher.Heartbeat(b.Context(), production, false, &bus.State{})
	s.put(b, append(generate(0, 100), cluster))
	s.startPlanner(b, retention)
	report := func(when string) {
		b.ReportMetric(heapBytes()/1e6, "heap-MB-"+when)
		b.ReportMetric(s.diskBytes(b)/1e6, "disk-MB-"+when)
	}
	report("1-before")
	records := make([]proto.Message, tags)
	for i := range records {
		tag := pushed(fmt.Sprintf("registry.example.com/shop/web:%040x", i))
		push := tag.GetPushes()[0]
		push.Id = fmt.Sprintf("%020x", i)
		push.Digest = fmt.Sprintf("sha256:%064x", i)
		push.Dated = push.GetReceived()
		tag.Deliveries = []*pb.Delivery{{Key: uint64(i), PushId: push.GetId()}}
		records[i] = tag
	}
	s.put(b, records)
	time.Sleep(retention / 2)
	report("2-pushed")
	const compactionInterval = 2 * time.Minute // BenchmarkChurn waits as long.
	time.Sleep(2*retention + compactionInterval)
	report("3-expired")
}
