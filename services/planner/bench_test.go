package planner_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/planning/agenda"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
	"github.com/sexton-dev/sexton/services/planner"
)

// generate returns the facts of so many pods from a first one on, in Deployments of ten.
func generate(first, pods int) []proto.Message {
	return bustest.GeneratePods(production, 10, first, pods)
}

func synced() *pb.Cluster { return bustest.SyncedCluster(production) }

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func sizes(b *testing.B, run func(b *testing.B, pods int)) {
	b.Helper()
	for _, pods := range []int{15_000, 150_000} {
		b.Run(fmt.Sprint(pods, "pods"), func(b *testing.B) { run(b, pods) })
	}
}

// BenchmarkView decodes each fact, folds it in and decides, with no bus.
func BenchmarkView(b *testing.B) { benchmarkView(b, 10) }

// BenchmarkViewOfSinglePods is the worst case, in which each pod has a Deployment and a ReplicaSet to itself.
func BenchmarkViewOfSinglePods(b *testing.B) { benchmarkView(b, 1) }

func benchmarkView(b *testing.B, replicas int) {
	b.Helper()
	sizes(b, func(b *testing.B, pods int) {
		b.Helper()
		var encoded [][]byte
		for _, fact := range bustest.GeneratePods(production, replicas, 0, pods) {
			data, err := proto.Marshal(fact)
			must(b, err)
			encoded = append(encoded, data)
		}
		before := heapBytes()
		began := time.Now()
		a := agenda.New(jobs.All, false)
		a.Apply(synced())
		for _, data := range encoded {
			fact := &pb.Object{}
			must(b, proto.Unmarshal(data, fact))
			a.Apply(fact)
			for !a.Decide(a.View.Cluster("production"), began).Empty() {
				continue
			}
		}
		b.ReportMetric(float64(time.Since(began).Microseconds())/float64(len(encoded)), "µs/fact")
		b.ReportMetric((heapBytes()-before)/float64(pods), "heap-B/pod")
		runtime.KeepAlive(a)
		runtime.KeepAlive(encoded)
	})
}

// site is a bus with a watcher's term on it.
type site struct {
	dir     string
	options bus.Options
	term    *bus.Term
}

func newSite(b *testing.B, retention time.Duration) site {
	b.Helper()
	s := site{dir: b.TempDir()}
	s.options = bus.Options{Embedded: bustest.StartServer(b, server.Options{DataDir: s.dir})}
	watcher := bustest.Connect(b, s.options, services.Watcher)
	must(b, watcher.Prepare(b.Context(), bus.Layout{Retention: retention}))
	term, err := watcher.BeginTerm(b.Context(), "production", false)
	must(b, err)
	s.term = term
	return s
}

func (s site) put(b *testing.B, records []proto.Message) {
	b.Helper()
	events := make([]bus.Event, len(records))
	for i, record := range records {
		events[i].Data = record
	}
	must(b, s.term.Put(b.Context(), events...))
}

func (s site) startPlanner(b *testing.B, retention time.Duration) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	state := &bus.State{}
	stopped := make(chan struct{})
	p := &planner.Planner{Bus: bustest.Connect(b, s.options, services.Planner), Layout: bus.Layout{Retention: retention}, Log: bustest.Log}
	go func() {
		defer close(stopped)
		p.Run(ctx, state)
	}()
	b.Cleanup(func() { cancel(); <-stopped })
	for state.Get() != bus.Ready {
		time.Sleep(10 * time.Millisecond)
	}
}

func (s site) diskBytes(b *testing.B) (total float64) {
	b.Helper()
	must(b, filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // the server removes files meanwhile
		}
		if info, err := entry.Info(); err == nil {
			total += float64(info.Size())
		}
		return nil
	}))
	return total
}

// BenchmarkReady starts a planner on a bus that holds the facts.
func BenchmarkReady(b *testing.B) {
	sizes(b, func(b *testing.B, pods int) {
		b.Helper()
		s := newSite(b, time.Hour)
		began := time.Now()
		s.put(b, append(generate(0, pods), synced()))
		b.ReportMetric(time.Since(began).Seconds(), "s-to-store")
		b.ReportMetric(s.diskBytes(b)/float64(pods), "disk-B/pod")
		began = time.Now()
		s.startPlanner(b, time.Hour)
		b.ReportMetric(time.Since(began).Seconds(), "s-to-ready")
	})
}

// BenchmarkChurn creates and deletes 200,000 pods beside 15,000 that stay, and waits out the retention. The heap is that
// of the bus and the planner together.
func BenchmarkChurn(b *testing.B) {
	const staying, passing, wave, retention = 15_000, 200_000, 1000, time.Minute
	s := newSite(b, retention)
	s.put(b, append(generate(0, staying), synced()))
	s.startPlanner(b, retention)
	report := func(when string) {
		b.ReportMetric(heapBytes()/1e6, "heap-MB-"+when)
		b.ReportMetric(s.diskBytes(b)/1e6, "disk-MB-"+when)
	}
	report("1-before")
	for first := staying; first < staying+passing; first += wave {
		facts := generate(first, wave)
		s.put(b, facts)
		for i, fact := range facts {
			facts[i] = &pb.Removed{Cluster: "production", Record: &pb.Removed_Object{Object: fact.(*pb.Object).GetRef()}}
		}
		s.put(b, facts)
	}
	report("2-at-the-end")
	const compactionInterval = 2 * time.Minute // NATS frees the disk at its next compaction after the messages expire
	time.Sleep(retention + compactionInterval + 10*time.Second)
	report("3-after")
}
