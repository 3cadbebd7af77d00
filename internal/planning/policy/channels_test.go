package policy_test

import (
	"strings"
	"testing"

	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/model/annotation"
	"github.com/sexton-dev/sexton/internal/model/compat"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

func TestWhatAnObjectNamesAsChannels(t *testing.T) {
	for _, row := range []struct{ key, value, tool, want string }{
		{annotation.Notify, " ops,\nteam-a , ops,", "", "ops team-a"},
		{annotation.Notify, "", "", ""},
		{annotation.Notify, "smtp://host/?to=a@b,s3cret", "", "?"},
		{annotation.Notify, "a,b,c,d,e", "", "?"},
		{annotation.KeelNotify, "#deploys, ops", compat.Keel, "deploys ops"},
		{annotation.KeelNotify, "ops", compat.Reloader, ""},
	} {
		object := &pb.Object{Annotations: map[string]string{row.key: row.value}}
		if got := strings.Join(policy.ChannelsNamedBy(object, []string{row.tool}), " "); got != row.want {
			t.Errorf("%+v: got %q", row, got)
		}
	}
}

func TestAnEntryGoesToTheChannelsOfItsWorkloadAndNamespace(t *testing.T) {
	c := jobtest.New(t)
	put := func(apiVersion, kind, namespace, name, channel string, controller *pb.Ref) *pb.Ref {
		object := c.Object(apiVersion, kind, namespace, name)
		object.Annotations, object.Controller = map[string]string{annotation.Notify: channel}, controller
		c.Put(object)
		return object.GetRef()
	}
	namespace := put("v1", "Namespace", "", "a", "of-namespace", nil)
	workload := put("apps/v1", "Deployment", "a", "web", "of-workload", nil)
	pod := put("v1", "Pod", "a", "web-1", "https://example.com", put("apps/v1", "ReplicaSet", "a", "web-1", "", workload))
	elsewhere := put("v1", "ConfigMap", "b", "owner", "of-another-team", nil)
	gone := &pb.Ref{ApiVersion: "v1", Kind: "Pod", Namespace: "a", Name: "gone", Uid: "gone"}
	for _, row := range []struct {
		entry *pb.Entry
		want  string
	}{
		{&pb.Entry{Target: pod}, "of-namespace of-workload"},
		{&pb.Entry{Target: gone, Workload: workload}, "of-namespace of-workload"},
		{&pb.Entry{Target: gone, Owner: elsewhere, Notify: []string{"of-command"}}, "of-command of-namespace"},
		{&pb.Entry{Target: namespace}, "of-namespace"},
		{&pb.Entry{}, ""},
	} {
		if got := strings.Join(policy.ChannelsFor(c.View(), row.entry), " "); got != row.want {
			t.Errorf("%v: got %q, want %q", row.entry, got, row.want)
		}
	}
}
