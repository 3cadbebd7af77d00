package simulate_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/anchor"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/jobtest"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/planning/simulate"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

const custom = "example.com/v1"

// podOf publishes a pod in namespace a.
func podOf(c *jobtest.Cluster, controller *pb.Object, name string) *pb.Object {
	pod := c.Object("v1", "Pod", "a", name)
	pod.Controller, pod.Labels, pod.Detail = controller.GetRef(), map[string]string{"app": "web"}, &pb.Object_Pod{Pod: &pb.Pod{}}
	c.Put(pod)
	return pod
}

func TestWhatAnObjectIsToSexton(t *testing.T) {
	const anchors = `{anchor: {nameSuffix: -anchor, uidKey: uid},
		owner: {cluster: c, apiVersion: example.com/v1, kind: Release, nameLabel: a}}`
	for name, c := range map[string]struct {
		build func(*jobtest.Cluster) *pb.Object
		// want has pieces that are separated by " … ".
		want string
	}{
		"an owner of pods through a ReplicaSet": {func(c *jobtest.Cluster) *pb.Object {
			rollout, set := c.Object(custom, "Rollout", "a", "web"), c.Object("apps/v1", "ReplicaSet", "a", "web-1")
			set.Controller, set.Detail = rollout.GetRef(), &pb.Object_Workload{Workload: &pb.Workload{}}
			c.Put(set)
			podOf(c, set, "web-1-x")
			return rollout
		}, "controller of ReplicaSet a/web-1 … refresh web-1"},
		"an owner whose pod is to be deleted": {func(c *jobtest.Cluster) *pb.Object {
			widget := c.Object(custom, "Widget", "a", "web")
			podOf(c, widget, "web-x")
			c.Rule(expiry.RuleKind, "pods",
				"{mode: Approve, ttl: 1h, kinds: [{apiVersion: v1, kind: Pod}], selector: {matchLabels: {app: web}}}")
			return widget
		}, "delete web-x"},
		"what is in a Namespace that is to be deleted": {func(c *jobtest.Cluster) *pb.Object {
			preview, claim := c.Object("v1", "Namespace", "", "preview"), c.Object("v1", "PersistentVolumeClaim", "preview", "data")
			preview.Annotations = map[string]string{"sexton.dev/expires": "2030-01-01"}
			c.Put(preview, claim)
			c.Rule(expiry.RuleKind, "previews", "{mode: Enforce, kinds: [{apiVersion: v1, kind: Namespace}]}")
			return claim
		}, "It goes with Namespace preview, if ExpiryRule/previews deletes that … 2030-01-01"},
		"an anchor's owner": {func(c *jobtest.Cluster) *pb.Object {
			c.Rule(anchor.RuleKind, "anchors", anchors)
			release := c.Object(custom, "Release", "a", "web")
			c.Put(release)
			return release
		}, "AnchorRule/anchors deletes an anchor web-anchor"},
		"the owner of an anchor in another cluster": {func(c *jobtest.Cluster) *pb.Object {
			c.Join("elsewhere").Rule(anchor.RuleKind, "elsewhere", anchors)
			release := c.Object(custom, "Release", "a", "web")
			c.Put(release)
			return release
		}, "An AnchorRule of another cluster"},
		"a pod that its node has not stopped": {func(c *jobtest.Cluster) *pb.Object {
			pod := podOf(c, nil, "web")
			pod.Deleting, pod.Deleted = true, timestamppb.New(c.Now)
			c.Put(pod)
			return pod
		}, "terminating since 2026-01-01T00:00:00Z, and waits for its node"},
		"a rule that is not ready": {func(c *jobtest.Cluster) *pb.Object {
			return c.Rule(refresh.RuleKind, "broken", "{images: ['[']}")
		}, "It is not ready, and causes nothing: spec.images"},
		"a kind that is not watched": {func(c *jobtest.Cluster) *pb.Object {
			return c.Object(custom, "Widget", "a", "web")
		}, "does not know whether it exists"},
		"a kind that may not be listed": {func(c *jobtest.Cluster) *pb.Object {
			c.Kind("Widget.example.com", func(state *pb.KindState) { state.Synced, state.Problem = nil, "forbidden" })
			return c.Object(custom, "Widget", "a", "web")
		}, "its kind cannot be watched: forbidden"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := jobtest.New(t)
			ref := c.build(cluster).GetRef()
			answer := simulate.Explain(jobs.All, cluster.View(), &pb.Ref{
				ApiVersion: ref.GetApiVersion(), Kind: ref.GetKind(), Namespace: ref.GetNamespace(), Name: ref.GetName(),
			})
			got := strings.Join(answer.GetNotes(), "\n")
			for _, entry := range answer.GetNow() {
				got += fmt.Sprintf("\n%s %s %s", entry.GetAction(), entry.GetTarget().GetName(), entry.GetReason())
			}
			for piece := range strings.SplitSeq(c.want, " … ") {
				if !strings.Contains(got, piece) || strings.Contains(got, "No rule acts") || strings.Contains(got, "elsewhere") {
					t.Errorf("want %q, got:\n%s", piece, got)
				}
			}
		})
	}
}
