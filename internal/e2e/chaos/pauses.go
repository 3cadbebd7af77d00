package chaos

import (
	"context"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/sandbox"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// attemptLimit is how long a worker gives one attempt, from just after it has read the pauses.
const attemptLimit = 20 * time.Second

// pause lasts from its acknowledgement until its resume is first sent.
type pause struct {
	ban
	// rule is empty if it covers every rule. sparesHub is set if it is of the other cluster only.
	rule      string
	sparesHub bool
}

// pauseAndResume pauses everything, the cluster or a rule, and makes work that the pause covers.
func (m *maker) pauseAndResume(choice choices) {
	if m.pausing.isRunning() {
		return
	}
	candidates := []struct {
		rule string
		work scenario
		// untilDue is how long that work waits in any case, so that a shorter pause would test nothing.
		untilDue time.Duration
	}{
		{poolsRule, (*maker).orphans, 0},
		{stacksRule, (*maker).inventory, 0},
		{anchorsRule, (*maker).anchors, 0},
		{instancesRule, (*maker).instances, 0},
		{expiringRule, (*maker).lifetimes, 0},
		{failedRule, (*maker).failedPods, cleanupFor},
		{unusedRule, (*maker).disuse, cleanupFor},
		{stagingRule, (*maker).release, 0},
		{productionRule, (*maker).release, soak},
	}
	chosen := candidates[choice.among(len(candidates))]
	scope := []*pb.Pause{{}, {Cluster: "app"}, {Rule: chosen.rule}}[choice.among(3)]
	length := chosen.untilDue + time.Duration(1+choice.among(3))*time.Second
	p := &pause{rule: scope.GetRule(), sparesHub: scope.GetCluster() != ""}

	m.pausing = m.begin("a pause", func() error {
		p.lift()
		return nil
	})
	m.pausing.then(
		func() error {
			return m.act(ledger.Pause, func(ctx context.Context, client api, reason string) (bool, error) {
				_, err := client.SetPause(ctx, &pb.SetPauseRequest{Scope: scope, Paused: true, Reason: reason})
				return true, err
			})
		},
		do(func() {
			p.from = time.Now()
			m.pauses = append(m.pauses, p)
		}),
		m.work(func(m *maker) {
			chosen.work(m, choice)
			m.push(choice)
		}),
		waitFor(length),
		do(p.lift),
		func() error { return m.resume(scope) },
	)
}

// resume lifts a pause. The ledger need not show that if a call that timed out had lifted the pause already.
func (m *maker) resume(scope *pb.Pause) error {
	return m.act(ledger.Resume, func(ctx context.Context, client api, reason string) (bool, error) {
		response, err := client.SetPause(ctx, &pb.SetPauseRequest{Scope: scope, Reason: reason})
		return len(response.GetLifted()) > 0, err
	})
}

// resumeRestored lifts the pauses that came back from rule status after the bus had lost its data.
func (m *maker) resumeRestored() error {
	if len(m.wipes) == 0 || m.pausing.isRunning() {
		return nil
	}
	status, err := m.status()
	if err != nil || len(status.GetPauses()) == 0 {
		return err
	}
	return m.resume(&pb.Pause{})
}

// examinePauses finds a write under a pause. caused is a time before which no worker can have had it in hand.
//
// A pause does not stop an attempt that has read the pauses already. Work that was made after the acknowledgement cannot
// be in such an attempt, and is allowed nothing. Older work is allowed the attempt's time limit, and the longest
// SIGSTOP so far, which may have come between that read and the start of the limit.
func (r *run) examinePauses(write sandbox.Write, rule string, caused time.Time) error {
	for _, p := range r.pauses {
		coversRule := p.rule == "" || p.rule == rule
		isSpared := p.sparesHub && rule == stagingRule // No other rule writes to the hub.
		if !coversRule || isSpared || !p.covers(write) {
			continue
		}
		if after := write.Time.Sub(p.from); caused.After(p.from) || after > attemptLimit+r.longestFreeze {
			return harmf("written under a pause: a %s of %s, %s after the pause was acknowledged", write.Verb, write.Name, after)
		}
	}
	return nil
}
