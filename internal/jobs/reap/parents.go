package reap

import (
	"cmp"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Restamped keeps an object whose parent has another stamp, or returns nil. An instance that takes a parent over
// stamps just that, and the children still have what they were given from its template.
func Restamped(rule *Rule, object *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	for _, parent := range ancestors {
		stamp := cmp.Or(rule.StampOf(parent), parent.GetLabels()[rule.Stamp.Path.Last()])
		if stamp != "" && stamp != rule.StampOf(object) {
			return ledger.Say(ledger.Skipped, ledger.Inherited, "it belongs to %s, which is stamped %q, and it goes only with that",
				ledger.Describe(parent.GetRef()), stamp)
		}
	}
	return nil
}

// KeptByAncestors implements policy.AncestorCheck. An operator's request holds whatever the stamps are.
func (r *Rule) KeptByAncestors(family policy.Family) *ledger.Verdict {
	if family.Requested {
		return nil
	}
	return Restamped(r, family.Object, family.Ancestors)
}
