package packages_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/cluster/live"
	"github.com/sexton-dev/sexton/internal/e2e/rig"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/adoption"
	"github.com/sexton-dev/sexton/internal/jobs/expiry"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/jobs/refresh"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// gateWrite is one of the ways in which the gate changes an object.
type gateWrite struct {
	// prepare makes the rule and the object, and fills in the command's action and order.
	prepare func(*gateCall)
	send    func(context.Context, *gate.Pass, *live.Object) error
	// audited is how the audit log shows it.
	audited string
}

const (
	ownFinalizer   = "sexton.dev/test"
	expiryOfMaps   = "kinds: [{apiVersion: v1, kind: ConfigMap}]"
	ownedByPools   = "owner: {apiVersion: example.com/v1, kind: Pool}"
	stackInventory = "owner: {apiVersion: example.com/v1, kind: Stack}, inventory: {path: .status.objects}, propagationPolicy: Background"
)

var somePool = &pb.Ref{ApiVersion: "example.com/v1", Kind: "Pool", Name: "pool", Uid: "0b0e5a52-0000-4000-8000-000000000001"}

var gateWrites = map[string]gateWrite{
	"Remove": {
		prepare: func(call *gateCall) {
			call.applyRule(expiry.RuleKind, expiryOfMaps)
			call.aim(ledger.Delete, call.configMap("it", ""))
			call.command.Order = &pb.Command_Removal{Removal: &pb.RemovalOrder{}}
		},
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Remove(ctx, it) },
		audited: "delete it",
	},
	"Evict": {
		prepare: func(call *gateCall) { call.prepareRefresh(ledger.Evict, call.pod("it", "")) },
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Evict(ctx, it.Fact()) },
		audited: "evict it",
	},
	"Delete": {
		prepare: func(call *gateCall) { call.prepareRefresh(ledger.Delete, call.pod("it", "")) },
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Delete(ctx, it.Fact()) },
		audited: "delete it",
	},
	"Restart": {
		prepare: func(call *gateCall) { call.prepareRefresh(ledger.Rollout, call.statefulSet("it", "app", "")) },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			_, err := pass.Restart(ctx, it.Fact(), policy.TemplateChange{Stamp: "2020-01-01T00:00:00Z push"})
			return err
		},
		audited: "patch it",
	},
	"Adopt": {
		prepare: func(call *gateCall) { call.prepareAdoption(ledger.Adopt, "") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.Adopt(ctx, it, somePool)
		},
		audited: "patch it",
	},
	"Release": {
		prepare: func(call *gateCall) {
			reference := "{apiVersion: example.com/v1, kind: Pool, name: pool, controller: true, uid: " + somePool.GetUid() + "}"
			call.prepareAdoption(ledger.Release, "ownerReferences: ["+reference+"]")
		},
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.Release(ctx, it, somePool)
		},
		audited: "patch it",
	},
	"AddFinalizer": {
		prepare: func(call *gateCall) { call.prepareFinalizer(ledger.AddFinalizer, "it", "") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.AddFinalizer(ctx, it, ownFinalizer)
		},
		audited: "patch it",
	},
	"RemoveFinalizer": {
		prepare: func(call *gateCall) { call.prepareFinalizer(ledger.Finalize, "it", "finalizers: ["+ownFinalizer+"]") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.RemoveFinalizer(ctx, it, ownFinalizer)
		},
		audited: "patch it",
	},
	"DeleteListed": {
		prepare: func(call *gateCall) {
			call.prepareFinalizer(ledger.Finalize, "owner", "")
			call.object = call.configMap("it", "")
		},
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.DeleteListed(ctx, "entry", gate.Listed{Object: it, Propagation: metav1.DeletePropagationBackground})
		},
		audited: "delete it",
	},
}

// gateCall is one write on its way through the gate: it is decided, its object is read, and it is sent.
type gateCall struct {
	*fixture
	write   gateWrite
	cluster *kube.Cluster
	dryRun  bool

	command  *pb.Command
	controls *pb.Controls
	keeper   gate.Keeper
	// object is the one that is written, and read is how it was read.
	object rig.Object
	read   *live.Object
}

// forEachWrite runs a test on a new gateCall for each of the named writes.
func forEachWrite(t *testing.T, names []string, test func(*gateCall)) {
	t.Helper()
	cluster := connect(t, apiServer.Kubeconfig)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			call := &gateCall{fixture: newFixture(t), write: gateWrites[name], cluster: cluster}
			call.write.prepare(call)
			call.decide()
			test(call)
		})
	}
}

func allWritesBut(exempt ...string) (names []string) {
	for name := range gateWrites {
		if !slices.Contains(exempt, name) {
			names = append(names, name)
		}
	}
	return names
}

func (call *gateCall) aim(action string, target rig.Object) {
	call.object = target
	definition, err := jobs.All.ForRule(call.rule.Kind)
	if err != nil {
		call.Fatal(err)
	}
	call.command = &pb.Command{
		Id: call.ns, Cluster: clusterName, CaseKey: &pb.CaseKey{Job: definition.Name, Uid: target.UID},
		Action: action, Target: refOf(target), Subject: refOf(target),
	}
}

func (call *gateCall) prepareRefresh(action string, target rig.Object) {
	call.applyRule(refresh.RuleKind, "barePods: true")
	call.aim(action, target)
	call.command.Order = &pb.Command_Refresh{Refresh: &pb.RefreshOrder{}}
}

func (call *gateCall) prepareAdoption(action, metadata string) {
	call.applyRule(adoption.RuleKind, ownedByPools)
	call.aim(action, call.pod("it", metadata))
	call.command.Order = &pb.Command_Adoption{Adoption: &pb.AdoptionOrder{Owner: somePool}}
}

func (call *gateCall) prepareFinalizer(action, name, metadata string) {
	call.applyRule(finalizer.RuleKind, stackInventory+", finalizer: "+ownFinalizer)
	call.aim(action, call.create("example.com/v1/Stack", name, metadata, ""))
	call.command.Order = &pb.Command_Finalizer{Finalizer: &pb.FinalizerOrder{Finalizer: ownFinalizer}}
}

// decide puts the command under the rule as it is now.
func (call *gateCall) decide() {
	call.Helper()
	generation := call.now(call.rule).GetGeneration()
	call.command.Rules = []*pb.RuleRef{{Kind: call.rule.Kind, Name: call.rule.Name, Uid: call.rule.UID, Generation: generation}}
}

// decideUnder edits the rule, and has the command decided under the new spec.
func (call *gateCall) decideUnder(spec string) {
	call.Helper()
	call.patch(call.rule, "{spec: {"+spec+"}}")
	call.decide()
}

func (call *gateCall) readObject() {
	call.Helper()
	var err error
	call.read, err = live.NewReader(call.cluster).Read(call.Context(), refOf(call.object))
	must(call.T, err)
}

// send reads the object first, unless that has been done.
func (call *gateCall) send() error {
	call.Helper()
	if call.read == nil {
		call.readObject()
	}
	request := gate.Request{Command: call.command, Controls: call.controls, Began: time.Now(), Keeper: call.keeper}
	pass, err := gate.New(call.cluster, call.dryRun).Enter(call.Context(), request)
	if err != nil {
		return err
	}
	return call.write.send(call.Context(), pass, call.read)
}

func (call *gateCall) expectWritten() {
	call.Helper()
	must(call.T, call.send())
	call.expectWrites(call.write.audited)
}

func (call *gateCall) expectRefusal(reason string) {
	call.Helper()
	err := call.send()
	if verdict, refused := errors.AsType[*ledger.Verdict](err); !refused || verdict.Reason != reason {
		call.Errorf("got %v, want a refusal with the reason %s", err, reason)
	}
	call.expectWrites()
}

func (call *gateCall) expectConflict() {
	call.Helper()
	if err := call.send(); !apierrors.IsConflict(err) {
		call.Errorf("got %v, want a conflict", err)
	}
	call.expectWrites()
}
