package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The marks sexton.dev/mode and sexton.dev/window tighten what rules allow, for the object or the namespace that has them
// and for all that belongs to it. Each is one more restraint besides the rules', so none can loosen another.

// tightening is what one such mark asks for.
type tightening struct {
	annotation.Mark
	// holder names what has the mark.
	holder string
	// mode is set for a mode, window for a window, and problem for a mark that cannot be read.
	mode    rules.Mode
	window  *rules.Window
	problem string
}

func (t tightening) isAboutWindow() bool { return cmp.Or(t.Likely, t.Key) == annotation.Window }

func (t tightening) String() string {
	switch {
	case t.Likely != "":
		return t.holder + " is " + t.Mistake()
	case t.problem != "":
		return fmt.Sprintf("%s is %s %s=%.80q, which cannot be read: %s", t.holder, t.How(), t.Key, t.Value, t.problem)
	case t.window != nil:
		return fmt.Sprintf("%s is %s %s=%q", t.holder, t.How(), t.Key, t.Value)
	default:
		return fmt.Sprintf("%s is %s %s=%s", t.holder, t.How(), t.Key, t.mode)
	}
}

// readTightening reads a mark whose key is Mode or Window, or a misspelling of one. It reports false if that asks for nothing.
func readTightening(holder Marked, mark annotation.Mark) (_ tightening, tightens bool) {
	t := tightening{Mark: mark, holder: holder.Describe()}
	value := strings.TrimSpace(mark.Value)
	switch {
	case mark.Likely != "": // A fact does not have the value of an unknown key.
		t.problem = "its key is misspelt"
		return t, mark.Restrains()
	case value == "" && !mark.Label:
		return t, false
	case t.isAboutWindow():
		var err error
		if t.window, err = rules.ParseWindow(mark.Value); err != nil {
			t.problem = err.Error()
		}
	case strings.EqualFold(value, string(rules.Enforce)):
		return t, false
	case strings.EqualFold(value, string(rules.Approve)):
		t.mode = rules.Approve
	case strings.EqualFold(value, string(rules.DryRun)):
		t.mode = rules.DryRun
	default:
		t.problem = "write Approve or DryRun"
	}
	return t, true
}

// tighteningsOf reads the marks of some objects, any of which may be nil. Of marks that are alike, as on the pods of one
// template, it keeps the first. A label or an unknown key that one of the rules names is no mistake, but the rule's own.
func tighteningsOf(under []*rules.Common, objects ...*pb.Object) (found []tightening) {
	var holders []Marked
	for _, object := range objects {
		holders = append(holders, MarksOf(object)...)
	}
	for _, holder := range holders {
		for _, mark := range holder.Tightening() {
			if slices.ContainsFunc(found, func(other tightening) bool { return other.Mark == mark }) {
				continue
			}
			t, tightens := readTightening(holder, mark)
			isRulesOwn := t.problem != "" && (mark.Label || mark.Likely != "") && isNamed(under, mark.Key)
			if tightens && !isRulesOwn {
				found = append(found, t)
			}
		}
	}
	return found
}

// Around returns the surroundings of an action that is also bound by the marks of some objects, such as its target and
// what that belongs to.
func (s Surroundings) Around(objects ...*pb.Object) Surroundings {
	s.Lineage = slices.Concat(s.Lineage, objects)
	return s
}

// WithoutMarks returns the surroundings of an action that no mark of a mode or a window binds, not even the namespace's.
func (s Surroundings) WithoutMarks() Surroundings {
	s.ignoresMarks = true
	return s
}

// LineageOf returns an object and its ancestors, as far as the view has them.
func LineageOf(cluster *view.Cluster, object *pb.Object) []*pb.Object {
	return append([]*pb.Object{object}, Ancestors(cluster, object)...)
}

// tightenings has the namespace's first, so that a verdict names the widest mark of those that are alike.
func (s Surroundings) tightenings(under []*rules.Common) []tightening {
	if s.ignoresMarks {
		return nil
	}
	return tighteningsOf(under, append([]*pb.Object{s.Namespace}, s.Lineage...)...)
}

// Tightenings describes each mark that tightens the mode or the window here.
func (s Surroundings) Tightenings(under []*rules.Common) (described []string) {
	for _, t := range s.tightenings(under) {
		described = append(described, t.String())
	}
	return described
}

// UnreadableTightenings describes an object's marks of a mode or a window whose values cannot be read.
func UnreadableTightenings(under []*rules.Common, object *pb.Object) (described []string) {
	for _, t := range tighteningsOf(under, object) {
		if t.problem != "" && t.Likely == "" {
			described = append(described, t.String())
		}
	}
	return described
}

// HoldByMarks is the part of Hold that marks of a mode or a window cause.
func (s Surroundings) HoldByMarks(under []*rules.Common) *ledger.Verdict {
	marks := s.tightenings(under)
	hold := s.switchedOffBy(marks)
	if hold == nil && len(windowsOf(nil, marks)) > 0 {
		hold = s.closedWindow(windowsOf(under, marks))
	}
	return hold
}

// switchedOffBy names a mark that asks for a dry run, or that cannot be read and so may ask for anything. Otherwise it is nil.
func (s Surroundings) switchedOffBy(marks []tightening) *ledger.Verdict {
	for _, t := range marks {
		if t.mode == rules.DryRun {
			return ledger.Say(ledger.DryRun, ledger.DryRunMode, "%s", t)
		}
	}
	for _, t := range marks {
		// What waits for no window does not wait for one that is mistaken either.
		if t.problem != "" && (!t.isAboutWindow() || !s.Now.IsZero()) {
			return ledger.Say(ledger.Held, ledger.InvalidAnnotation, "%s; that holds until it is mended or removed", t)
		}
	}
	return nil
}

// ApprovalByMarks says which mark asks before each action, or returns nil.
func (s Surroundings) ApprovalByMarks(under []*rules.Common) *ledger.Verdict {
	for _, t := range s.tightenings(under) {
		if t.mode == rules.Approve {
			return ledger.Say(ledger.Held, ledger.AwaitingApproval, "%s, so it waits for `sexton approve`", t)
		}
	}
	return nil
}

// NextWindowChange returns when a mark's window may next open or close, on the cluster's clock, or the zero time. The agenda
// follows the rules' windows, and a case that a mark's bears on has to ask for a decision then.
func (s Surroundings) NextWindowChange(under []*rules.Common) (next time.Time) {
	if s.Now.IsZero() {
		return next
	}
	for _, window := range windowsOf(nil, s.tightenings(under)) {
		if _, until := window.At(s.Now); !until.IsZero() && (next.IsZero() || until.Before(next)) {
			next = until
		}
	}
	return next
}

// IsByMark reports whether a verdict names a mark of a mode or a window as what holds an action back.
func IsByMark(verdict *ledger.Verdict) bool {
	reasons := []string{ledger.DryRunMode, ledger.AwaitingApproval, ledger.OutsideWindow, ledger.InvalidAnnotation}
	namesMark := strings.Contains(verdict.Message, annotation.Mode) || strings.Contains(verdict.Message, annotation.Window)
	return namesMark && verdict.Result != ledger.Skipped && slices.Contains(reasons, verdict.Reason)
}

// TightenedContent says how an object that would go along with a target asks not to go now, or not unasked. Otherwise it
// returns nil. A target that asks for an approval itself has that for what it takes along too.
func TightenedContent(under []*rules.Common, target, object *pb.Object, now time.Time) *ledger.Verdict {
	if object == nil || object.GetDeleting() {
		return nil
	}
	place := Surroundings{Now: now}.Around(WithoutCopies(object))
	if hold := place.HoldByMarks(under); hold != nil {
		return hold
	}
	ask := place.ApprovalByMarks(under)
	if ask == nil || (Surroundings{}).Around(target).ApprovalByMarks(under) != nil {
		return nil
	}
	return ask
}
