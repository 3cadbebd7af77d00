package packages_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/model/ledger"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// window returns a maintenance window that opens every day for some hours, and last opened two or three hours ago.
func window(hours int) string {
	return fmt.Sprintf("window: {cron: '0 %d * * *', duration: %dh}", time.Now().UTC().Add(-2*time.Hour).Hour(), hours)
}

func pausing(pause *pb.Pause) *pb.Controls { return &pb.Controls{Pauses: []*pb.Pause{pause}} }

func TestTheGateRefusesEveryWriteThatSomethingStandsAgainst(t *testing.T) {
	t.Parallel()
	const removeFinalizer = "RemoveFinalizer"
	edit := func(spec string) func(*gateCall) { return func(call *gateCall) { call.decideUnder(spec) } }
	pause := func(scope *pb.Pause) func(*gateCall) { return func(call *gateCall) { call.controls = pausing(scope) } }
	for name, c := range map[string]struct {
		obstacle func(*gateCall)
		reason   string
		// exempt lists the writes that must go through all the same.
		exempt []string
	}{
		"an edited rule": {func(call *gateCall) { call.patch(call.rule, "{spec: {namespaces: [other]}}") }, ledger.RuleChanged, nil},
		"a deleted rule": {func(call *gateCall) { call.delete(call.rule) }, ledger.RuleChanged, nil},

		"a rule that was made anew": {func(call *gateCall) { call.replace(call.rule) }, ledger.RuleChanged, nil},
		"a suspended rule":          {edit("suspend: true"), ledger.RuleSuspended, nil},
		"a rule in DryRun mode":     {edit("mode: DryRun"), ledger.DryRunMode, nil},
		"the dry-run flag":          {func(call *gateCall) { call.dryRun = true }, ledger.DryRunMode, nil},
		"a missing approval":        {edit("mode: Approve"), ledger.AwaitingApproval, nil},
		"a pause of everything":     {pause(&pb.Pause{}), ledger.Paused, nil},
		"a pause of the cluster":    {pause(&pb.Pause{Cluster: clusterName}), ledger.Paused, nil},
		"a pause of the rule": {func(call *gateCall) {
			call.controls = pausing(&pb.Pause{Rule: call.rule.Name})
		}, ledger.Paused, nil},
		"a pause of the namespace": {func(call *gateCall) {
			call.controls = pausing(&pb.Pause{Namespaces: []string{"other", call.ns + "*"}})
		}, ledger.Paused, nil},
		"a paused object": {func(call *gateCall) {
			call.patch(call.object, "{metadata: {annotations: {sexton.dev/paused: 'true'}}}")
		}, ledger.Paused, []string{removeFinalizer}},
		"a pause after an approval": {func(call *gateCall) {
			call.decideUnder("mode: Approve")
			call.command.Approved = true
			call.controls = pausing(&pb.Pause{})
		}, ledger.Paused, nil},
		"another cluster": {func(call *gateCall) { call.command.ClusterUid = "another" }, ledger.WrongCluster, nil},
		// An owner that is deleted outside the window must have its finalizer already.
		"a closed window": {func(call *gateCall) { call.decideUnder(window(1)) }, ledger.OutsideWindow, []string{"AddFinalizer"}},
		// Nothing else would ever take Sexton's own finalizer off.
		"a protected object":    {func(call *gateCall) { call.protect(call.object) }, ledger.Protected, []string{removeFinalizer}},
		"a protected namespace": {func(call *gateCall) { call.protect(call.namespace) }, ledger.Protected, []string{removeFinalizer}},
		"Sexton's own namespace": {func(call *gateCall) {
			call.cluster = connect(call.T, apiServer.Kubeconfig)
			call.cluster.OwnNamespace = call.ns
			call.decideUnder("namespaces: ['" + call.ns + "*']")
		}, ledger.ProtectedNamespace, []string{removeFinalizer}},
		// Which object an entry of an inventory means is for the finalizer to judge.
		"another object of that name": {func(call *gateCall) { call.replace(call.object) }, ledger.TargetGone, []string{"DeleteListed"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachWrite(t, allWritesBut(c.exempt...), func(call *gateCall) {
				c.obstacle(call)
				call.expectRefusal(c.reason)
			})
			forEachWrite(t, c.exempt, func(call *gateCall) {
				c.obstacle(call)
				call.expectWritten()
			})
		})
	}
}

func TestTheGateLetsEveryWriteThroughThatNothingStandsAgainst(t *testing.T) {
	t.Parallel()
	kubeSystem, err := apiServer.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	must(t, err)
	forEachWrite(t, allWritesBut(), func(call *gateCall) {
		call.decideUnder("mode: Approve, " + window(6))
		call.command.Approved = true
		call.command.ClusterUid = string(kubeSystem.UID)
		call.controls = &pb.Controls{Pauses: []*pb.Pause{{Cluster: "another"}, {Rule: "another"}}}
		call.expectWritten()
	})
}

// This test is not parallel, since it pauses the whole cluster.
func TestTheAnnotationOnKubeSystemPausesEveryWrite(t *testing.T) {
	_, err := apiServer.Kubectl(t.Context(), "", "annotate", "namespace", metav1.NamespaceSystem, "sexton.dev/paused=true")
	must(t, err)
	t.Cleanup(func() {
		_, err := apiServer.Kubectl(context.Background(), "", "annotate", "namespace", metav1.NamespaceSystem, "sexton.dev/paused-")
		must(t, err)
	})
	forEachWrite(t, allWritesBut(), func(call *gateCall) { call.expectRefusal(ledger.Paused) })
}

func TestEveryWriteIsConditionalOnTheObjectAsItWasRead(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*gateCall){
		"edited":   func(call *gateCall) { call.patch(call.object, "{metadata: {labels: {edited: since}}}") },
		"replaced": func(call *gateCall) { call.replace(call.object) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachWrite(t, allWritesBut(), func(call *gateCall) {
				call.readObject()
				change(call)
				call.expectConflict()
			})
		})
	}
}

var deletes = []string{"Remove", "Evict", "Delete", "DeleteListed"}

func TestWhatWouldNotComeBackIsCopiedBeforeItsDelete(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(call *gateCall) {
		var copies []*pb.Copy
		call.keeper = func(_ context.Context, _ string, kept *pb.Copy) error {
			if call.now(call.object) == nil {
				call.Error("the object went before its copy was stored")
			}
			copies = append(copies, kept)
			return nil
		}
		call.expectWritten()
		if len(copies) != 1 {
			call.Fatalf("the copies are %v", copies)
		}
		if kept := copies[0]; kept.GetRef().GetUid() != call.object.UID || !strings.Contains(string(kept.GetManifest()), `"name":"it"`) {
			call.Errorf("the copy is %v", kept)
		}
	})
}

func TestNothingIsDeletedWhoseCopyFails(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(call *gateCall) {
		call.keeper = func(context.Context, string, *pb.Copy) error { return errors.New("the disk is full") }
		call.expectRefusal(ledger.CopyFailed)
	})
}

func TestNothingIsDeletedThatHasChangedSinceItsCopy(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(call *gateCall) {
		call.keeper = func(context.Context, string, *pb.Copy) error {
			call.patch(call.object, "{metadata: {labels: {edited: since}}}")
			return nil
		}
		call.expectConflict()
	})
}

func TestTheCopyOfASecretHasNoContents(t *testing.T) {
	t.Parallel()
	forEachWrite(t, []string{"DeleteListed"}, func(call *gateCall) {
		call.object = call.create("v1/Secret", "it", "", "stringData: {password: hunter2}")
		var copies []*pb.Copy
		call.keeper = func(_ context.Context, _ string, kept *pb.Copy) error {
			copies = append(copies, kept)
			return nil
		}
		call.expectWritten()
		if len(copies) != 1 || len(copies[0].GetManifest()) > 0 {
			call.Errorf("the copies are %v", copies)
		}
	})
}
