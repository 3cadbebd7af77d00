package packages_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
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
	prepare func(*passage)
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
		prepare: func(p *passage) {
			p.applyRule(expiry.RuleKind, expiryOfMaps)
			p.aim(ledger.Delete, p.configMap("it", ""))
			p.command.Order = &pb.Command_Removal{Removal: &pb.RemovalOrder{}}
		},
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Remove(ctx, it) },
		audited: "delete it",
	},
	"Evict": {
		prepare: func(p *passage) { p.prepareRefresh(ledger.Evict, p.pod("it", "")) },
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Evict(ctx, it.Fact()) },
		audited: "evict it",
	},
	"Delete": {
		prepare: func(p *passage) { p.prepareRefresh(ledger.Delete, p.pod("it", "")) },
		send:    func(ctx context.Context, pass *gate.Pass, it *live.Object) error { return pass.Delete(ctx, it.Fact()) },
		audited: "delete it",
	},
	"Restart": {
		prepare: func(p *passage) { p.prepareRefresh(ledger.Rollout, p.statefulSet("it", "app", "")) },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			_, err := pass.Restart(ctx, it.Fact(), policy.TemplateChange{Stamp: "2020-01-01T00:00:00Z push"})
			return err
		},
		audited: "patch it",
	},
	"Adopt": {
		prepare: func(p *passage) { p.prepareAdoption(ledger.Adopt, "") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.Adopt(ctx, it, somePool)
		},
		audited: "patch it",
	},
	"Release": {
		prepare: func(p *passage) {
			reference := "{apiVersion: example.com/v1, kind: Pool, name: pool, controller: true, uid: " + somePool.GetUid() + "}"
			p.prepareAdoption(ledger.Release, "ownerReferences: ["+reference+"]")
		},
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.Release(ctx, it, somePool)
		},
		audited: "patch it",
	},
	"AddFinalizer": {
		prepare: func(p *passage) { p.prepareFinalizer(ledger.AddFinalizer, "it", "") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.AddFinalizer(ctx, it, ownFinalizer)
		},
		audited: "patch it",
	},
	"RemoveFinalizer": {
		prepare: func(p *passage) { p.prepareFinalizer(ledger.Finalize, "it", "finalizers: ["+ownFinalizer+"]") },
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.RemoveFinalizer(ctx, it, ownFinalizer)
		},
		audited: "patch it",
	},
	"DeleteListed": {
		prepare: func(p *passage) {
			p.prepareFinalizer(ledger.Finalize, "owner", "")
			p.object = p.configMap("it", "")
		},
		send: func(ctx context.Context, pass *gate.Pass, it *live.Object) error {
			return pass.DeleteListed(ctx, "entry", gate.Listed{Object: it, Propagation: metav1.DeletePropagationBackground})
		},
		audited: "delete it",
	},
}

// passage is one write on its way through the gate: it is decided, its object is read, and it is sent.
type passage struct {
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

// forEachWrite runs a test on a new passage for each of the named writes.
func forEachWrite(t *testing.T, names []string, test func(*passage)) {
	t.Helper()
	cluster := connect(t, apiServer.Kubeconfig)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			p := &passage{fixture: newFixture(t), write: gateWrites[name], cluster: cluster}
			p.write.prepare(p)
			p.decide()
			test(p)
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

func (p *passage) aim(action string, target rig.Object) {
	p.object = target
	definition, err := jobs.All.ForRule(p.rule.Kind)
	if err != nil {
		p.Fatal(err)
	}
	p.command = &pb.Command{
		Id: p.ns, Cluster: clusterName, CaseKey: &pb.CaseKey{Job: definition.Name, Uid: target.UID},
		Action: action, Target: refOf(target), Subject: refOf(target),
	}
}

func (p *passage) prepareRefresh(action string, target rig.Object) {
	p.applyRule(refresh.RuleKind, "barePods: true")
	p.aim(action, target)
	p.command.Order = &pb.Command_Refresh{Refresh: &pb.RefreshOrder{}}
}

func (p *passage) prepareAdoption(action, metadata string) {
	p.applyRule(adoption.RuleKind, ownedByPools)
	p.aim(action, p.pod("it", metadata))
	p.command.Order = &pb.Command_Adoption{Adoption: &pb.AdoptionOrder{Owner: somePool}}
}

func (p *passage) prepareFinalizer(action, name, metadata string) {
	p.applyRule(finalizer.RuleKind, stackInventory+", finalizer: "+ownFinalizer)
	p.aim(action, p.create("example.com/v1/Stack", name, metadata, ""))
	p.command.Order = &pb.Command_Finalizer{Finalizer: &pb.FinalizerOrder{Finalizer: ownFinalizer}}
}

// decide puts the command under the rule as it is now.
func (p *passage) decide() {
	p.Helper()
	generation := p.now(p.rule).GetGeneration()
	p.command.Rules = []*pb.RuleRef{{Kind: p.rule.Kind, Name: p.rule.Name, Uid: p.rule.UID, Generation: generation}}
}

// decideUnder edits the rule, and has the command decided under the new spec.
func (p *passage) decideUnder(spec string) {
	p.Helper()
	p.patch(p.rule, "{spec: {"+spec+"}}")
	p.decide()
}

func (p *passage) readObject() {
	p.Helper()
	var err error
	p.read, err = live.NewReader(p.cluster).Read(p.Context(), refOf(p.object))
	must(p.T, err)
}

// send reads the object first, unless that has been done.
func (p *passage) send() error {
	p.Helper()
	if p.read == nil {
		p.readObject()
	}
	request := gate.Request{Command: p.command, Controls: p.controls, Began: time.Now(), Keeper: p.keeper}
	pass, err := gate.New(p.cluster, p.dryRun).Enter(p.Context(), request)
	if err != nil {
		return err
	}
	return p.write.send(p.Context(), pass, p.read)
}

func (p *passage) expectWritten() {
	p.Helper()
	must(p.T, p.send())
	p.expectWrites(p.write.audited)
}

func (p *passage) expectRefusal(reason string) {
	p.Helper()
	err := p.send()
	if verdict, refused := errors.AsType[*ledger.Verdict](err); !refused || verdict.Reason != reason {
		p.Errorf("got %v, want a refusal with the reason %s", err, reason)
	}
	p.expectWrites()
}

func (p *passage) expectConflict() {
	p.Helper()
	if err := p.send(); !apierrors.IsConflict(err) {
		p.Errorf("got %v, want a conflict", err)
	}
	p.expectWrites()
}

// window returns one that opens every day for some hours, and last opened two or three hours ago.
func window(hours int) string {
	return fmt.Sprintf("window: {cron: '0 %d * * *', duration: %dh}", time.Now().UTC().Add(-2*time.Hour).Hour(), hours)
}

func pausing(pause *pb.Pause) *pb.Controls { return &pb.Controls{Pauses: []*pb.Pause{pause}} }

func TestTheGateRefusesEveryWriteThatSomethingStandsAgainst(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		obstacle func(*passage)
		reason   string
		exempt   []string
	}{
		"an edited rule":            {func(p *passage) { p.patch(p.rule, "{spec: {namespaces: [other]}}") }, ledger.RuleChanged, nil},
		"a deleted rule":            {func(p *passage) { p.delete(p.rule) }, ledger.RuleChanged, nil},
		"a rule that was made anew": {func(p *passage) { p.replace(p.rule) }, ledger.RuleChanged, nil},
		"a suspended rule":          {func(p *passage) { p.decideUnder("suspend: true") }, ledger.RuleSuspended, nil},
		"a rule in DryRun mode":     {func(p *passage) { p.decideUnder("mode: DryRun") }, ledger.DryRunMode, nil},
		"the dry-run flag":          {func(p *passage) { p.dryRun = true }, ledger.DryRunMode, nil},
		"a missing approval":        {func(p *passage) { p.decideUnder("mode: Approve") }, ledger.AwaitingApproval, nil},
		"a pause of everything":     {func(p *passage) { p.controls = pausing(&pb.Pause{}) }, ledger.Paused, nil},
		"a pause of the cluster":    {func(p *passage) { p.controls = pausing(&pb.Pause{Cluster: clusterName}) }, ledger.Paused, nil},
		"a pause of the rule":       {func(p *passage) { p.controls = pausing(&pb.Pause{Rule: p.rule.Name}) }, ledger.Paused, nil},
		"a pause after an approval": {func(p *passage) {
			p.decideUnder("mode: Approve")
			p.command.Approved, p.controls = true, pausing(&pb.Pause{})
		}, ledger.Paused, nil},
		"another cluster": {func(p *passage) { p.command.ClusterUid = "another" }, ledger.WrongCluster, nil},
		// An owner that is deleted outside the window must have its finalizer already.
		"a closed window": {func(p *passage) { p.decideUnder(window(1)) }, ledger.OutsideWindow, []string{"AddFinalizer"}},
		// Nothing else would ever take Sexton's own finalizer off.
		"a protected object":    {func(p *passage) { p.protect(p.object) }, ledger.Protected, []string{"RemoveFinalizer"}},
		"a protected namespace": {func(p *passage) { p.protect(p.namespace) }, ledger.Protected, []string{"RemoveFinalizer"}},
		"Sexton's own namespace": {func(p *passage) {
			p.cluster = connect(p.T, apiServer.Kubeconfig)
			p.cluster.OwnNamespace = p.ns
			p.decideUnder("namespaces: ['" + p.ns + "*']")
		}, ledger.ProtectedNamespace, []string{"RemoveFinalizer"}},
		// Which object an entry of an inventory means is for the finalizer to judge.
		"another object of that name": {func(p *passage) { p.replace(p.object) }, ledger.TargetGone, []string{"DeleteListed"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachWrite(t, allWritesBut(c.exempt...), func(p *passage) {
				c.obstacle(p)
				p.expectRefusal(c.reason)
			})
			forEachWrite(t, c.exempt, func(p *passage) {
				c.obstacle(p)
				p.expectWritten()
			})
		})
	}
}

func TestTheGateLetsEveryWriteThroughThatNothingStandsAgainst(t *testing.T) {
	t.Parallel()
	kubeSystem, err := apiServer.Client.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	must(t, err)
	forEachWrite(t, allWritesBut(), func(p *passage) {
		p.decideUnder("mode: Approve, " + window(6))
		p.command.Approved, p.command.ClusterUid = true, string(kubeSystem.UID)
		p.controls = &pb.Controls{Pauses: []*pb.Pause{{Cluster: "another"}, {Rule: "another"}}}
		p.expectWritten()
	})
}

// Not parallel, since it pauses the whole cluster.
func TestTheAnnotationOnKubeSystemPausesEveryWrite(t *testing.T) {
	_, err := apiServer.Kubectl(t.Context(), "", "annotate", "namespace", metav1.NamespaceSystem, "sexton.dev/paused=true")
	must(t, err)
	t.Cleanup(func() {
		_, err := apiServer.Kubectl(context.Background(), "", "annotate", "namespace", metav1.NamespaceSystem, "sexton.dev/paused-")
		must(t, err)
	})
	forEachWrite(t, allWritesBut(), func(p *passage) { p.expectRefusal(ledger.Paused) })
}

func TestEveryWriteIsConditionalOnTheObjectAsItWasRead(t *testing.T) {
	t.Parallel()
	for name, meddle := range map[string]func(*passage){
		"edited":   func(p *passage) { p.patch(p.object, "{metadata: {labels: {edited: since}}}") },
		"replaced": func(p *passage) { p.replace(p.object) },
	} {
		t.Run(name, func(t *testing.T) {
			forEachWrite(t, allWritesBut(), func(p *passage) {
				p.readObject()
				meddle(p)
				p.expectConflict()
			})
		})
	}
}

var deletes = []string{"Remove", "Evict", "Delete", "DeleteListed"}

func TestWhatWouldNotComeBackIsCopiedBeforeItsDelete(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(p *passage) {
		var copies []*pb.Copy
		p.keeper = func(_ context.Context, _ string, kept *pb.Copy) error {
			if p.now(p.object) == nil {
				p.Error("the object went before its copy was stored")
			}
			copies = append(copies, kept)
			return nil
		}
		p.expectWritten()
		if len(copies) != 1 {
			p.Fatalf("the copies are %v", copies)
		}
		if kept := copies[0]; kept.GetRef().GetUid() != p.object.UID || !strings.Contains(string(kept.GetManifest()), `"name":"it"`) {
			p.Errorf("the copy is %v", kept)
		}
	})
}

func TestNothingIsDeletedWhoseCopyFails(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(p *passage) {
		p.keeper = func(context.Context, string, *pb.Copy) error { return errors.New("the disk is full") }
		p.expectRefusal(ledger.CopyFailed)
	})
}

func TestNothingIsDeletedThatHasChangedSinceItsCopy(t *testing.T) {
	t.Parallel()
	forEachWrite(t, deletes, func(p *passage) {
		p.keeper = func(context.Context, string, *pb.Copy) error {
			p.patch(p.object, "{metadata: {labels: {edited: since}}}")
			return nil
		}
		p.expectConflict()
	})
}

func TestTheCopyOfASecretHasNoContents(t *testing.T) {
	t.Parallel()
	forEachWrite(t, []string{"DeleteListed"}, func(p *passage) {
		p.object = p.create("v1/Secret", "it", "", "stringData: {password: hunter2}")
		var copies []*pb.Copy
		p.keeper = func(_ context.Context, _ string, kept *pb.Copy) error {
			copies = append(copies, kept)
			return nil
		}
		p.expectWritten()
		if len(copies) != 1 || len(copies[0].GetManifest()) > 0 {
			p.Errorf("the copies are %v", copies)
		}
	})
}
