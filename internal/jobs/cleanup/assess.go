package cleanup

import (
	"cmp"
	"fmt"
	"iter"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// index finds objects by the keys of package usage. The planner's is its view, and the deleter's is made of live lists.
type index interface {
	Referrers(key string) iter.Seq[*pb.Object]
	SelectedBy(namespace string, selector labels.Selector) iter.Seq[*pb.Object]
}

// Assess implements deletion.Rule. It is judge with what only the view knows.
func (r *Rule) Assess(cluster *view.Cluster, object *pb.Object) *deletion.Assessment {
	assessment := r.judge(cluster, object)
	if assessment == nil || r.Unused && readingRule(cluster, object) != "" {
		return nil
	}
	if assessment.CallsForDelete() {
		assessment.LastBreak = r.lastBreak(cluster, object)
		assessment.Spared = r.sparedIn(cluster, object, nil)
	}
	return assessment
}

// judge returns why an object is to be deleted, or why it is kept although the rule may hold of it. It returns nil if the
// rule does not hold.
func (r *Rule) judge(others index, object *pb.Object) *deletion.Assessment {
	condition := r.conditionOf(object)
	switch {
	case condition == nil || r.Unused && isInUse(others, object):
		return nil
	case condition.GetProblem() != "":
		return deletion.Keep(ledger.Say(ledger.Skipped, ledger.ExpressionFailed, "it is kept, since %s", condition.GetProblem()))
	case object.GetGitops() != "":
		return deletion.Keep(ledger.Say(ledger.Skipped, ledger.GitOpsManaged,
			"it is kept, since %s would make it again", object.GetGitops()))
	}
	if forever := policy.ForeverForJanitor(object); forever != nil {
		return deletion.Keep(forever)
	}

	// The basis leaves out the rule's other fields, so that going from DryRun to Enforce does not start `for` again.
	basis := []string{r.conditions[kinds.KeyOf(object.GetRef())].Key, fmt.Sprint(r.Unused)}
	assessment := &deletion.Assessment{Verdict: ledger.Say(ledger.Done, ledger.CleanedUp, "%s", r.describe(object.GetRef()))}
	if r.Idle {
		workloads := workloadsIn(others, object.GetRef().GetName())
		basis = append(basis, workloads.id)
		assessment.NotBefore = workloads.lastEdit.Add(r.For)
	}
	if since := condition.GetTime(); since != nil {
		basis = append(basis, since.AsTime().Format(time.RFC3339Nano))
		r.countFrom(since.AsTime(), assessment)
	}
	assessment.Basis = ledger.ID(basis...)
	return assessment
}

// OutlastsNamespace implements policy.ContentsCheck. What Argo CD or Flux tracks must not go unasked with its Namespace.
func (*Rule) OutlastsNamespace(object, _ *pb.Object, _ time.Time) *ledger.Verdict {
	if object.GetGitops() == "" || object.GetDeleting() {
		return nil
	}
	return ledger.Say(ledger.Skipped, ledger.GitOpsManaged, "%s tracks %s", object.GetGitops(), ledger.Describe(object.GetRef()))
}

// conditionOf returns the result of the rule's expressions for an object. It is nil if they are false.
func (r *Rule) conditionOf(object *pb.Object) *pb.Field {
	field, hasExpressions := r.conditions[kinds.KeyOf(object.GetRef())]
	if !hasExpressions {
		return &pb.Field{Holds: true}
	}
	return object.GetFields()[field.Key]
}

// untilDue returns how long after its `since` an object is due. An idle Namespace has `for` as its grace, which then begins
// at that time.
func (r *Rule) untilDue() time.Duration { return r.For - r.Grace }

// countFrom gives a delete its date. Nobody is warned of that, since the time may be a heartbeat's.
func (r *Rule) countFrom(since time.Time, assessment *deletion.Assessment) {
	due := since.Add(r.untilDue())
	length := duration.HumanDuration(r.For)
	assessment.Forecast = &deletion.Forecast{
		Due:      due,
		Announce: due,
		Warning: ledger.Say(ledger.Waiting, ledger.Grace, "%s, so it goes %s after %s, at %s",
			assessment.Message, length, formatTime(since), formatTime(since.Add(r.For))),
	}
	assessment.Message += fmt.Sprintf(", and %s was over %s ago", formatTime(since), length)
}

// lastBreak returns when the watcher last saw the rule cease to hold of an object, or the zero time.
func (r *Rule) lastBreak(cluster *view.Cluster, object *pb.Object) (last time.Time) {
	if !r.LongGrace {
		return last
	}
	if ended := object.GetEnded()[r.conditions[kinds.KeyOf(object.GetRef())].Key]; ended != nil {
		last = ended.AsTime()
	}
	for _, key := range r.keysOf(object.GetRef()) {
		if ended := cluster.LastEnded(key); ended.After(last) {
			last = ended
		}
	}
	return last
}

// describe says what the rule has found of an object that it holds of.
func (r *Rule) describe(ref *pb.Ref) string {
	var findings []string
	if r.When != nil {
		findings = append(findings, cmp.Or(r.When.Comment(), r.quoteWhen()+" is true"))
	}
	if r.Unused {
		findings = append(findings, unusedMeans[kinds.KeyOf(ref)])
	}
	if r.Idle {
		findings = append(findings, "no workload in it has been created, deleted or given a new spec")
	}
	return strings.Join(findings, ", and ")
}

// quoteWhen puts the rule's condition on one line. A long one is only named.
func (r *Rule) quoteWhen() string {
	const longest = 80
	if comment := r.When.Comment(); comment != "" {
		return `"` + comment + `"`
	}
	if line := strings.Join(strings.Fields(r.When.Text()), " "); len(line) <= longest {
		return "`" + line + "`"
	}
	return "the rule's `when`"
}

func formatTime(at time.Time) string { return at.UTC().Format(time.RFC3339) }
