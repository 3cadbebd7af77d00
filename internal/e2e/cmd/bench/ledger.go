package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/services"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// fillLedger stores entries about half as many pods, in 200 namespaces.
func (b *bench) fillLedger(sexton *rig.Process, entries int) error {
	options := bus.Options{URL: "nats://" + sexton.NATS}
	ledger, err := bus.Connect(options, bus.User{Service: services.Planner}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer ledger.Close()
	var batch []bus.Event
	for i := range entries {
		batch = append(batch, bus.Event{Data: sampleEntry(i)})
		if len(batch) < 1000 {
			continue
		}
		if err := ledger.PutAll(b.ctx, batch); err != nil {
			return err
		}
		batch = nil
	}
	return nil
}

// sampleEntry returns the ledger's entry at an index. Each pod has two: one that waits, and one that is done.
func sampleEntry(i int) *pb.Entry {
	pod := i / 2
	return &pb.Entry{
		Id:      fmt.Sprintf("%020x", i),
		Time:    timestamppb.Now(),
		Cluster: "sandbox",
		Rule:    "bench",
		Rules:   []string{"ReapRule/bench"},
		Cause:   fmt.Sprintf("%020x", pod),
		Target: &pb.Ref{
			ApiVersion: "v1",
			Kind:       "Pod",
			Namespace:  fmt.Sprint("team-", pod%200),
			Name:       fmt.Sprint("pod-", pod),
			Uid:        fmt.Sprintf("%036d", pod),
		},
		Action:  "delete",
		Result:  []string{"waiting", "done"}[i%2],
		Reason:  "OldInstance",
		Message: `it is stamped "k3j9", and the current instance is "x0ab"`,
	}
}

func (b *bench) largeLedger() error {
	sexton, err := b.run(b.Cluster.Kubeconfig)
	if err == nil {
		err = b.fillLedger(sexton, 1_000_000)
	}
	if err != nil {
		return err
	}
	command := func(args ...string) func() string {
		return func() string { return sexton.Client(b.ctx, args...).String() }
	}
	search := func(request string) func() string {
		return func() string {
			header := http.Header{"Content-Type": {"application/json"}}
			_, body, err := sexton.Request(b.ctx, http.MethodPost, "/sexton.v1.SextonService/Search", header, request)
			return fmt.Sprint(body, err)
		}
	}
	for _, question := range []struct {
		what, want string
		ask        func() string
	}{
		{"why, of the oldest object", "done OldInstance", command("why", "pod/pod-0", "-n", "team-0")},
		{"why, of an unknown object", "the ledger has nothing", command("why", "pod/none", "-n", "team-0")},
		{"The ledger page", "pod-499999", search("{}")},
		{"The ledger page, for a namespace", "pod-499800", search(`{"namespace": "team-0"}`)},
		{"The ledger page, for the oldest name", `"pod-0"`, search(`{"name": "pod-0"}`)},
		{"The ledger page, for a text that is not there", "before", search(`{"text": "none"}`)},
	} {
		var times []time.Duration
		for range 5 {
			began := time.Now()
			if answer := question.ask(); !strings.Contains(answer, question.want) {
				return fmt.Errorf("%s: %.300s", question.what, answer)
			}
			times = append(times, time.Since(began))
		}
		worst := slices.Max(times)
		report(question.what+", on 1,000,000 entries", "1 s", worst <= time.Second,
			"%s, and %s at worst", rounded(median(times)), rounded(worst))
	}
	return nil
}
