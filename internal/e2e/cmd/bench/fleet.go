package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/services"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	fleetClusters, podsPerCluster = 20, 50_000
	// fleetPatience is how long each step may take.
	fleetPatience = 20 * time.Minute
)

// generatedFleet is a bus and its planners, for which this process plays the watchers. No worker runs.
type generatedFleet struct {
	*bench
	nats *rig.Process
	// watchers has a connection for each cluster.
	watchers map[string]*bus.Bus
	// pushes counts the pushes so far. Each calls for one rollout in each cluster.
	pushes int
}

// fleet measures a bus that holds the generated facts of 20 clusters, and a takeover of its planner.
func (b *bench) fleet() (err error) {
	// The cluster has no part in this.
	b.Node.Stop()
	b.Cluster.Stop()
	f := &generatedFleet{bench: b, watchers: map[string]*bus.Bus{}}
	if f.nats, err = b.launch("serve", "nats", "--data-dir", b.Dir+"/bus", "--nats-listen", "127.0.0.1:0"); err != nil {
		return err
	}
	active, err := f.startPlanner()
	if err != nil {
		return err
	}
	if err := f.timed("Storing the facts of 20 clusters with 1,000,000 pods, until a push reaches each", f.storeFacts, f.push); err != nil {
		return err
	}
	awaitRest := func() error { return b.awaitQuiet(f.nats.Handle().Pid) }
	if err := f.timed("Until history has them too, and all is at rest", awaitRest); err != nil {
		return err
	}
	var standby *rig.Process
	if err := f.timed("A further planner's start", func() (err error) {
		standby, err = f.startPlanner()
		return err
	}); err != nil {
		return err
	}
	if err := errors.Join(
		f.timed("A push, until each cluster has its command", f.push),
		reportMemory("the active planner", active),
	); err != nil {
		return err
	}
	active.Kill()
	defer profile(standby)()
	if err := f.timed("The same from kill -9 of the active planner", f.push); err != nil {
		return err
	}
	return errors.Join(reportMemory("the planner that took over", standby), reportMemory("NATS", f.nats), f.reportDisk())
}

func (f *generatedFleet) timed(what string, steps ...func() error) error {
	began := time.Now()
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
	}
	fmt.Printf("        %s: %.1f s\n", what, time.Since(began).Seconds())
	return nil
}

// await tries check until it passes.
func (f *generatedFleet) await(check func() error) error {
	ctx, cancel := context.WithTimeout(f.ctx, fleetPatience)
	defer cancel()
	for {
		if err := check(); err == nil || !backoff.Sleep(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// startPlanner returns once it is active or stands by.
func (f *generatedFleet) startPlanner() (*rig.Process, error) {
	planner, err := f.launch("serve", "planner", "--nats=nats://"+f.nats.NATS, "--registry-lookups=false")
	if err != nil {
		return nil, err
	}
	return planner, f.await(func() error { return planner.AwaitReady(f.ctx) })
}

func (f *generatedFleet) storeFacts() error {
	beating, stop := context.WithCancel(f.ctx)
	f.stops = append(f.stops, stop)
	for i := range fleetClusters {
		name := fmt.Sprint("cluster-", i)
		user := bus.User{Service: services.Watcher, Cluster: name}
		watcher, err := bus.Connect(bus.Options{URL: "nats://" + f.nats.NATS}, user, slog.Default())
		if err != nil {
			return err
		}
		f.watchers[name], f.stops = watcher, append(f.stops, watcher.Close)
		state := &bus.State{}
		state.Set(bus.Ready)
		go watcher.Heartbeat(beating, name, false, state)
		if err := f.storeCluster(name); err != nil {
			return err
		}
	}
	return nil
}

func (f *generatedFleet) storeCluster(name string) error {
	const podsPerWrite = 5000
	term, err := f.watchers[name].BeginTerm(f.ctx, name, false)
	for first := 0; first < podsPerCluster && err == nil; first += podsPerWrite {
		var events []bus.Event
		for _, fact := range bustest.GeneratePods(name, 10, first, podsPerWrite) {
			events = append(events, bus.Event{Data: fact})
		}
		err = term.Put(f.ctx, events...)
	}
	if err != nil {
		return err
	}
	synced := bustest.SyncedCluster(name)
	synced.Watcher = f.watchers[name].Instance()
	return term.Put(f.ctx, bus.Event{Data: synced})
}

// push stores a push of an image that one Deployment of each cluster runs, and waits until each has its command queued.
func (f *generatedFleet) push() error {
	image := fmt.Sprintf("registry.example.com/shop/service-%d:dev", 10*f.pushes)
	f.pushes++
	push := &pb.Push{Id: image, Image: image, Digest: "sha256:" + strings.Repeat("f", 64), Received: timestamppb.Now()}
	if err := f.watchers["cluster-0"].Put(f.ctx, bus.Event{Data: &pb.Tag{Image: image, Pushes: []*pb.Push{push}}}); err != nil {
		return err
	}
	for name, watcher := range f.watchers {
		if err := f.await(func() error {
			backlogs, err := watcher.Backlogs(f.ctx, name)
			if !slices.ContainsFunc(backlogs, func(backlog bus.Backlog) bool { return backlog.Unfinished >= f.pushes }) {
				return errors.Join(fmt.Errorf("%s has no command for %s", name, image), err)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func reportMemory(of string, process *rig.Process) error {
	peak, err := peakMB(process)
	fmt.Printf("        Peak memory of %s: %d MB\n", of, peak)
	return err
}

func (f *generatedFleet) reportDisk() error {
	megabytes := map[string]float64{}
	err := filepath.WalkDir(f.Dir+"/bus", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			_, inStreams, _ := strings.Cut(path, "/streams/")
			stream, _, _ := strings.Cut(inStreams, "/")
			megabytes[stream] += float64(info.Size()) / 1e6
		}
		return nil // The server may have removed the file meanwhile.
	})
	fmt.Printf("        Disk: %.0f MB for the state, and %.0f MB for history\n", megabytes["SEXTON_STATE"], megabytes["SEXTON_HISTORY"])
	return err
}
