package expiry_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// family is a StatefulSet of one replica and what it has made, under a rule with a ttl of an hour for all but the set.
type family struct {
	*jobtest.Cluster
	set *pb.Object
}

func newFamily(t *testing.T) family {
	t.Helper()
	w := jobtest.New(t)
	w.Rule(expiry.RuleKind, "rule", `{ttl: 1h, selector: {matchLabels: {app: db}}, kinds: [{apiVersion: v1, kind: Pod},
		{apiVersion: v1, kind: PersistentVolumeClaim}, {apiVersion: apps/v1, kind: ControllerRevision}]}`)
	add := func(apiVersion, kind, name string, controller *pb.Object) *pb.Object {
		object := w.Object(apiVersion, kind, "a", name)
		object.Created = timestamppb.New(w.Now)
		object.Labels = map[string]string{"app": "db"}
		object.Controller = controller.GetRef()
		w.Put(object)
		return object
	}
	set := add("apps/v1", "StatefulSet", "my-db", nil)
	set.Detail = &pb.Object_Workload{Workload: &pb.Workload{Replicas: 1, ClaimTemplates: []string{"wal-log"}}}
	w.Put(set)
	add("v1", "PersistentVolumeClaim", "scratch", add("v1", "Pod", "my-db-0", set))
	add("apps/v1", "ControllerRevision", "revision", set)
	for _, name := range []string{"wal-log-my-db-0", "wal-log-my-db-7", "other-my-db-0"} {
		add("v1", "PersistentVolumeClaim", name, nil)
	}
	return family{w, set}
}

// unkept lists the deletes of a family whose set has no marks. Only the first is of an object that the set did not make.
var unkept = []string{"delete other-my-db-0", "delete my-db-0", "delete scratch", "delete wal-log-my-db-7"}

func TestAParentsMarkCoversItsChildrenForAsLongAsItStands(t *testing.T) {
	type set = map[string]string
	for name, marks := range map[string]annotation.Marks{
		"protected":    {Annotations: set{annotation.Protect: "true"}},
		"labelled":     {Labels: set{annotation.Protect: ""}},
		"paused":       {Annotations: set{annotation.Paused: "true"}},
		"forever":      {Annotations: set{annotation.TTL: "forever"}},
		"for janitor":  {Annotations: set{"janitor/ttl": "forever"}},
		"later":        {Annotations: set{annotation.TTL: "30d"}},
		"later, label": {Labels: set{annotation.Expires: "2030-01-01"}},
		"renewed":      {Annotations: set{annotation.RenewedAt: "2026-01-01T01:30:00Z"}},
		"unreadable":   {Annotations: set{annotation.TTL: "1 year"}},
		"misspelt":     {Annotations: set{"sexton.dev/tll": "true"}},
		"restored":     {Annotations: set{annotation.Restored: "ExpiryRule/rule"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFamily(t)
			f.set.Annotations, f.set.Labels = marks.Annotations, marks.Labels
			f.Put(f.set)
			f.Pass(2 * time.Hour)
			f.Expect(unkept[0])
			f.set.Annotations, f.set.Labels = nil, nil
			f.Put(f.set)
			f.Expect(unkept...)
		})
	}
}

func TestChildrenExpireWithTheirParent(t *testing.T) {
	f := newFamily(t)
	f.set.Annotations = map[string]string{annotation.TTL: "3h"}
	f.Put(f.set)
	f.Pass(3*time.Hour - time.Second)
	f.Expect(unkept[0])
	f.Pass(time.Second)
	f.Expect(unkept...)
}

func TestAStatefulSetThatIsScaledToZeroKeepsItsClaims(t *testing.T) {
	f := newFamily(t)
	f.set.GetWorkload().Replicas = 0
	f.Put(f.set)
	f.Pass(2 * time.Hour)
	f.Expect(unkept[:3]...)
}
