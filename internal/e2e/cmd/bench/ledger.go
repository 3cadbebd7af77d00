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
	ledger, err := bus.Connect(bus.Options{URL: "nats://" + sexton.NATS}, bus.User{Service: services.Planner}, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer ledger.Close()
	var batch []bus.Event
	for i := 0; i < entries && err == nil; i++ {
		batch = append(batch, bus.Event{Data: &pb.Entry{
			Id: fmt.Sprintf("%020x", i), Time: timestamppb.Now(), Cluster: "sandbox", Rule: "bench", Rules: []string{"ReapRule/bench"}, Cause: fmt.Sprintf("%020x", i/2),
			Target: &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: fmt.Sprint("team-", i/2%200), Name: fmt.Sprint("pod-", i/2), Uid: fmt.Sprintf("%036d", i/2)},
			Action: "delete", Result: []string{"waiting", "done"}[i%2], Reason: "OldInstance", Message: `it is stamped "k3j9", and the current instance is "x0ab"`,
		}})
		if len(batch) == 1000 {
			err, batch = ledger.PutAll(b.ctx, batch), nil
		}
	}
	return err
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
			_, body, err := sexton.Request(b.ctx, http.MethodPost, "/sexton.v1.SextonService/Search", http.Header{"Content-Type": {"application/json"}}, request)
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
		report(question.what+", on 1,000,000 entries", "1 s", slices.Max(times) <= time.Second, "%s, and %s at worst", rounded(median(times)), rounded(slices.Max(times)))
	}
	return nil
}
