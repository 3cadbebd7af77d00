package watcher

import (
	"testing"

	"github.com/sexton-dev/sexton/internal/bus"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/kinds"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestAFactThatIsLoadedBeforeItsRemovalDoesNotCountAsPublished(t *testing.T) {
	cluster := jobtest.New(t)
	const spec = "{mode: Enforce, namespaces: [a], kinds: [{apiVersion: v1, kind: ConfigMap}]}"
	kept, removed := cluster.Rule(expiry.RuleKind, "kept", spec), cluster.Rule(expiry.RuleKind, "removed", spec)
	neverLoaded := cluster.Object("v1", "ConfigMap", "a", "other")

	m := newReflectorManager(&Watcher{Cluster: &kube.Cluster{}}, nil, nil)
	m.loadFact(bus.Event{Data: kept})
	m.loadFact(bus.Event{Data: removed})
	for _, gone := range []*pb.Object{removed, neverLoaded} {
		m.loadFact(bus.Event{Data: &pb.Removed{Record: &pb.Removed_Object{Object: gone.GetRef()}}})
	}

	summaries := m.reflectors[kinds.KeyOf(kept.GetRef())].summaries
	if _, has := summaries[kept.GetRef().GetUid()]; !has || len(summaries) != 1 || len(m.reflectors) != 1 {
		t.Errorf("there are %d reflectors, and that of the rules knows of %v", len(m.reflectors), summaries)
	}
	if rules := m.localRules.All(); len(rules) != 1 || rules[0].Ref.GetName() != "kept" {
		t.Errorf("the rules are %v", rules)
	}
}
