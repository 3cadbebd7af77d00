package server_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/bus/bustest"
	"github.com/sexton-dev/sexton/internal/bus/server"
	"github.com/sexton-dev/sexton/internal/doctor"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// writeUntilRefused stores facts, alone and in batches, and adds those that were acknowledged to a set.
func writeUntilRefused(ctx context.Context, b *bus.Bus, prefix string, acknowledged *sync.Map) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var writers sync.WaitGroup
	for _, size := range []int{1, 2, 40} {
		writers.Go(func() {
			defer cancel()
			for i := 0; ; i++ {
				batch := bustest.Facts(fmt.Sprintf("%s-%d-%d-", prefix, size, i), size)
				writing, stop := context.WithTimeout(ctx, time.Second) // A write that has failed gets no answer.
				err := b.PutAtomically(writing, batch)
				stop()
				if err != nil {
					return
				}
				for _, fact := range batch {
					acknowledged.Store(fact.Data.(*pb.Object).GetRef().GetUid(), true)
				}
			}
		})
	}
	writers.Wait()
}

func expectStored(t *testing.T, b *bus.Bus, acknowledged *sync.Map) {
	t.Helper()
	stored := map[any]bool{}
	bustest.Eventually(t, func() error {
		return bus.Scan(t.Context(), b, bus.Objects("fenced"), func(fact *pb.Object) { stored[fact.GetRef().GetUid()] = true })
	})
	for uid := range acknowledged.Range {
		if !stored[uid] {
			t.Fatalf("%s was acknowledged, and is lost", uid)
		}
	}
}

func TestAfterAFullDiskTheBusWorksAgainAndHasLostNothing(t *testing.T) {
	t.Parallel()
	disk := bustest.NewSmallDisk(t, 32)
	embedded := bustest.StartServer(t, server.Options{DataDir: filepath.Join(disk.Dir, "data"), Listen: "127.0.0.1:0"})
	inside := bustest.Connect(t, bus.Options{Embedded: embedded}, services.Gateway)
	outside := bustest.Connect(t, bus.Options{URL: embedded.Address()}, services.Watcher)
	bustest.Prepare(t, inside)
	var acknowledged sync.Map
	for _, left := range []int64{300 << 10, 0, 70 << 10} {
		disk.Fill(t, left)
		bustest.Eventually(t, func() error {
			writeUntilRefused(t.Context(), outside, fmt.Sprint(time.Now().UnixNano()), &acknowledged)
			if embedded.Trouble() == nil {
				return errors.New("the bus tells of no trouble")
			}
			return nil
		})
		const want = "the disk of the bus's data folder is full"
		bustest.ExpectText(t, embedded.Problem(), want)
		bustest.ExpectText(t, inside.Problem(), want)
		bustest.ExpectText(t, doctor.JudgeBus(inside.Inspect(t.Context())), want)
		if stored, limit := embedded.Storage(); stored/limit < 0.5 {
			t.Errorf("it is said to use %.0f of %.0f bytes", stored, limit)
		}

		disk.Free(t)
		bustest.Eventually(t, func() error {
			if problem := embedded.Problem(); problem != "" {
				return errors.New(problem)
			}
			return errors.Join(inside.TryWrite(t.Context()), outside.TryWrite(t.Context()))
		})
		expectStored(t, inside, &acknowledged)
	}
	putTags(t, inside, "after", 1)
	awaitInHistory(t, inside, "after0")
}

func TestABusThatStartsOnAFullDiskGetsItsRoomOnceThereIsSome(t *testing.T) {
	t.Parallel()
	disk := bustest.NewSmallDisk(t, 32)
	dir := filepath.Join(disk.Dir, "data")
	b, _, stop := open(t, dir)
	putTags(t, b, "before", 1)
	stop()
	disk.Fill(t, 0)
	embedded := bustest.StartServer(t, server.Options{DataDir: dir})
	disk.Free(t)
	b = bustest.Connect(t, bus.Options{Embedded: embedded}, services.Planner)
	for i := range 8 {
		bustest.Eventually(t, func() error { return b.Put(t.Context(), bus.Event{Data: bustest.BulkyFact(i)}) })
	}
	if tag, _, err := bus.Get(t.Context(), b, &pb.Tag{Image: "before0"}); err != nil || tag == nil {
		t.Errorf("the push is lost: %v", err)
	}
}

func TestThreeServersCarryOnAfterTheirDiskWasFull(t *testing.T) {
	t.Parallel()
	disk := bustest.NewSmallDisk(t, 64)
	servers, _, b := startPeers(t, disk.Dir)
	var acknowledged sync.Map
	disk.Fill(t, 500<<10)
	bustest.Eventually(t, func() error {
		writeUntilRefused(t.Context(), b, fmt.Sprint(time.Now().UnixNano()), &acknowledged)
		if !slices.ContainsFunc(servers, func(s *server.Server) bool { return s.Trouble() != nil }) {
			return errors.New("no server tells of a trouble")
		}
		return nil
	})
	disk.Free(t)
	awaitHealthy(t, b, servers...)
	expectStored(t, b, &acknowledged)
}
