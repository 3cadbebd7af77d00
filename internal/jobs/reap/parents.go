package reap

import (
	"cmp"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// keptByRestampedParent keeps an object whose ancestor has another stamp, or returns nil. An instance that takes a parent
// over stamps only the parent, and the children still have the stamp that they got from its template.
func (r *Rule) keptByRestampedParent(object *pb.Object, ancestors []*pb.Object) *ledger.Verdict {
	for _, parent := range ancestors {
		stamp := cmp.Or(r.StampOf(parent), parent.GetLabels()[r.Stamp.Path.Last()])
		if stamp != "" && stamp != r.StampOf(object) {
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
	return r.keptByRestampedParent(family.Object, family.Ancestors)
}
