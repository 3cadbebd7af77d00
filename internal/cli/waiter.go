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
	"github.com/spf13/pflag"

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
	// absenceDelay lets a workload come back that is known only by its pods, and is between two of them.
	absenceDelay = 5 * time.Second
)

// waiter does the waiting and the printing of `sexton wait` and `sexton notify --wait`.
type waiter struct {
	*client
	namespaces   []string
	timeout      time.Duration
	allowNoMatch bool
	// byTag is set if it waits for a tag, whoever brings it, and not for Sexton's verdicts on a push.
	byTag bool
}

func (w *waiter) waitVars(flags *pflag.FlagSet, namespaceUsage string) {
	DurationVar(flags, &w.timeout, "timeout", "10m", "how long to wait")
	flags.StringArrayVarP(&w.namespaces, "namespace", "n", nil, namespaceUsage+" (may be repeated)")
	// A variable that was set for another command must not leave workloads out of a pipeline's gate.
	flags.Lookup("namespace").Annotations = map[string][]string{notFromEnvironment: {}}
}

func (w *waiter) checkNamespaces() error {
	if err := pushes.CheckNamespaces(w.namespaces); err != nil {
		return Usagef("%w", err)
	}
	return nil
}

// followedImage is one push or tag that is waited for.
type followedImage struct {
	name string
	ask  func(context.Context) (*pb.ProgressResponse, error)
	// isLate is set for a push that the gateway has ignored for its date.
	isLate bool

	began time.Time
	// suffix tells the lines of several images apart.
	suffix string
	// shown holds what was last printed, by workload. The empty key is for the image as a whole.
	shown map[string]string
	// answered is set once there has been any answer, and listed once any workload has been shown.
	answered, listed bool
	// counted is how many workloads counted in the last answer, and shrank is when that last fell.
	counted int32
	shrank  time.Time
	// waitingFor is what a timeout would report.
	waitingFor string
}

// await follows images until each has its verdicts. It rides out a restart of any part of Sexton.
func (w *waiter) await(ctx context.Context, open []*followedImage) error {
	var failures []string
	for _, image := range open {
		image.began, image.shown, image.waitingFor = time.Now(), map[string]string{}, "an answer"
		if len(open) > 1 {
			image.suffix = ", for " + path.Base(image.name)
		}
	}
	for {
		open = slices.DeleteFunc(open, func(image *followedImage) bool {
			over, err := w.poll(ctx, image)
			if err != nil {
				failures = append(failures, fmt.Sprintf("%s: %v", image.name, err))
			}
			return over
		})
		if w.byTag && len(failures) > 0 {
			open = nil
		}
		if len(open) == 0 || !backoff.Sleep(ctx, pollEvery) {
			break
		}
	}
	for _, image := range open {
		failures = append(failures, fmt.Sprintf("%s: %s, waiting for %s", image.name, w.whyEnded(ctx), image.waitingFor))
	}
	if len(failures) > 0 {
		return errors.New(strings.Join(failures, "; "))
	}
	return nil
}

func (w *waiter) whyEnded(ctx context.Context) string {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "timed out after " + w.timeout.String()
	}
	return "interrupted"
}

// poll asks once how far an image has come, prints what is new, and reports whether the wait for it is over.
func (w *waiter) poll(ctx context.Context, image *followedImage) (over bool, failure error) {
	progress, err := image.ask(ctx)
	if err != nil {
		return w.judgeError(ctx, image, err)
	}
	if !slices.Equal(progress.GetOnlyNamespaces(), w.namespaces) {
		return true, errors.New("the gateway is of an earlier release, which ignores -n; upgrade it, or leave -n out")
	}
	counted := progress.GetReady() + progress.GetPending() + progress.GetFailed()
	if counted < image.counted {
		image.shrank = time.Now()
	}
	image.answered, image.counted = true, counted
	w.show(image, progress)
	return w.judgeProgress(image, progress)
}

// judgeError ends the wait only for an error that will not pass. Any other may come of a restart.
func (w *waiter) judgeError(ctx context.Context, image *followedImage, err error) (over bool, failure error) {
	overdue := time.Since(image.began) > min(unknownDelay, w.timeout/2)
	switch code := connect.CodeOf(err); {
	case ctx.Err() != nil || code == connect.CodeDeadlineExceeded:
		return false, nil
	case code == connect.CodeNotFound && image.isLate:
		if !overdue {
			return false, nil
		}
		return true, errors.New("the push was ignored as late; if the tag has this image, set this machine's clock or pass --force")
	case code == connect.CodeNotFound && overdue, code == connect.CodeUnauthenticated, code == connect.CodePermissionDenied:
		return true, w.explain(err)
	case code == connect.CodeUnimplemented && w.byTag && !image.answered && overdue:
		// A proxy may give the same answer while the gateway restarts.
		return true, w.explain(err)
	default:
		w.showObstacle(image, fmt.Sprintf("Sexton (%v)", w.explain(err)))
		return false, nil
	}
}

// judgeProgress ends the wait once every workload has its verdict, or it is clear that none matches. A wait for a tag ends
// with the first failure, since the other workloads may never be given that tag.
func (w *waiter) judgeProgress(image *followedImage, progress *pb.ProgressResponse) (over bool, failure error) {
	failed, workloads := progress.GetFailed(), plural(image.counted, "workload")
	switch {
	case w.byTag && failed > 0:
		return true, fmt.Errorf("%d of %s failed: %s", failed, workloads, firstIn(progress, pushes.Failed, failed))
	case len(progress.GetUnknown()) > 0:
		w.showObstacle(image, strings.Join(progress.GetUnknown(), ", "))
		return false, nil
	case progress.GetPending() > 0:
		image.waitingFor = firstIn(progress, pushes.Pending, progress.GetPending())
		return false, nil
	case failed > 0:
		return true, fmt.Errorf("%d of %s not refreshed: %s", failed, workloads, firstIn(progress, pushes.Failed, failed))
	case w.byTag && time.Since(image.shrank) < absenceDelay:
		w.showObstacle(image, "a workload that has gone, in case it is only between pods")
		return false, nil
	case image.counted == 0:
		return w.judgeNoMatch(image, progress)
	}
	for _, namespace := range progress.GetUnmatchedNamespaces() {
		w.warn("%s: no workload matched in namespace %s", image.name, namespace)
	}
	w.line("%s: %s ready", image.name, workloads)
	return true, nil
}

// judgeNoMatch is for an answer in which no workload counts.
func (w *waiter) judgeNoMatch(image *followedImage, progress *pb.ProgressResponse) (over bool, failure error) {
	ignored := progress.GetWorkloads()
	// One at zero replicas counts as soon as its template has the tag.
	mayYetCount := slices.IndexFunc(ignored, func(workload *pb.WorkloadProgress) bool { return workload.GetResult() == ledger.Waiting })
	where := ""
	if len(w.namespaces) > 0 {
		where = " in namespace " + strings.Join(w.namespaces, " or ")
	}
	switch {
	case w.byTag && mayYetCount >= 0:
		image.waitingFor = describeProgress(ignored[mayYetCount])
		return false, nil
	case time.Since(image.began) < min(noMatchDelay, w.timeout/2):
		return false, nil
	case w.allowNoMatch:
		w.line("%s: no workload matched%s", image.name, where)
		return true, nil
	case len(ignored) > 0:
		return true, fmt.Errorf("no workload matched: %s", firstIn(progress, pushes.Ignored, int32(len(ignored))))
	case image.listed:
		return true, errors.New("no workload matched: those that used this image are gone, or have left it")
	case w.byTag:
		return true, fmt.Errorf("no workload matched: none%s uses this repository", where)
	default:
		return true, fmt.Errorf("no workload matched: none%s uses this image and tag", where)
	}
}

// showObstacle says what the image as a whole waits for, unless that was said last.
func (w *waiter) showObstacle(image *followedImage, obstacle string) {
	image.waitingFor = obstacle
	if image.shown[""] != obstacle {
		image.shown[""] = obstacle
		w.line("  waiting for %s", obstacle)
	}
}

// show prints a line for each workload whose state has changed.
func (w *waiter) show(image *followedImage, progress *pb.ProgressResponse) {
	for _, workload := range progress.GetWorkloads() {
		key := workload.GetCluster() + "/" + workload.GetWorkload().GetUid()
		label := workload.GetState()
		if label == pushes.Failed {
			label = workload.GetResult() // The ledger's word is more exact: skipped, held, dryRun or failed.
		}
		state := fmt.Sprintf("%-7s  %s%s: %s: %s", label, nameIn(workload), image.suffix, workload.GetReason(), workload.GetMessage())
		if image.shown[key] != state {
			image.shown[key] = state
			image.listed = true
			w.object(workload)
			w.line("  %s", state)
		}
	}
}

func nameIn(workload *pb.WorkloadProgress) string {
	return ledger.Describe(workload.GetWorkload()) + " in " + workload.GetCluster()
}

func describeProgress(workload *pb.WorkloadProgress) string {
	return fmt.Sprintf("%s (%s: %s)", nameIn(workload), workload.GetReason(), workload.GetMessage())
}

// firstIn describes the first of the count workloads in a state.
func firstIn(progress *pb.ProgressResponse, state string, count int32) string {
	i := slices.IndexFunc(progress.GetWorkloads(), func(workload *pb.WorkloadProgress) bool { return workload.GetState() == state })
	if i < 0 {
		return plural(count, "workload")
	}
	text := describeProgress(progress.GetWorkloads()[i])
	if count > 1 {
		text += fmt.Sprintf(" and %d more", count-1)
	}
	return text
}
