package reap

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sexton-dev/sexton/internal/jobs/deletion"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Assess implements deletion.Rule.
func (r *Rule) Assess(cluster *view.Cluster, object *pb.Object) *deletion.Assessment {
	source := cluster.Find(r.Source)
	current, _ := r.CurrentID(source) // The rule is ready, so there is a current id.
	requested := policy.IsRequested(cluster, policy.RequestTicket(&r.Common, object.GetRef().GetUid()))
	assessment := r.judge(object, current, requested)
	if assessment == nil || assessment.Requested {
		return assessment
	}
	ancestors := policy.Ancestors(cluster, object)
	if kept := r.keptByRestampedParent(object, ancestors); kept != nil {
		return deletion.Keep(kept)
	}
	assessment.Epoch = object.GetFieldsVersion() + " " + source.GetFieldsVersion()
	if r.SpareNewer {
		return checkOrder(assessment, lineageOf(cluster, r), r.StampOf(object), current)
	}
	return assessment
}

// Reassess implements deletion.Rule.
func (r *Rule) Reassess(ctx context.Context, check deletion.Recheck, target *pb.Object) (*deletion.Assessment, error) {
	current, err := r.readCurrentID(ctx, check.Reader)
	if err != nil {
		return nil, ledger.Say(ledger.Waiting, ledger.CurrentUnknown, "the current id is unknown: %.1000v", err)
	}
	return r.judge(target, current, check.Order.GetRequested()), nil
}

func (r *Rule) readCurrentID(ctx context.Context, reader deletion.Reader) (string, error) {
	if r.Source == nil {
		return r.CurrentID(nil)
	}
	source, err := reader.Read(ctx, r.Source, r.Current)
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", ledger.Describe(r.Source), err)
	}
	return r.CurrentID(source)
}

// Unready implements policy.ReadinessCheck. Without a current id, every stamp would look old.
func (r *Rule) Unready(cluster *view.Cluster) *ledger.Verdict {
	if _, err := r.CurrentID(cluster.Find(r.Source)); err != nil {
		return ledger.Say(ledger.Held, ledger.CurrentUnknown, "the current id is unknown: %v", err)
	}
	return nil
}

// WhyKept implements deletion.Rule.
func (r *Rule) WhyKept(_ *view.Cluster, object *pb.Object) *ledger.Verdict {
	if stamp := r.StampOf(object); stamp != "" {
		return ledger.Say(ledger.Skipped, ledger.CurrentInstance, "it is stamped %q, which is the current instance", stamp)
	}
	problem := cmp.Or(object.GetFields()[r.Stamp.Key].GetProblem(), "it has no stamp at "+r.Stamp.Path.Last())
	return ledger.Say(ledger.Skipped, ledger.Unstamped, "%s", problem)
}

// judge goes by the object alone. It returns why the object is to be reaped, or nil. requested is set if an operator
// asked for that.
func (r *Rule) judge(object *pb.Object, current string, requested bool) *deletion.Assessment {
	switch stamp := r.StampOf(object); {
	case requested:
		return &deletion.Assessment{
			Basis:     "requested",
			Requested: true,
			Verdict:   ledger.Say(ledger.Done, ledger.Requested, "an operator asked for it with `sexton reap`"),
		}
	case stamp == "" || stamp == current:
		return nil
	default:
		return &deletion.Assessment{
			Basis:   ledger.ID(r.Stamp.Key, stamp, current),
			Verdict: ledger.Say(ledger.Done, ledger.OldInstance, "it is stamped %q, and the current instance is %q", stamp, current),
		}
	}
}
