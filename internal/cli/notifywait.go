package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/sexton-dev/sexton/internal/image/pushes"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/support/backoff"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const (
	pollEvery = 200 * time.Millisecond
	// noMatchDelay lets the watcher catch up with a workload that was applied just before the push.
	noMatchDelay = 1500 * time.Millisecond
	// unknownDelay lets a new cluster's watcher start, before its name is called a typo. It also lets the registry
	// confirm a push that seemed late.
	unknownDelay = 5 * time.Second
)

// followedPush is one push that notify waits for.
type followedPush struct {
	pushes.Accepted
	began time.Time
	// suffix tells the lines of several pushes apart.
	suffix string
	// shown holds what was last printed, by workload. The empty key is for the push as a whole.
	shown map[string]string
	// listed is set once any workload has been shown.
	listed bool
	// waitingFor is what a timeout would report.
	waitingFor string
}

// await follows pushes until each has its verdicts. It rides out a restart of any part of Sexton.
func (n *notifier) await(ctx context.Context, accepted []pushes.Accepted) error {
	var (
		open     []*followedPush
		failures []string
	)
	for _, push := range accepted {
		following := &followedPush{Accepted: push, began: time.Now(), shown: map[string]string{}, waitingFor: "an answer"}
		open = append(open, following)
		if len(accepted) > 1 {
			following.suffix = ", for " + path.Base(push.Image)
		}
	}
	for {
		open = slices.DeleteFunc(open, func(push *followedPush) bool {
			over, err := n.poll(ctx, push)
			if err != nil {
				failures = append(failures, fmt.Sprintf("%s: %v", push.Image, err))
			}
			return over
		})
		if len(open) == 0 || !backoff.Sleep(ctx, pollEvery) {
			break
		}
	}
	ended := "interrupted"
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		ended = "timed out after " + n.timeout.String()
	}
	for _, push := range open {
		failures = append(failures, fmt.Sprintf("%s: %s, waiting for %s", push.Image, ended, push.waitingFor))
	}
	if len(failures) > 0 {
		return errors.New(strings.Join(failures, "; "))
	}
	return nil
}

// poll asks once how far a push has come, prints what is new, and reports whether the wait for it is over.
func (n *notifier) poll(ctx context.Context, push *followedPush) (over bool, failure error) {
	progress, err := n.api.Progress(ctx, &pb.ProgressRequest{Image: push.Image, PushId: push.ID, Cluster: n.cluster})
	if err != nil {
		return n.judgeError(ctx, push, err)
	}
	n.show(push, progress)
	return n.judgeProgress(push, progress)
}

// judgeError ends the wait only for an error that will not pass. Any other may come of a restart.
func (n *notifier) judgeError(ctx context.Context, push *followedPush, err error) (over bool, failure error) {
	overdue := time.Since(push.began) > min(unknownDelay, n.timeout/2)
	switch code := connect.CodeOf(err); {
	case ctx.Err() != nil || code == connect.CodeDeadlineExceeded:
		return false, nil
	case code == connect.CodeNotFound && push.Late:
		if !overdue {
			return false, nil
		}
		return true, errors.New("the push was ignored as late; if the tag has this image, set this machine's clock or pass --force")
	case code == connect.CodeNotFound && overdue, code == connect.CodeUnauthenticated, code == connect.CodePermissionDenied:
		return true, n.explain(err)
	default:
		n.showObstacle(push, fmt.Sprintf("Sexton (%v)", n.explain(err)))
		return false, nil
	}
}

// judgeProgress ends the wait once every workload has its verdict, or it is clear that none matches.
func (n *notifier) judgeProgress(push *followedPush, progress *pb.ProgressResponse) (over bool, failure error) {
	total := progress.GetReady() + progress.GetPending() + progress.GetFailed()
	switch {
	case len(progress.GetUnknown()) > 0:
		n.showObstacle(push, strings.Join(progress.GetUnknown(), ", "))
		return false, nil
	case progress.GetPending() > 0:
		push.waitingFor = firstIn(progress, pushes.Pending, progress.GetPending())
		return false, nil
	case progress.GetFailed() > 0:
		return true, fmt.Errorf("%d of %s not refreshed: %s",
			progress.GetFailed(), plural(total, "workload"), firstIn(progress, pushes.Failed, progress.GetFailed()))
	case total > 0:
		n.line("%s: %s ready", push.Image, plural(total, "workload"))
		return true, nil
	case time.Since(push.began) < min(noMatchDelay, n.timeout/2):
		return false, nil
	case n.allowNoMatch:
		n.line("%s: no workload matched", push.Image)
		return true, nil
	case len(progress.GetWorkloads()) > 0:
		return true, fmt.Errorf("no workload matched: %s", firstIn(progress, pushes.Ignored, int32(len(progress.GetWorkloads()))))
	case push.listed:
		return true, errors.New("no workload matched: those that used this image are gone, or have left it")
	default:
		return true, errors.New("no workload matched: none uses this image and tag")
	}
}

// showObstacle says what the push as a whole waits for, unless that was said last.
func (n *notifier) showObstacle(push *followedPush, obstacle string) {
	push.waitingFor = obstacle
	if push.shown[""] != obstacle {
		push.shown[""] = obstacle
		n.line("  waiting for %s", obstacle)
	}
}

// show prints a line for each workload whose state has changed.
func (n *notifier) show(push *followedPush, progress *pb.ProgressResponse) {
	for _, workload := range progress.GetWorkloads() {
		key := workload.GetCluster() + "/" + workload.GetWorkload().GetUid()
		label := workload.GetState()
		if label == pushes.Failed {
			label = workload.GetResult() // The ledger's word is more exact: skipped, held, dryRun or failed.
		}
		state := fmt.Sprintf("%-7s  %s%s: %s: %s", label, nameIn(workload), push.suffix, workload.GetReason(), workload.GetMessage())
		if push.shown[key] != state {
			push.shown[key] = state
			push.listed = true
			n.object(workload)
			n.line("  %s", state)
		}
	}
}

func nameIn(workload *pb.WorkloadProgress) string {
	return ledger.Describe(workload.GetWorkload()) + " in " + workload.GetCluster()
}

// firstIn describes the first of the count workloads in a state.
func firstIn(progress *pb.ProgressResponse, state string, count int32) string {
	i := slices.IndexFunc(progress.GetWorkloads(), func(workload *pb.WorkloadProgress) bool { return workload.GetState() == state })
	if i < 0 {
		return plural(count, "workload")
	}
	workload := progress.GetWorkloads()[i]
	text := fmt.Sprintf("%s (%s: %s)", nameIn(workload), workload.GetReason(), workload.GetMessage())
	if count > 1 {
		text += fmt.Sprintf(" and %d more", count-1)
	}
	return text
}
