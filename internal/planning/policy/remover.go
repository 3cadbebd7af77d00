package policy

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/sexton-dev/sexton/internal/model/rules"
	"github.com/sexton-dev/sexton/internal/planning/view"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// Remover is the part that the jobs whose rules have brakes share. A case is about one object under one rule.
type Remover[R rules.Braked] struct {
	Job   string
	Rules []R
	// Find is called only if the rule is ready, and has the object's namespace in its scope.
	Find func(cluster *view.Cluster, rule R, object *pb.Object) *Finding
}

// RemovalID returns what such a case goes by.
func RemovalID(object *pb.Ref, rule *rules.Common) string {
	return object.GetUid() + "/" + rule.Ref.GetName()
}

// Decide is that of Job.
func (r Remover[R]) Decide(cluster *view.Cluster, id string, now time.Time) Decision {
	return r.removal(cluster, id, false).decide(now)
}

// Unblocked is that of Job.
func (r Remover[R]) Unblocked(cluster *view.Cluster, now time.Time) iter.Seq2[string, func() Decision] {
	inTurn := func(id string) func() Decision {
		return func() Decision { return r.removal(cluster, id, true).decide(now) }
	}
	return func(yield func(string, func() Decision) bool) {
		for _, rule := range r.Rules {
			for _, id := range atTheBrake(cluster, rule.Brake()) {
				if !yield(id, inTurn(id)) {
					return
				}
			}
		}
		for _, id := range nextToEvict(cluster, r.Job) {
			if !yield(id, inTurn(id)) {
				return
			}
		}
	}
}

func (r Remover[R]) removal(cluster *view.Cluster, id string, turn bool) removal {
	uid, name, _ := strings.Cut(id, "/")
	one := removal{Cluster: cluster, Key: view.Key{Job: r.Job, UID: id}, Object: cluster.Object(uid), Turn: turn}
	if i := slices.IndexFunc(r.Rules, func(rule R) bool { return rule.Brake().Ref.GetName() == name }); i >= 0 {
		one.Rule, one.Find = r.Rules[i].Brake(), func() *Finding { return r.Find(cluster, r.Rules[i], one.Object) }
	}
	return one
}
