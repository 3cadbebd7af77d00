package chaos

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// OldStore is the fault in which a backup is taken while work goes on, and replaces the bus's data a few seconds later.
const OldStore = "an old backup restored"

// HoldsLifted is the move of an operator who has seen the hold after a restore, and has resumed.
const HoldsLifted = "holds lifted after a restore"

// oldStore is a backup, and some of what it must hold.
type oldStore struct {
	file     string
	taken    time.Time
	entries  []*pb.Entry
	rejected []*subject
}

// backUp takes a backup, which the end of the fault puts back.
func (r *run) backUp(ctx context.Context, f *fault) error {
	old := &oldStore{file: filepath.Join(r.Dir, "backup.zip"), taken: time.Now()}
	if r.gateway() != nil {
		old.entries, _ = r.readLedger(ctx) // After an error, the judge demands only the entries that were read.
	}
	r.mu.Lock()
	for _, s := range r.subjects {
		if s.answered && s.ban.violation == wasRejected {
			old.rejected = append(old.rejected, s)
		}
	}
	r.mu.Unlock()
	f.where = ""
	f.length += 3 * time.Second
	f.end = func() error { return r.putBack(ctx, old) }
	return r.runAsPlanner(ctx, "backup", old.file)
}

// runAsPlanner repeats a command until it succeeds, since NATS may be electing its leaders.
func (r *run) runAsPlanner(ctx context.Context, args ...string) error {
	args = append(args, "--nats", r.nats.URL(), "--nats-user", "planner", "--nats-password", rig.NATSPassword)
	return rig.Eventually(ctx, func() error {
		if output := r.Rig.Binary.Run(ctx, nil, args...); output.Status != 0 {
			r.say("sexton %s: %s", args[0], output)
			return fmt.Errorf("sexton %s: %s", args[0], output)
		}
		return nil
	})
}

// putBack replaces the bus's data with a backup. It stops only the planners, which would fill the empty bus. The other
// services have to notice by themselves.
func (r *run) putBack(ctx context.Context, old *oldStore) error {
	planners := r.servicesNamed("planner")
	for _, planner := range planners {
		planner.Kill()
	}
	r.nats.Kill()
	if err := r.nats.Wipe(); err != nil {
		return err
	}
	if err := r.nats.Start(ctx); err != nil {
		return err
	}
	if err := r.runAsPlanner(ctx, "restore", old.file); err != nil {
		return err
	}
	if err := r.allowForRestore(ctx, old); err != nil {
		return err
	}
	r.newMaker(ctx).liftHold(old)
	return r.restartAll(ctx, planners)
}

// allowForRestore is allowForWipe, which also repeats the lost pushes, except that the rejections in the backup still bind.
func (r *run) allowForRestore(ctx context.Context, old *oldStore) error {
	stillRejected := slices.DeleteFunc(old.rejected, func(s *subject) bool { return !s.ban.until.IsZero() })
	r.allowForLostPushes(old.taken)
	err := errors.Join(r.allowForDoubtfulPods(ctx, old.taken), r.allowForWipe(ctx))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range stillRejected {
		s.ban.until = time.Time{}
		s.optional = false
	}
	return err
}

// allowForLostPushes takes a push for overtaken if the backup may lack the next one. A refresh that the backup has as
// unfinished then finds its pods on a build that the store has never heard of.
func (r *run) allowForLostPushes(taken time.Time) {
	for _, a := range r.apps {
		for i := 1; i < len(a.rounds); i++ {
			if a.rounds[i].began.After(taken) {
				r.overtaken = append(r.overtaken, a.rounds[i-1].ids...)
			}
		}
	}
}

// allowForDoubtfulPods allows a pod to be replaced again if it was made in the same second as an edit that the backup may
// lack. Kubernetes dates both in whole seconds, and an eviction leaves no stamp, so Sexton must assume that the pod came first.
func (r *run) allowForDoubtfulPods(ctx context.Context, taken time.Time) error {
	for _, a := range r.apps {
		isReloadedByEviction := a.source != nil && a.Refresh == "evict"
		if !isReloadedByEviction || a.edited.Before(taken.Add(-time.Second)) {
			continue
		}
		var pods []corev1.Pod
		err := rig.Eventually(ctx, func() (err error) {
			pods, err = a.Pods(ctx, r.Cluster.Client)
			return err
		})
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if pod.CreationTimestamp.Time.Equal(a.edited.Truncate(time.Second)) {
				a.lastRound().doubtful++

			}
		}
	}
	return nil
}

// liftHold demands the hold and the backup's ledger, makes work that the hold must keep back, and resumes.
func (m *maker) liftHold(old *oldStore) {
	hold := &pause{ban: *newBan("")}
	m.pauses = append(m.pauses, hold)
	m.pausing = m.begin("the hold after a restore", func() error {
		hold.lift()
		return nil
	})
	m.pausing.then(
		m.work(func(m *maker) { m.instances(0) }),
		m.checkHeld,
		func() error { return m.checkLedgerHas(old.entries) },
		waitFor(3*time.Second),
		do(hold.lift),
		func() error { return m.resume(&pb.Pause{}) },
		m.tally(HoldsLifted),
	)
}

func (m *maker) checkHeld() error {
	status, err := m.status()
	isHold := func(pause *pb.Pause) bool { return pause.GetReason() == ledger.StoreRestored }
	if err == nil && !slices.ContainsFunc(status.GetPauses(), isHold) {
		return errors.New("the status shows no hold")
	}
	return err
}

func (m *maker) checkLedgerHas(earlier []*pb.Entry) error {
	if m.gateway() == nil {
		return errors.New("no gateway answers")
	}
	entries, err := m.readLedger(m.ctx)
	if err != nil {
		return err
	}
	ids := map[string]bool{}
	for _, entry := range entries {
		ids[entry.GetId()] = true
	}
	for _, entry := range earlier {
		if !ids[entry.GetId()] {
			return fmt.Errorf("the restored ledger lacks an entry from before the backup: %s", entry.GetMessage())
		}
	}
	return nil
}
