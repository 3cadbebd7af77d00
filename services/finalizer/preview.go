package finalizer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sexton-dev/sexton/internal/cluster/gate"
	"github.com/sexton-dev/sexton/internal/cluster/kube"
	"github.com/sexton-dev/sexton/internal/jobs"
	"github.com/sexton-dev/sexton/internal/jobs/finalizer"
	"github.com/sexton-dev/sexton/internal/model/ledger"
	"github.com/sexton-dev/sexton/internal/planning/policy"
	"github.com/sexton-dev/sexton/internal/worker"
	pb "github.com/sexton-dev/sexton/proto/sexton/v1"
)

// previewTime is how long one answer may take.
const previewTime = 2 * time.Second

// Preview says what would become of each entry of an owner's inventory under a rule. It writes nothing.
func Preview(ctx context.Context, cluster *kube.Cluster, query *pb.InventoryQuery) (*pb.InventoryAnswer, error) {
	until := time.Now().Add(previewTime)
	target := query.GetOwner().GetRef()
	under := jobs.All.NewRuleSet()
	under.Put(query.GetRule())
	drafts := finalizer.RulesIn(under)
	if len(drafts) != 1 || drafts[0].Problem != "" {
		return nil, errors.New("the rule is no FinalizerRule that can be used")
	}
	rule := drafts[0]
	command := &pb.Command{
		Cluster: cluster.Name,
		CaseKey: finalizer.CaseKey(target, rule.Finalizer).Proto(),
		Action:  ledger.Finalize,
		Target:  target,
		Subject: target,
		Rules:   []*pb.RuleRef{rule.Ref},
		Order:   &pb.Command_Finalizer{},
	}
	pass, err := gate.Rehearse(ctx, cluster, command, under)
	if err != nil {
		return nil, err
	}
	object, err := pass.Live.Target(ctx, target, rule.Inventory)
	owner := finalizer.Owner{Surroundings: pass.Surroundings, Object: query.GetOwner(), Finalizer: rule.Finalizer, Rules: drafts}
	answer := &pb.InventoryAnswer{}
	if object == nil || err != nil || owner.KeepsInventory() != nil {
		return answer, err
	}
	content, err := object.Content()
	s := &sweep{Attempt: worker.Attempt{Pass: pass, Command: command}, progress: loadProgress(&pb.Sweep{}), rehearsal: true}
	_, malformed := s.list(owner, object, content)
	if problem := cmp.Or(err, malformed); problem != nil {
		invalid := ledger.Say(ledger.Waiting, ledger.InvalidInventory, "%.300v", problem)
		answer.Entries = append(answer.Entries, ledger.ForCommand(command, invalid))
	}
	for i := max(0, int(query.GetResume())); i < len(s.items); i++ {
		if time.Now().After(until) || len(answer.GetEntries()) == sliceEntries {
			answer.Resume = int32(i)
			break
		}
		entry, notes := s.rehearse(ctx, s.items[i])
		answer.Entries = append(answer.Entries, entry)
		answer.Notes = append(answer.Notes, notes...)
	}
	return answer, nil
}

// rehearse returns the ledger entry that one item would get, and notes on what its delete would take along.
func (s *sweep) rehearse(ctx context.Context, next item) (entry *pb.Entry, notes []string) {
	s.contents = policy.Contents{}
	ref, _, err := s.removeOnce(ctx, next)
	verdict := classify(err).Verdict()
	if verdict.Result == ledger.Done {
		verdict = ledger.Say(ledger.DryRun, verdict.Reason, "would be %s", verdict.Message)
	}
	entry = ledger.ForCommand(s.Command, verdict)
	entry.Action = ledger.Delete
	entry.Target = ref
	entry.Owner = s.Command.GetTarget()
	return entry, s.contents.Notes(ref)
}
