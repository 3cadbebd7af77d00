package tracker_test

import (
	"testing"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/answers"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestACommandOutlivesItsEffectUntilItsWorkerReports(t *testing.T) {
	w := newAdoptable(t, "")
	command := w.Commands()[0]
	w.pod.Controller = w.pool.GetRef()
	w.Put(w.pod)
	w.Expect("adopt pod pool")
	w.Finish(command)
	w.Expect()
	w.Remove(w.pod)
	w.ExpectLedger()
	if w.Cases() != 0 {
		t.Error("the case has outlived its pod")
	}
}

func TestAnEffectThatNeverShowsIsAskedForAgain(t *testing.T) {
	w := newAdoptable(t, "")
	for _, delay := range []time.Duration{5 * time.Second, 10 * time.Second, 20 * time.Second} {
		w.Finish(w.Commands()...)
		w.Pass(delay - time.Millisecond)
		w.Expect()
		w.Pass(time.Millisecond)
		w.Expect("adopt pod pool")
	}
}

func TestAFightSlowsDown(t *testing.T) {
	w := newAdoptable(t, "")
	adoptions := 0
	for range 3600 {
		if commands := w.Commands(); len(commands) > 0 {
			adoptions++
			w.Finish(commands...)
			for _, controller := range []*pb.Ref{w.pool.GetRef(), nil} {
				w.pod.Controller = controller
				w.Put(w.pod)
				w.Settle()
			}
		}
		w.Pass(time.Second)
	}
	if adoptions < 12 || adoptions > 30 || w.Ledger[0] != "adopt pod waiting Contested" {
		t.Errorf("%d adoptions in an hour, and the ledger has %q", adoptions, w.Ledger)
	}
}

func TestADeadLetterStaysUntilItIsAnsweredOrUnwanted(t *testing.T) {
	w := newAdoptable(t, "")
	first := w.Commands()[0]
	w.Answer(first, ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Pass(time.Hour)
	w.Expect()
	w.Answer(first, ledger.Failed, pb.Outcome_RESOLUTION_RETRY)
	dropped := w.Commands()[0]
	w.Drop(dropped)
	w.Pass(time.Hour)
	w.Expect()
	for _, app := range []string{"db", "web"} {
		w.pod.Labels["app"] = app
		w.Put(w.pod)
		w.Settle()
	}
	w.Expect()
	w.Decide(answers.Request{Approve: true, IDs: []string{dropped.GetId()}})
	w.Answer(w.Commands()[0], ledger.Failed, pb.Outcome_RESOLUTION_UNSPECIFIED)
	w.Remove(w.pod)
	w.ExpectLedger("drop pod done Dropped", "adopt pod skipped Dropped", "adopt pod skipped Dropped", "approve pod done Approved",
		"adopt pod skipped NoLongerWanted")
}
