package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/pauses"
	"github.com/sexton-dev/sexton/internal/model/rules"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// KubeSystem is the namespace whose annotation pauses a cluster.
const KubeSystem = "kube-system"

// Surroundings is what bears on every action in a namespace. The planner fills it from its view, and the gate from
// live reads, so both come to the same verdicts.
type Surroundings struct {
	Cluster      string
	OwnNamespace string
	DryRun       bool
	Controls     *pb.Controls
	KubeSystem   *pb.Object
	// Namespace is nil for what is inside none.
	Namespace *pb.Object
	// Lineage holds the objects whose marks of a mode or a window bind the action, besides the namespace's. See Around.
	Lineage []*pb.Object
	// ignoresMarks is set by WithoutMarks.
	ignoresMarks bool
	// Compat lists the tools whose annotations are obeyed.
	Compat []string
	// Now is what windows go by, on the cluster's clock. With the zero time they hold nothing back.
	Now time.Time
}

// Hold says why nothing may be written under these rules at present, or returns nil. The strictest rule or mark wins.
func (s Surroundings) Hold(under []*rules.Common) *ledger.Verdict {
	var keys []string
	for _, rule := range under {
		if rule.Suspend {
			return ledger.Say(ledger.Held, ledger.RuleSuspended, "%s is suspended", rule.Key)
		}
		keys = append(keys, rule.Key)
	}
	if s.DryRun {
		return ledger.Say(ledger.DryRun, ledger.DryRunMode, "Sexton runs with --dry-run")
	}
	for _, rule := range under {
		if rule.Mode == rules.DryRun {
			return ledger.Say(ledger.DryRun, ledger.DryRunMode, "%s is in DryRun mode", rule.Key)
		}
	}
	marks := s.tightenings(under)
	return cmp.Or(s.switchedOffBy(marks), s.Pause(keys), s.closedWindow(windowsOf(under, marks)))
}

// HoldOn is Hold for a command. One that an operator has asked for is held only by --dry-run, and by a hold on the store.
func (s Surroundings) HoldOn(under []*rules.Common, isRequested, ignoresWindows bool) *ledger.Verdict {
	if isRequested {
		return Surroundings{DryRun: s.DryRun, Controls: &pb.Controls{Pauses: pauses.Holds(s.Controls.GetPauses())}}.Hold(nil)
	}
	if ignoresWindows {
		s.Now = time.Time{}
	}
	return s.Hold(under)
}

// windowSearch is how many openings are tried for one at which several windows are open.
const windowSearch = 100

// namedWindow is a window, and whose it is.
type namedWindow struct {
	*rules.Window
	name string
}

func windowsOf(under []*rules.Common, marks []tightening) (windows []namedWindow) {
	for _, rule := range under {
		if rule.Window != nil {
			windows = append(windows, namedWindow{rule.Window, rule.Key})
		}
	}
	for _, t := range marks {
		if t.window != nil {
			windows = append(windows, namedWindow{t.window, t.holder + " (" + t.Key + ")"})
		}
	}
	return windows
}

// closedWindow says when some windows are next all open, or returns nil if they are now.
func (s Surroundings) closedWindow(windows []namedWindow) *ledger.Verdict {
	if s.Now.IsZero() {
		return nil
	}
	var waitedFor []string
	opens := s.Now
	for range windowSearch {
		next, closed, unreadable := nextOpening(windows, opens)
		if unreadable != nil {
			return unreadable
		}
		waitedFor = append(waitedFor, closed...)
		if len(waitedFor) == 0 {
			return nil
		}
		if next.Equal(opens) {
			return ledger.Say(ledger.Waiting, ledger.OutsideWindow,
				"the window of %s opens at %s", joinKeys(waitedFor), next.Format(time.RFC3339))
		}
		opens = next
	}
	return ledger.Say(ledger.Held, ledger.OutsideWindow,
		"the windows of %s are not open together in the foreseeable future", joinKeys(waitedFor))
}

// nextOpening moves a time forward to the next opening of each window that is closed, one after another. It returns
// the names of those too. By then an earlier one may have closed again.
func nextOpening(windows []namedWindow, from time.Time) (next time.Time, closed []string, unreadable *ledger.Verdict) {
	next = from
	for _, window := range windows {
		open, until := window.At(next)
		if until.IsZero() {
			return next, nil, ledger.Say(ledger.Held, ledger.OutsideWindow,
				"the window of %s cannot be read, so it stays closed", window.name)
		}
		if !open {
			next = until
			closed = append(closed, window.name)
		}
	}
	return next, closed, nil
}

// joinKeys names each of some rules or marks once, in order.
func joinKeys(keys []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), " and ")
}
