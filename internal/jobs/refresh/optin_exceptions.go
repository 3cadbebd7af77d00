package refresh

import (
	"slices"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// whyLeftAlone says why the workload as a whole must not be touched although a use is opted in, or returns nil.
func (o optIn) whyLeftAlone(u *use) *ledger.Verdict {
	if protection := o.Protection(u.commonRules(), o.Object); protection != nil {
		return protection
	}
	switch {
	case u.typo != "":
		return ledger.Say(ledger.Skipped, ledger.InvalidAnnotation, "%s is %.40q; use %s", u.annotation, u.typo, u.values)
	case o.isBarePod() && !u.limits().barePods:
		return ledger.Say(ledger.Skipped, ledger.BarePod, "nothing would recreate this pod, and no rule sets barePods")
	case o.reloadersPause() != nil:
		return o.reloadersPause()
	case o.spec().GetPaused():
		return ledger.Say(ledger.Skipped, ledger.DeploymentPaused, "the %s is paused", o.Ref.GetKind())
	case o.Object.GetDeleting():
		return ledger.Say(ledger.Skipped, ledger.TargetGone, "%s is being deleted", ledger.Describe(o.Ref))
	default:
		return nil
	}
}

// whyPodLeftAlone says why one pod must not be removed for a use, or returns nil.
func (o optIn) whyPodLeftAlone(u *use, pod *pb.Object) *ledger.Verdict {
	if protection := policy.Protected(pod); protection != nil {
		return protection
	}
	// A template opts in for all of its pods. Without one, the oldest pod did, and the others may differ from it.
	if o.spec() != nil {
		return nil
	}
	if key, value := u.podChoice(pod.GetAnnotations()); isNever(value) {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "%s is annotated %s: %s",
			ledger.Describe(pod.GetRef()), key, pod.GetAnnotations()[key])
	}
	selectsPod := func(rule *Rule) bool { return rule.MatchesLabels(pod.GetLabels()) }
	if u.byRule && !slices.ContainsFunc(u.rules, selectsPod) {
		return ledger.Say(ledger.Skipped, ledger.NotOptedIn, "no rule selects %s", ledger.Describe(pod.GetRef()))
	}
	return nil
}
