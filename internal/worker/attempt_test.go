package worker

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestACommandThatThisReleaseDoesNotKnowIsADeadLetterAtOnce(t *testing.T) {
	for name, command := range map[string]*pb.Command{
		"an unknown job":    {CaseKey: &pb.CaseKey{Job: "defragment"}, Action: ledger.Delete, Persists: true},
		"an unknown action": {CaseKey: &pb.CaseKey{Job: jobs.All[0].Name}, Action: "defragment", Persists: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := &Worker{
				Config: Config{MaxAttempts: 5},
				Cluster: clusterAt(t, func(_ http.ResponseWriter, r *http.Request) {
					t.Errorf("the API server was asked for %s", r.URL)
				}),
				Handler: func(context.Context, Attempt) Result {
					t.Error("the handler was run")
					return Done(&ledger.Verdict{Result: ledger.Done})
				},
				Log: slog.New(slog.DiscardHandler),
			}
			attempt := Attempt{Command: command}
			result := w.runHandler(t.Context(), gate.New(w.Cluster, false), attempt, gate.Request{Command: command})
			outcome := w.nextOutcome(t.Context(), attempt, nil, result)
			if !ledger.Dead(outcome) || !ledger.Final(outcome) {
				t.Errorf("the outcome is %v, want a dead letter that is not tried again", outcome)
			}
			entry := outcome.GetEntry()
			if entry.GetReason() != ledger.Internal || !strings.Contains(entry.GetMessage(), gate.ErrUnknownCommand.Error()) {
				t.Errorf("the entry is %v, want it to say that the command is unknown", entry)
			}
		})
	}
}
