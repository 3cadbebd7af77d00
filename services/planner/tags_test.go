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
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

const tagRetention = 200 * time.Millisecond

func (s *stage) startExpiring(options bus.Options) {
	b := bustest.Connect(s, options, services.Planner)
	p := &planner.Planner{Bus: b, Layout: bus.Layout{Retention: time.Hour}, TagRetention: tagRetention, Log: bustest.Log}
	bustest.Run(s.T, b, "", p.Run)
}

func pushed(image string, clusters ...string) *pb.Tag {
	return &pb.Tag{Image: image, Pushes: []*pb.Push{{Id: "push", Image: image, Clusters: clusters, Received: timestamppb.Now()}}}
}

func (s *stage) tags() (images []string) {
	for _, tag := range bustest.Records[*pb.Tag](s.T, s.watcher, bus.Tags) {
		images = append(images, tag.GetImage())
	}
	return slices.Sorted(slices.Values(images))
}

func (s *stage) awaitTags(want ...string) {
	s.Helper()
	slices.Sort(want)
	bustest.Eventually(s.T, func() error {
		if got := s.tags(); !slices.Equal(got, want) {
			return fmt.Errorf("the state has %d tags, %.1000q, want %q", len(got), fmt.Sprint(got), want)
		}
		return nil
	})
}

func TestOnlyTagsThatNothingNeedsExpire(t *testing.T) {
	s := newStage(t)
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
	bustest.Put(t, s.watcher, rejection, pushed(optedIn), pushed(notOptedIn), pushed(synonym), pushed(rejected), pushed(forNewcomer, "new"))
	var perCommit []bus.Event
	for i := range bus.MaxExpiry + 10 {
		perCommit = append(perCommit, bus.Event{Data: pushed(fmt.Sprint("registry.example.com/shop/service-0:commit-", i), production)})
	}
	s.check(s.watcher.PutAll(t.Context(), perCommit))
	s.beat(s.watcher, bus.Ready)
	s.startExpiring(s.options)
	s.awaitTags(optedIn, notOptedIn, synonym, rejected, forNewcomer)

	if cursor, _ := bustest.Get(t, s.watcher, &pb.Cursor{Source: bus.ExpiredTags}); cursor.GetTime() == nil {
		t.Error("nothing says how far tags have expired")
	}
	if removals := bustest.Records[*pb.Removed](t, s.watcher, bus.Tags); len(removals) != len(perCommit) {
		t.Errorf("%d tags have left %d removals", len(perCommit), len(removals))
	}
}

func TestNoTagExpiresWhileAClusterIsNotSeenWholeOrTheStoreIsHeld(t *testing.T) {
	const unused = "registry.example.com/old:dev"
	for problem, blind := range map[string]func(*stage) (mend func()){
		"the watch is broken": func(s *stage) func() {
			s.reportKinds(func(kind *pb.KindState) {
				if kind.GetKind() == kinds.Pod {
					kind.Synced, kind.Problem = nil, "the watch is broken"
				}
			})
			return func() { s.reportKinds(func(*pb.KindState) {}) }
		},
		"": func(s *stage) func() { // The store is held.
			controls, hold := pauses.Hold(nil, ledger.StoreRestored, "some of it", time.Now())
			bustest.Put(s.T, s.watcher, controls)
			return func() { bustest.Put(s.T, s.watcher, pauses.Lift(controls, []*pb.Pause{hold})) }
		},
		"no watcher is running": func(s *stage) func() {
			other, watcher := synced(), bustest.Connect(s, s.options, services.Watcher)
			other.Name, other.Watcher = "other", watcher.Instance()
			bustest.Put(s.T, s.watcher, other)
			return func() {
				bustest.Run(s.T, watcher, "other", func(_ context.Context, own *bus.State) { own.Set(bus.Ready) })
			}
		},
	} {
		t.Run(problem, func(t *testing.T) {
			s := newStage(t)
			mend := blind(s)
			bustest.Put(t, s.watcher, pushed(unused))
			s.beat(s.watcher, bus.Ready)
			s.startExpiring(s.options)
			for began := time.Now(); time.Since(began) < 10*tagRetention; time.Sleep(tagRetention) { // Each has the planner look again.
				s.awaitProblem(problem)
			}
			if !slices.Contains(s.tags(), unused) {
				t.Error("the tag has expired")
			}
			mend()
			s.awaitTags()
		})
	}
}

func TestAPushThatComesAsItsTagExpiresIsKept(t *testing.T) {
	s := newStage(t)
	const image = "registry.example.com/old:dev"
	bustest.Put(t, s.watcher, pushed(image))
	s.beat(s.watcher, bus.Ready)
	link := bustest.NewLink(t, s.options)
	delayed := link.Delay("sexton.state.tag.")
	s.startExpiring(link.Options)
	deliver := <-delayed
	link.Down()
	again := pushed(image)
	bustest.Put(t, s.watcher, again)
	deliver()
	if stored, _ := bustest.Get(t, s.watcher, again); !proto.Equal(stored, again) {
		t.Errorf("the tag is now %v", stored)
	}
}

// BenchmarkUnusedTags measures the heap of a planner and its bus with 50,000 tags that no workload uses, and once they
// and their removals have expired.
func BenchmarkUnusedTags(b *testing.B) {
	const tags, retention = 50_000, time.Minute
	s := newSite(b, retention)
	watcher := bustest.Connect(b, s.options, services.Watcher)
	account, state := synced(), &bus.State{}
	account.Watcher = watcher.Instance()
	go watcher.Heartbeat(b.Context(), production, false, state)
	s.put(b, append(generate(0, 100), account))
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
		push.Id, push.Digest, push.Dated = fmt.Sprintf("%020x", i), fmt.Sprintf("sha256:%064x", i), push.GetReceived()
		tag.Deliveries, records[i] = []*pb.Delivery{{Key: uint64(i), PushId: push.GetId()}}, tag
	}
	s.put(b, records)
	time.Sleep(retention / 2)
	report("2-pushed")
	const compactionInterval = 2 * time.Minute // as in BenchmarkChurn
	time.Sleep(2*retention + compactionInterval)
	report("3-expired")
}
