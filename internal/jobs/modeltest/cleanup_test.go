package modeltest_test

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/cleanup"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/model/usage"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// The clean-up job's `for` is the model's grace. One of each job's states is a break that is over before the next fact, so
// that only the watcher's note of its end shows it.

// cleanupField returns the key of the field that a CleanupRule reads from a kind.
func cleanupField(fact *pb.Object, kind string) string {
	set := jobs.All.NewRuleSet()
	set.Put(fact)
	needs := set.All()[0].Needs
	return needs[slices.IndexFunc(needs, func(need rules.Need) bool { return need.Kind.Key() == kind && need.Field != nil })].Field.Key
}

// noteEnd does what the watcher does when a condition or a reference ceases to hold.
func (m *model) noteEnd(fact *pb.Object, key string) {
	fact.Ended = map[string]*timestamppb.Timestamp{key: timestamppb.New(m.ClusterTime())}
}

func stateJob(kind string) *job {
	return &job{
		name: "cleanup", ruleKind: cleanup.RuleKind, deletes: true,
		spec: "when: int(object.metadata.labels.left) == 0, kinds: [{apiVersion: v1, kind: " + kind + "}]",
		change: func(m *model, o *object, state int) {
			const brokenForAMoment = 1
			next := []*pb.Field{{Holds: true}, {Holds: true}, {Problem: "its expression fails"}, nil}[state]
			before := o.GetFields()[m.field]
			if proto.Equal(before, next) && state != brokenForAMoment {
				return
			}
			if before.GetHolds() {
				m.noteEnd(o.Object, m.field)
			}
			o.version++
			o.Fields = nil
			if next != nil {
				o.Fields = map[string]*pb.Field{m.field: next}
			}
		},
		callFor: func(m *model, _ *rule, o *object) call {
			if o.GetFields()[m.field].GetHolds() {
				return call{action: ledger.Delete}
			}
			return call{}
		},
	}
}

var disuseJob = &job{
	name: "cleanup", ruleKind: cleanup.RuleKind, deletes: true,
	spec: "unused: true, kinds: [{apiVersion: v1, kind: ConfigMap}]",
	change: func(m *model, o *object, state int) {
		const usedForAMoment, used = 2, 3
		key := usage.Key(m.kind, "a", o.GetRef().GetName())
		if o.user == nil {
			o.user = m.Object(kinds.CronJobKind.APIVersion, kinds.CronJobKind.Name, "a", "user-of-"+o.GetRef().GetName())
			o.user.Ref.Uid = o.user.GetRef().GetName() // It takes the place of the user of the last object with that name.
		}
		if state != used && (state == usedForAMoment || o.isUsed()) {
			m.noteEnd(o.user, key)
			o.version++
		}
		o.user.Fields = nil
		if state == used {
			o.user.Fields = map[string]*pb.Field{m.field: {References: []string{key}}}
		}
		m.Put(o.user)
	},
	callFor: func(_ *model, _ *rule, o *object) call {
		if o.isUsed() {
			return call{}
		}
		return call{action: ledger.Delete}
	},
}

func (o *object) isUsed() bool { return len(o.user.GetFields()) > 0 }
